// Bounds-checked reads from a little-endian binary that cannot be trusted.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "codegen/support/error.h"

namespace ingot {

inline std::string_view part_of(std::string_view bytes, uint64_t offset, uint64_t size) {
  require(offset <= bytes.size() && size <= bytes.size() - offset,
          "it is cut off or damaged: {} bytes at offset {} lie outside the {} that are there", size, offset,
          bytes.size());
  return bytes.substr(offset, size);
}

template <class T>
T read_at(std::string_view bytes, uint64_t offset) {
  T value;
  const std::string_view part = part_of(bytes, offset, sizeof value);
  std::memcpy(&value, part.data(), part.size());
  return value;
}

}  // namespace ingot
