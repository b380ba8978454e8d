#include "codegen/support/zip_writer.h"

#include <zlib.h>

#include "codegen/support/error.h"
#include "codegen/support/zip_format.h"

namespace ingot {
namespace {

using namespace zip;

constexpr uint16_t kZip64Version = 45;
constexpr uint16_t kUtf8Names = 0x800;
constexpr uint16_t kFirstDayOf1980 = 0x21;

// Each field is as wide as its type.
template <class... Fields>
std::string record(Fields... fields) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...);
  return bytes;
}

}  // namespace

void write_zip(const Path& path, const std::vector<ZipEntry>& entries) {
  OutputFile file(path);
  uint64_t end = 0;
  const auto append = [&](std::string_view bytes) {
    file.write_at(static_cast<int64_t>(end), bytes);
    end += bytes.size();
  };
  std::string directory;
  for (const auto& [name, pieces] : entries) {
    require(name.size() <= UINT16_MAX, "cannot write {}: a name in it is too long", path.string());
    uint32_t crc = 0;
    uint64_t size = 0;
    for (const std::string_view piece : pieces) {
      // Given no address, zlib starts over.
      if (!piece.empty()) crc = crc32_z(crc, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
      size += piece.size();
    }
    const std::string in_both = record(kZip64Version, kUtf8Names, kStored, /*time=*/uint16_t{0}, kFirstDayOf1980, crc,
                                       kInZip64Field, kInZip64Field, static_cast<uint16_t>(name.size()));
    directory += record(kDirectoryEntry, kZip64Version) + in_both;
    directory +=
        record(/*extra bytes=*/uint16_t{28}, /*comment, disk and attributes=*/uint16_t{0}, uint64_t{0}, kInZip64Field);
    directory += name + record(kZip64Extra, uint16_t{24}, size, size, /*offset=*/end);
    append(record(kLocalHeader) + in_both + record(/*extra bytes=*/uint16_t{20}));
    append(name + record(kZip64Extra, uint16_t{16}, size, size));
    for (const std::string_view piece : pieces) append(piece);
  }
  const uint64_t start = end;
  const uint64_t count = entries.size();
  append(directory);
  append("PK\6\6" + record(/*bytes that follow=*/uint64_t{44}, kZip64Version, kZip64Version, /*disks=*/uint64_t{0},
                           count, count, uint64_t{directory.size()}, start));
  append(record(kZip64Locator, /*disk=*/uint32_t{0}, start + directory.size(), /*disks=*/uint32_t{1}));
  append("PK\5\6" + record(/*disks=*/uint32_t{0}, /*counts=*/kInZip64Field, kInZip64Field, kInZip64Field,
                           /*comment=*/uint16_t{0}));
}

}  // namespace ingot
