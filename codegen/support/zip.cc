#include "codegen/support/zip.h"

#include <zlib.h>

#include <algorithm>

#include "codegen/support/error.h"
#include "codegen/support/text.h"
#include "codegen/support/zip_format.h"

namespace ingot {
namespace {

using namespace zip;

constexpr uint64_t kBestDeflateRatio = 1032;
constexpr uint64_t kMostEntries = 1'000'000;

std::string_view span(std::string_view bytes, uint64_t offset, uint64_t size) {
  require(offset <= bytes.size() && size <= bytes.size() - offset, "the archive is cut short or damaged");
  return bytes.substr(offset, size);
}

template <class T>
T field(std::string_view bytes, uint64_t offset) {
  T value;
  span(bytes, offset, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

std::string_view zip64_extra(std::string_view extras) {
  while (extras.size() >= 4) {
    const std::string_view body = span(extras, 4, field<uint16_t>(extras, 2));
    if (field<uint16_t>(extras, 0) == kZip64Extra) return body;
    extras.remove_prefix(4 + body.size());
  }
  return {};
}

std::string inflate_entry(std::string_view packed, uint64_t size) {
  require(size / kBestDeflateRatio <= packed.size(), "the archive is damaged: an entry claims an impossible size");
  // Memory is touched only as data arrives, so a false size costs little.
  constexpr uint64_t kStep = 1 << 24;
  std::string unpacked;
  unpacked.reserve(size);
  z_stream stream{};
  require(inflateInit2(&stream, -MAX_WBITS) == Z_OK, "cannot start zlib");
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  int status = Z_OK;
  while (status == Z_OK) {
    stream.avail_in = static_cast<uInt>(std::min(kStep, packed.size() - stream.total_in));
    stream.avail_out = static_cast<uInt>(std::min(kStep, size - stream.total_out));
    unpacked.resize(stream.total_out + stream.avail_out);
    stream.next_out = reinterpret_cast<Bytef*>(unpacked.data()) + stream.total_out;
    status = inflate(&stream, Z_NO_FLUSH);
  }
  const bool whole = status == Z_STREAM_END && stream.total_out == size;
  inflateEnd(&stream);
  require(whole, "the archive is damaged: an entry does not decompress");
  return unpacked;
}

}  // namespace

ZipArchive::ZipArchive(Bytes archive) : archive_(std::move(archive)) {
  const std::string_view bytes = archive_.view();
  constexpr size_t kLongestTrailer = 22 + 0xffff;
  const size_t tail = bytes.size() - std::min(bytes.size(), kLongestTrailer);
  size_t end = bytes.substr(tail).rfind("PK\5\6");
  require(end != std::string_view::npos, "the archive is cut short: it has no zip directory");
  end += tail;

  uint64_t count = field<uint16_t>(bytes, end + 10);
  uint64_t at = field<uint32_t>(bytes, end + 16);
  if (end >= 20 && field<uint32_t>(bytes, end - 20) == kZip64Locator) {
    const std::string_view record = span(bytes, field<uint64_t>(bytes, end - 12), 56);
    count = field<uint64_t>(record, 32);
    at = field<uint64_t>(record, 48);
  }
  require(count <= kMostEntries, "the archive has {} files, more than the limit of {}", count, kMostEntries);
  for (uint64_t i = 0; i < count; ++i) {
    const std::string_view head = span(bytes, at, 46);
    require(field<uint32_t>(head, 0) == kDirectoryEntry, "the archive is damaged: bad zip directory");
    require((field<uint16_t>(head, 8) & 1) == 0, "the archive is encrypted");
    const std::string_view name = span(bytes, at + 46, field<uint16_t>(head, 28));
    const std::string_view extras = span(bytes, at + 46 + name.size(), field<uint16_t>(head, 30));
    Entry entry{field<uint32_t>(head, 24), field<uint32_t>(head, 20), field<uint32_t>(head, 42),
                field<uint32_t>(head, 16), field<uint16_t>(head, 10)};
    uint64_t wide_offset = 0;
    for (uint64_t* value : {&entry.size, &entry.packed_size, &entry.header_offset}) {
      if (*value != kInZip64Field) continue;
      *value = field<uint64_t>(zip64_extra(extras), wide_offset);
      wide_offset += 8;
    }
    // Some tools on Windows write their own separator.
    entries_.emplace(replace_all(std::string(name), "\\", "/"), entry);
    at += 46 + name.size() + extras.size() + field<uint16_t>(head, 32);
  }
}

std::vector<std::string> ZipArchive::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

const ZipArchive::Entry& ZipArchive::entry_of(const std::string& name) const {
  require(contains(name), "the archive has no {}", name);
  return entries_.at(name);
}

Bytes ZipArchive::read(const std::string& name) const {
  const Entry& entry = entry_of(name);
  require(entry.method == kStored || entry.method == kDeflated,
          "{} is packed with zip method {}; zip the archive again with deflate or no compression", name, entry.method);
  const std::string_view head = span(archive_.view(), entry.header_offset, 30);
  require(field<uint32_t>(head, 0) == kLocalHeader, "the archive is damaged at {}", name);
  const uint64_t start = entry.header_offset + 30 + field<uint16_t>(head, 26) + field<uint16_t>(head, 28);
  const std::string_view packed = span(archive_.view(), start, entry.packed_size);

  require(entry.method == kDeflated || entry.size == packed.size(), "the archive is damaged at {}", name);
  const Bytes content =
      entry.method == kStored ? archive_.slice(start, packed.size()) : Bytes(inflate_entry(packed, entry.size));
  // PyTorch writes a CRC of zero when it is told not to compute them.
  const bool intact =
      entry.crc == 0 || entry.crc == crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size());
  require(intact, "the archive is damaged: {} fails its checksum", name);
  content.release_pages();
  return content;
}

}  // namespace ingot
