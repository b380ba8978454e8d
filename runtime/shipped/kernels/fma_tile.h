// The tile interface of warp_tiles.h for exact float32, on plain multiply-adds. It has only what a product needs.
#pragma once

#include "tile.h"

namespace ingot_device {

// A lane has four columns of one or two rows. Both are spaced so that a warp's loads meet no bank twice.
struct FmaTile {
  static constexpr int kDepthBytes = 16;
  static constexpr int kRowLanes = kWarpSize / 4;
  static constexpr int kRowsEach = 16 / kRowLanes;
  static constexpr int kValues = 4 * kRowsEach;
  static constexpr int kRun = 1;

  template <int Rows>
  struct Depths {
    Pack<float, 4> of[Rows];
  };
  using Left = Depths<kRowsEach>;

  static INGOT_DEVICE int lane() { return static_cast<int>(threadIdx.x % kWarpSize); }
  static INGOT_DEVICE int own_row(int value) { return value / 4; }
  static INGOT_DEVICE int row(int own) { return lane() / 4 + own * kRowLanes; }
  static INGOT_DEVICE int column(int value) { return lane() % 4 + value % 4 * 4; }

  template <class, class Place>
  static INGOT_DEVICE Left load_left(Place at) {
    Left left;
    INGOT_EACH (i, kRowsEach) left.of[i] = load<4>(reinterpret_cast<const float*>(at(row(i), 0)));
    return left;
  }

  template <class, class Place>
  static INGOT_DEVICE Depths<4> load_right(Place at) {
    Depths<4> right;
    INGOT_EACH (i, 4) right.of[i] = load<4>(reinterpret_cast<const float*>(at(column(i), 0)));
    return right;
  }

  template <class>
  static INGOT_DEVICE void multiply(float (&sums)[kValues], const Left& left, const Depths<4>& right) {
    INGOT_EACH (k, 4) {
      INGOT_EACH (i, kValues) sums[i] = fmaf(left.of[i / 4].at[k], right.of[i % 4].at[k], sums[i]);
    }
  }
};

}  // namespace ingot_device
