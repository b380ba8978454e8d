// As host_prelude.h, with a model of NVIDIA's warp-level instructions.
// The layouts are the PTX manual's: "Matrix Fragments for mma.m16n8k16", "for mma.m16n8k8", and "ldmatrix".
#pragma once

#include <deque>
#include <vector>

#include "host_warp.h"

namespace ingot_device {

inline void sync_warp() { host_warp_exchange(0); }
inline int warp_index() { return static_cast<int>(threadIdx.x) / 32; }

// cp.async. A destination holds NaNs from the start until the wait, so reading it early or reusing it early shows.
class SharedCopies {
 public:
  struct Copy {
    void land() const {}
  };

  Copy start(char* to, const void* from, bool wanted) {
    memset(to, 0xff, 16);
    const uintptr_t addresses = reinterpret_cast<uintptr_t>(to) | (wanted ? reinterpret_cast<uintptr_t>(from) : 0);
    if (addresses % 16 == 0) batches_.back().push_back({to, wanted ? from : kZeros});
    return {};
  }
  void commit() { batches_.emplace_back(); }

  template <int Pending>
  void wait() {
    for (; batches_.size() > Pending + 1; batches_.pop_front()) {
      for (const auto& [to, from] : batches_.front()) memcpy(to, from, 16);
    }
  }

 private:
  static constexpr char kZeros[16] = {};
  // The last is still open.
  std::deque<std::vector<std::pair<char*, const void*>>> batches_{1};
};

// Lanes 8m to 8m + 7 name the rows of matrix m. Each four lanes get one row of each matrix, or one column.
template <bool Transposed>
void load_matrices(uint32_t (&words)[4], const char* own_row) {
  const uint64_t* rows = host_warp_exchange(reinterpret_cast<uintptr_t>(own_row));
  for (int matrix = 0; matrix < 4; ++matrix) {
    uint16_t pair[2];
    for (int i = 0; i < 2; ++i) {
      const int line = host_lane() / 4;
      const int within = host_lane() % 4 * 2 + i;
      const auto* row = reinterpret_cast<const char*>(rows[8 * matrix + (Transposed ? within : line)]);
      memcpy(&pair[i], row + ptrdiff_t{2} * (Transposed ? line : within), 2);
    }
    words[matrix] = bit_cast<uint32_t>(pair);
  }
}

// To nearest, with ties away from zero.
inline uint32_t round_to_tf32(uint32_t bits) {
  const float value = bit_cast<float>(bits);
  return (value != value ? 0x7fffffff : bits + 0x1000) & ~0x1fffU;
}

template <class T>
void mma_sync(float* sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  struct Registers {
    const uint32_t* a;
    uint32_t b[2];
    float* sums;
  } own{a, {b0, b1}, sums};
  as_warp(own, [](auto registers) {
    constexpr bool kTf32 = kSame<T, float>;
    constexpr int kDepth = kTf32 ? 8 : 16;
    float rows[16][kDepth];
    float columns[8][kDepth];
    for (int lane = 0; lane < 32; ++lane) {
      const int group = lane >> 2;
      const int member = lane % 4;
      for (int i = 0; i < kDepth / 2; ++i) {
        const bool upper = kTf32 ? i == 0 || i == 2 : i < 2 || (i >= 4 && i < 6);
        const int k = kTf32 ? member + (i >= 2 ? 4 : 0) : member * 2 + (i & 1) + (i >= 4 ? 8 : 0);
        rows[upper ? group : group + 8][k] = element_of<T>(registers(lane).a, i);
      }
      for (int i = 0; i < kDepth / 4; ++i) {
        const int k = kTf32 ? member + (i == 1 ? 4 : 0) : member * 2 + (i & 1) + (i >= 2 ? 8 : 0);
        columns[group][k] = element_of<T>(registers(lane).b, i);
      }
    }
    for (int lane = 0; lane < 32; ++lane) {
      for (int i = 0; i < 4; ++i) {
        float& sum = registers(lane).sums[i];
        sum = add_products(sum, rows[(lane >> 2) + (i >= 2 ? 8 : 0)], columns[lane % 4 * 2 + (i & 1)]);
      }
    }
  });
}

}  // namespace ingot_device

#include "mma_tile.h"
