// The tile interface of warp_tiles.h for NVIDIA's mma.sync. The including file supplies the instructions.
#pragma once

#include "scalar_types.h"

namespace ingot_device {

struct WarpTile {
  static constexpr int kDepthBytes = 32;
  static constexpr int kValues = 8;
  static constexpr int kRun = 2;
  static constexpr int kRowsEach = 2;
  static constexpr int kRowPartners[] = {1, 2};

  struct Fragment {
    uint32_t words[4];
  };

  static INGOT_DEVICE int lane() { return static_cast<int>(threadIdx.x % 32); }
  static INGOT_DEVICE int own_row(int value) { return value / 2 % 2; }
  static INGOT_DEVICE int row(int own) { return lane() / 4 + own * 8; }
  static INGOT_DEVICE int column(int value) { return lane() % 4 * 2 + value / 4 * 8 + value % 2; }

  template <class T, class Place>
  static INGOT_DEVICE Fragment load_left(Place at) {
    return load<T, false>(at(lane() % 16, lane() / 16));
  }
  template <class T, class Place>
  static INGOT_DEVICE Fragment load_right(Place at) {
    return load<T, false>(at(lane() % 8 + lane() / 16 * 8, lane() / 8 % 2));
  }
  template <class T, class Place>
  static INGOT_DEVICE Fragment load_right_transposed(Place at) {
    return load<T, true>(at(lane() % 16, lane() / 16));
  }

  template <class T>
  static INGOT_DEVICE void multiply(float (&sums)[kValues], const Fragment& left, const Fragment& right) {
    mma_sync<T>(&sums[0], left.words, right.words[0], right.words[1]);
    mma_sync<T>(&sums[4], left.words, right.words[2], right.words[3]);
  }

 private:
  // A row of 8 floats lands where tf32's instruction wants it, as one of 16 halves does for theirs.
  template <class T, bool Transposed>
  static INGOT_DEVICE Fragment load(const char* own_row) {
    Fragment fragment;
    load_matrices<Transposed>(fragment.words, own_row);
    if constexpr (kSame<T, float>) {
      INGOT_EACH (i, 4) fragment.words[i] = round_to_tf32(fragment.words[i]);
    }
    return fragment;
  }
};

}  // namespace ingot_device
