// What the generator writes into a weights file's metadata, and the runtime checks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace ingot_runtime {

inline constexpr const char* kLayoutKey = "ingot_layout";
inline constexpr const char* kChecksumKey = "ingot_checksum";

// Finds accidental damage at the speed of memory. A bundle depends on no library, so it is written out here.
inline uint64_t weights_checksum(const char* data, size_t size) {
  constexpr size_t kLanes = 8;
  const auto absorb = [](uint64_t state, uint64_t word) {
    state = (state ^ word) * 0x9e3779b97f4a7c15;
    return state << 31 | state >> 33;
  };
  uint64_t lanes[kLanes] = {1, 2, 3, 4, 5, 6, 7, 8};
  size_t at = 0;
  for (; at + sizeof lanes <= size; at += sizeof lanes) {
#pragma GCC unroll 8
    for (size_t lane = 0; lane < kLanes; ++lane) {
      uint64_t word = 0;
      std::memcpy(&word, data + at + lane * sizeof word, sizeof word);
      lanes[lane] = absorb(lanes[lane], word);
    }
  }
  uint64_t sum = size;
  for (const uint64_t lane : lanes) sum = absorb(sum, lane);
  for (; at < size; ++at) sum = absorb(sum, static_cast<unsigned char>(data[at]));
  return sum;
}

}  // namespace ingot_runtime
