// What the generator writes into a weights file's metadata, and the runtime checks.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace ingot_runtime {

inline constexpr const char* kLayoutKey = "ingot_layout";
inline constexpr const char* kChecksumKey = "ingot_checksum";

// Finds accidental damage at the speed of memory. A bundle depends on no library, so it is written out here.
class WeightsChecksum {
  static constexpr size_t kLanes = 8;

 public:
  static constexpr size_t kBlockBytes = kLanes * sizeof(uint64_t);

  // Takes the next bytes, and gives the checksum of all so far. Only the last piece may end within a block.
  uint64_t add(const char* data, size_t size) {
    std::array<uint64_t, kLanes> lanes = lanes_;
    size_t at = 0;
    for (; at + kBlockBytes <= size; at += kBlockBytes) {
#pragma GCC unroll 8
      for (size_t lane = 0; lane < kLanes; ++lane) {
        uint64_t word = 0;
        std::memcpy(&word, data + at + lane * sizeof word, sizeof word);
        lanes[lane] = absorb(lanes[lane], word);
      }
    }
    lanes_ = lanes;
    uint64_t sum = size_ += size;
    for (const uint64_t lane : lanes) sum = absorb(sum, lane);
    for (; at < size; ++at) sum = absorb(sum, static_cast<unsigned char>(data[at]));
    return sum;
  }

 private:
  static uint64_t absorb(uint64_t state, uint64_t word) {
    state = (state ^ word) * 0x9e3779b97f4a7c15;
    return state << 31 | state >> 33;
  }

  std::array<uint64_t, kLanes> lanes_ = {1, 2, 3, 4, 5, 6, 7, 8};
  uint64_t size_ = 0;
};

inline uint64_t weights_checksum(const char* data, size_t size) { return WeightsChecksum().add(data, size); }

}  // namespace ingot_runtime
