// The ways in which fatbins and offload bundles are compressed. Each throws UserError unless it gives `size` bytes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ingot {

constexpr uint64_t kMostUnpackedBytes = uint64_t{1} << 29;

std::string unpack_lz4(std::string_view packed, size_t size);
std::string unpack_zlib(std::string_view packed, size_t size);
std::string unpack_zstd(std::string_view packed, size_t size);

}  // namespace ingot
