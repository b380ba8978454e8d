#include "codegen/user_kernels/binaries/compression.h"

#include <zlib.h>
#include <zstd.h>

#include "codegen/user_kernels/binaries/reading.h"

namespace ingot {

// An LZ4 block alternates literal bytes with copies of earlier output.
std::string unpack_lz4(std::string_view packed, size_t size) {
  std::string out;
  size_t at = 0;
  const auto extended = [&](size_t length) {
    for (uint8_t more = length == 15 ? 255 : 0; more == 255; length += more) more = read_at<uint8_t>(packed, at++);
    return length;
  };
  while (at < packed.size()) {
    const auto token = read_at<uint8_t>(packed, at++);
    const size_t literals = extended(token >> 4);
    out += part_of(packed, at, literals);
    at += literals;
    if (at == packed.size()) break;
    const size_t distance = read_at<uint16_t>(packed, at);
    at += 2;
    const size_t length = extended(token & 15) + 4;
    require(distance > 0 && distance <= out.size() && out.size() + length <= size, "its compressed code is damaged");
    for (size_t i = 0; i < length; ++i) out += out[out.size() - distance];
  }
  require(out.size() == size, "its compressed code is damaged");
  return out;
}

std::string unpack_zstd(std::string_view packed, size_t size) {
  require(ZSTD_getFrameContentSize(packed.data(), packed.size()) == size, "its compressed code is damaged");
  std::string out(size, '\0');
  require(ZSTD_decompress(out.data(), size, packed.data(), packed.size()) == size, "its compressed code is damaged");
  return out;
}

std::string unpack_zlib(std::string_view packed, size_t size) {
  constexpr size_t kBestRatio = 1032;
  require(size / kBestRatio <= packed.size(), "its compressed code is damaged");
  std::string out(size, '\0');
  uLongf written = size;
  const int result = uncompress(reinterpret_cast<Bytef*>(out.data()), &written,
                                reinterpret_cast<const Bytef*>(packed.data()), packed.size());
  require(result == Z_OK && written == size, "its compressed code is damaged");
  return out;
}

}  // namespace ingot
