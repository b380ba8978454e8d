#include "codegen/user_kernels/binaries/code_object.h"

#include <elf.h>

#include <algorithm>
#include <cstddef>

#include "codegen/support/json.h"
#include "codegen/user_kernels/binaries/compression.h"
#include "codegen/user_kernels/binaries/reading.h"

namespace ingot {
namespace {

constexpr std::string_view kBundleMagic = "__CLANG_OFFLOAD_BUNDLE__";
constexpr std::string_view kCompressedMagic = "CCOB";
constexpr std::string_view kTargetPrefix = "amdgcn-amd-amdhsa--";
constexpr size_t kMostBundleEntries = 256;
constexpr size_t kMostMetadataBytes = size_t{1} << 26;
constexpr int kMostParameterBytes = 1 << 16;

bool is_amd_elf(std::string_view bytes) {
  return bytes.starts_with(ELFMAG) && bytes.size() >= sizeof(Elf64_Ehdr) &&
         read_at<Elf64_Ehdr>(bytes, 0).e_machine == EM_AMDGPU;
}

constexpr char kOwner[] = "AMDGPU";

// The MessagePack reader recurses, so a first pass bounds the nesting.
struct NestingCheck : nlohmann::detail::json_sax_acceptor<Json> {
  static constexpr int kDeepest = 16;
  int depth = 0;

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the reader is a template, and calls these by name.
  bool start_object(size_t /*size*/) { return ++depth <= kDeepest; }
  bool start_array(size_t /*size*/) { return ++depth <= kDeepest; }
  bool end_object() { return --depth >= 0; }
  bool end_array() { return --depth >= 0; }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)
};

Json parse_metadata(std::string_view packed) {
  require(packed.size() <= kMostMetadataBytes, "its metadata has more than {} bytes", kMostMetadataBytes);
  NestingCheck check;
  require(Json::sax_parse(packed, &check, Json::input_format_t::msgpack, false),
          "it is damaged: its metadata is not MessagePack, or nests too deeply");
  return Json::from_msgpack(packed, false);
}

// A note is three words, then its owner's name and its body, each padded to whole words.
std::vector<std::string_view> metadata_notes(std::string_view bytes, const Elf64_Ehdr& header) {
  constexpr uint32_t kMetadata = 32;
  const auto padded = [](uint64_t size) { return (size + 3) / 4 * 4; };
  std::vector<std::string_view> found;
  uint64_t note_bytes = 0;
  for (size_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = read_at<Elf64_Phdr>(part_of(bytes, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr)),
                                             i * sizeof(Elf64_Phdr));
    const std::string_view content = part_of(bytes, segment.p_offset, segment.p_filesz);
    if (segment.p_type != PT_NOTE) continue;
    note_bytes += content.size();
    require(note_bytes <= bytes.size(), "it is damaged: its notes overlap");
    for (uint64_t at = 0; at < content.size();) {
      const auto note = read_at<Elf64_Nhdr>(content, at);
      const std::string_view owner = part_of(content, at + sizeof note, note.n_namesz);
      at += sizeof note + padded(note.n_namesz);
      if (note.n_type == kMetadata && owner == std::string_view(kOwner, sizeof kOwner))
        found.push_back(part_of(content, at, note.n_descsz));
      at += padded(note.n_descsz);
    }
  }
  return found;
}

int number_in(const Json& value, int low, int high) {
  require(value.is_number_integer() && value >= low && value <= high,
          "it is damaged: its metadata has something else where a number from {} to {} belongs", low, high);
  return value.get<int>();
}

BinaryKernel read_kernel(const Json& about) {
  BinaryKernel kernel{.symbol = about.at(".name"),
                      .most_threads = number_in(about.at(".max_flat_workgroup_size"), 1, 1024),
                      .static_shared_bytes = number_in(about.at(".group_segment_fixed_size"), 0, INT32_MAX),
                      .warp_size = number_in(about.at(".wavefront_size"), 32, 64)};
  require(kernel.warp_size % 32 == 0, "it is damaged: a kernel has wavefronts of {} lanes", kernel.warp_size);
  if (about.contains(".reqd_workgroup_size")) {
    Extent& block = kernel.block.emplace();
    for (size_t axis = 0; axis < 3; ++axis) block[axis] = number_in(about.at(".reqd_workgroup_size").at(axis), 1, 1024);
  }
  for (const Json& argument : about.value(".args", Json::array())) {
    const std::string kind = argument.at(".value_kind");
    // The runtime fills these in.
    if (kind.starts_with("hidden_")) continue;
    require(kind == "global_buffer" || kind == "by_value", "a kernel takes an OpenCL object, which a plan cannot give");
    kernel.parameter_bytes.push_back(number_in(argument.at(".size"), 1, kMostParameterBytes));
    kernel.parameter_is_pointer.push_back(kind == "global_buffer");
  }
  return kernel;
}

