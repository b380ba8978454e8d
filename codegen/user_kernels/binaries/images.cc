#include "codegen/user_kernels/binaries/images.h"

#include <algorithm>
#include <tuple>

#include "codegen/user_kernels/binaries/compression.h"
#include "codegen/user_kernels/binaries/reading.h"

namespace ingot {
namespace {

struct FatbinHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t content_bytes;
};

struct FatbinEntry {
  enum : uint16_t { kPtx = 1, kCubin = 2 };
  enum : uint32_t { kLz4 = 0x2000, kZstd = 0x8000 };

  uint16_t kind;
  uint16_t version;
  uint32_t header_bytes;
  uint64_t content_bytes;
  uint32_t packed_bytes;
  uint32_t unused[5];
  uint64_t flags;
  uint64_t reserved;
  uint64_t unpacked_bytes;
};

Image ptx_image(std::string_view text) {
  constexpr std::string_view kDirective = "\n.target";
  text = text.substr(0, text.find('\0'));
  const size_t directive = text.find(kDirective);
  const size_t start = text.find("sm_", directive);
  require(start != std::string_view::npos, "it is not a cubin, a fatbin or PTX");
  return {CudaArchitecture::named(text.substr(start, text.find_first_of(", \t\r\n", start) - start)), true,
          std::string(text)};
}

Image cubin_image(std::string_view bytes) { return {parse_cubin(bytes).architecture, false, std::string(bytes)}; }

std::vector<Image> fatbin_images(std::string_view bytes) {
  const auto header = read_at<FatbinHeader>(bytes, 0);
  std::string_view rest = part_of(bytes, header.header_bytes, header.content_bytes);
  std::vector<Image> images;
  for (uint64_t room = kMostUnpackedBytes; !rest.empty();) {
    const auto entry = read_at<FatbinEntry>(rest, 0);
    require(entry.header_bytes >= sizeof entry, "it is damaged: an entry's header is too short");
    std::string_view content = part_of(rest, entry.header_bytes, entry.content_bytes);
    rest.remove_prefix(entry.header_bytes + entry.content_bytes);
    if (entry.kind != FatbinEntry::kPtx && entry.kind != FatbinEntry::kCubin) continue;
    std::string unpacked;
    if ((entry.flags & (FatbinEntry::kLz4 | FatbinEntry::kZstd)) != 0) {
      require(entry.unpacked_bytes <= room, "it unpacks to more than {} bytes", kMostUnpackedBytes);
      room -= entry.unpacked_bytes;
      const auto unpack = (entry.flags & FatbinEntry::kLz4) != 0 ? unpack_lz4 : unpack_zstd;
      unpacked = unpack(part_of(content, 0, entry.packed_bytes), entry.unpacked_bytes);
      content = unpacked;
    }
    images.push_back(entry.kind == FatbinEntry::kPtx ? ptx_image(content) : cubin_image(content));
  }
  require(!images.empty(), "it is a fatbin with no cubin or PTX in it");
  return images;
}

}  // namespace

bool is_fatbin(std::string_view bytes) { return bytes.starts_with("\x50\xed\x55\xba"); }

std::vector<Image> parse_images(std::string_view bytes) {
  if (is_elf(bytes)) return {cubin_image(bytes)};
  if (is_fatbin(bytes)) return fatbin_images(bytes);
  require(!bytes.starts_with("version https://git-lfs"), "it is a Git LFS pointer; run git lfs pull");
  return {ptx_image(bytes)};
}

const Image* best_image(const std::vector<Image>& images, CudaArchitecture target) {
  const auto rank = [](const Image& image) {
    return std::tuple(!image.is_ptx, image.architecture.capability, image.architecture.exact);
  };
  const Image* best = nullptr;
  for (const Image& image : images) {
    const CudaArchitecture own = image.architecture;
    const bool usable = own.runs_on(target) || (image.is_ptx && !own.exact && own.capability <= target.capability);
    if (usable && (best == nullptr || rank(image) > rank(*best))) best = &image;
  }
  return best;
}

}  // namespace ingot
