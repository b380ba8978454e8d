// A product's rows in runs that each have their own weights, as a mixture's experts do. The counts are on the device.
#pragma once

#include "reduce.h"

namespace ingot_device {

struct GroupTile {
  int group, first_row;
  int end_row;  // Of the group, or 0 past the last tile.

  INGOT_DEVICE void merge(const GroupTile& other) {
    *this = {group | other.group, first_row | other.first_row, end_row | other.end_row};
  }
};

// The last group takes all the rows that are left. Ends that are out of order or range reach nothing outside.
template <int Count>
struct RowGroups {
  const i32* ends;
  int rows;

  INGOT_DEVICE int end_of(int group) const {
    return group < 0 ? 0 : (group >= Count - 1 ? rows : min_of(max_of(ends[group], 0), rows));
  }

  // Counts tiles through all the groups. A whole warp calls it, and each lane looks at a few groups.
  template <int TileRows>
  INGOT_DEVICE GroupTile find(int tile) const {
    constexpr int kEach = (Count + kWarpSize - 1) / kWarpSize;
    const auto lane = static_cast<int>(threadIdx.x % kWarpSize);
    int bounds[kEach + 1];
    INGOT_EACH (i, kEach + 1) bounds[i] = end_of(lane * kEach + i - 1);
    const auto tiles_in = [&](int i) { return (max_of(bounds[i + 1] - bounds[i], 0) + TileRows - 1) / TileRows; };
    uint32_t together = 0;
    INGOT_EACH (i, kEach) together += tiles_in(i);
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const uint32_t theirs = shuffle_xor(together, distance);
      if ((lane & distance) != 0) tile -= static_cast<int>(theirs);
      together += theirs;
    }
    GroupTile found{};
    INGOT_EACH (i, kEach) {
      if (tile >= 0 && tile < tiles_in(i)) found = {lane * kEach + i, bounds[i] + tile * TileRows, bounds[i + 1]};
      tile -= tiles_in(i);
    }
    return reduce_lanes<kWarpSize>(found);
  }
};

}  // namespace ingot_device