// The header's sizes grew with each version. It ends with a hash of 8 bytes.
std::string unpack_bundle(std::string_view bytes) {
  const auto version = read_at<uint16_t>(bytes, 4);
  const auto method = read_at<uint16_t>(bytes, 6);
  require(version >= 1 && version <= 3 && method <= 1, "it is a compressed bundle of a kind that Ingot does not know");
  const auto field = [&](int i) -> uint64_t {
    return version == 3 ? read_at<uint64_t>(bytes, 8 + 8 * i) : read_at<uint32_t>(bytes, 8 + 4 * i);
  };
  const uint64_t size = field(version == 1 ? 0 : 1);
  const size_t header_bytes = version == 1 ? 20 : (version == 2 ? 24 : 32);
  const std::string_view whole = version == 1 ? bytes : part_of(bytes, 0, field(0));
  const std::string_view packed = part_of(whole, header_bytes, whole.size() - header_bytes);
  require(size <= kMostUnpackedBytes, "it unpacks to more than {} bytes", kMostUnpackedBytes);
  return method == 0 ? unpack_zlib(packed, size) : unpack_zstd(packed, size);
}

std::vector<std::string> bundled_objects(std::string_view bytes) {
  struct Entry {
    uint64_t offset;
    uint64_t size;
    uint64_t name_bytes;
  };
  require(bytes.starts_with(kBundleMagic), "it is not a code object or an offload bundle; hipcc --genco makes one");
  const auto count = read_at<uint64_t>(bytes, kBundleMagic.size());
  require(count <= kMostBundleEntries, "it has more than {} entries", kMostBundleEntries);
  std::vector<std::string> objects;
  uint64_t taken = 0;
  for (uint64_t i = 0, at = kBundleMagic.size() + sizeof count; i < count; ++i) {
    const auto entry = read_at<Entry>(bytes, at);
    const std::string_view name = part_of(bytes, at + sizeof entry, entry.name_bytes);
    at += sizeof entry + name.size();
    if (name.find("-amdgcn-amd-amdhsa") == std::string_view::npos) continue;
    taken += objects.emplace_back(part_of(bytes, entry.offset, entry.size)).size();
    require(taken <= bytes.size(), "it is damaged: its entries overlap");
  }
  require(!objects.empty(), "it is an offload bundle with no code for an AMD GPU in it");
  return objects;
}

// Higher is better, and 0 does not run. A GPU has XNACK off unless its owner asks.
int suitability(const CodeObject& object, std::string_view architecture) {
  const std::string own = object.architecture();
  if (own == architecture) return own == object.target ? 4 : (object.target.ends_with("xnack+") ? 2 : 3);
  const bool is_cdna3_or_4 = architecture == "gfx942" || architecture == "gfx950";
  return (own == "gfx9-4-generic" && is_cdna3_or_4) || (own == "gfx11-generic" && architecture == "gfx1100") ? 1 : 0;
}

}  // namespace

bool is_amd_binary(std::string_view bytes) {
  return is_amd_elf(bytes) || bytes.starts_with(kBundleMagic) || bytes.starts_with(kCompressedMagic);
}

CodeObject parse_code_object(std::string_view bytes) {
  constexpr int kHsa = 64;
  constexpr int kVersion4 = 2;
  require(!bytes.starts_with("BC"), "it is LLVM bitcode; compile without -fgpu-rdc");
  require(bytes.starts_with(ELFMAG), "it is not a code object");
  const auto header = read_at<Elf64_Ehdr>(bytes, 0);
  require(header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine == EM_AMDGPU && header.e_ident[EI_OSABI] == kHsa,
          "it is an ELF file, but not a code object; hipcc --genco makes one");
  require(header.e_type == ET_DYN, "it is relocatable code; link it with ld.lld -shared");
  require(header.e_ident[EI_ABIVERSION] >= kVersion4, "it is a code object older than version 4; compile it again");
  part_of(bytes, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));

  CodeObject object;
  // A code object that was linked from several has a note for each.
  for (const std::string_view note : metadata_notes(bytes, header)) {
    try {
      const Json metadata = parse_metadata(note);
      const std::string target = metadata.at("amdhsa.target");
      require(target.starts_with(kTargetPrefix), "it is damaged: its metadata names no AMD GPU");
      object.target = target.substr(kTargetPrefix.size());
      for (const Json& kernel : metadata.at("amdhsa.kernels")) object.kernels.push_back(read_kernel(kernel));
    } catch (const Json::exception& error) {
      fail("it is damaged: in its metadata, {}", error.what());
    }
  }
  require(!object.target.empty(), "it is damaged: it has no metadata");
  return object;
}

std::vector<std::string> code_objects_in(std::string_view bytes) {
  if (bytes.starts_with(ELFMAG)) return {std::string(bytes)};
  return bytes.starts_with(kCompressedMagic) ? bundled_objects(unpack_bundle(bytes)) : bundled_objects(bytes);
}

std::optional<size_t> best_code_object(const std::vector<CodeObject>& objects, std::string_view architecture) {
  const auto rank = [&](const CodeObject& object) { return suitability(object, architecture); };
  const auto best = std::ranges::max_element(objects, {}, rank);
  return best != objects.end() && rank(*best) > 0 ? std::optional<size_t>(best - objects.begin()) : std::nullopt;
}

}  // namespace ingot
