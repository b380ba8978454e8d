// A last wave of few tiles would leave most multiprocessors idle, so each of those tiles is cut into parts along its
// depth. The part that ends last adds them all, in a fixed order. No block waits for another, so they need not run at
// once.
#pragma once

#include "tile.h"

namespace ingot_device {

struct TilePart {
  int tile;
  int first_step, steps;
  int index = 0, count = 1;
  int slot = 0;  // Among the tiles that are cut.
};

// Whole tiles first, and then the parts, with those of the same depth side by side.
class PartedTiles {
 public:
  INGOT_DEVICE PartedTiles(int tiles, int steps, int at_once, int most_parts)
      : steps_(steps),
        cut_(tiles % at_once),
        whole_(tiles - cut_),
        parts_(min_of(at_once / max_of(cut_, 1), most_parts)) {}

  INGOT_DEVICE int count() const { return whole_ + cut_ * parts_; }

  INGOT_DEVICE TilePart operator[](int work) const {
    if (work < whole_) return {work, 0, steps_};
    const int part = (work - whole_) / cut_;
    const int slot = (work - whole_) % cut_;
    const int first = steps_ * part / parts_;
    return {whole_ + slot, first, steps_ * (part + 1) / parts_ - first, part, parts_, slot};
  }

 private:
  int steps_, cut_, whole_, parts_;
};

// Room for a tile of sums from each block, and a counter for each warp, which starts as zero.
struct PartialSums {
  float* sums = nullptr;
  i32* counters = nullptr;

  // `warp` is one of the `warps` that share a part. Returns whether it now has the whole sums.
  template <int Slabs, int Count>
  INGOT_DEVICE bool join(float (&own)[Slabs][Count], TilePart part, int warp, int warps) const {
    constexpr int kFloats = 32 * Slabs * Count;
    if (part.count == 1) return true;
    const int lane = static_cast<int>(threadIdx.x % 32);
    const int team = part.slot * warps + warp;
    float4* first = reinterpret_cast<float4*>(sums + team * part.count * kFloats) + lane;
    INGOT_EACH (i, Slabs * Count / 4) {
      const float* four = &own[4 * i / Count][4 * i % Count];
      first[part.index * (kFloats / 4) + 32 * i] = {four[0], four[1], four[2], four[3]};
    }
    fence_for_device();
    __syncwarp();
    const uint32_t earlier =
        __shfl_sync(~0U, lane == 0 ? fetch_and_add(reinterpret_cast<uint32_t*>(counters + team), 1) : 0, 0);
    if (static_cast<int>(earlier) + 1 < part.count) return false;
    fence_for_device();
    INGOT_EACH (i, Slabs * Count) own[i / Count][i % Count] = 0;
#pragma unroll 1
    for (int other = 0; other < part.count; ++other) {
      INGOT_EACH (i, Slabs * Count / 4) {
        const float4 four = first[other * (kFloats / 4) + 32 * i];
        float* to = &own[4 * i / Count][4 * i % Count];
        to[0] += four.x, to[1] += four.y, to[2] += four.z, to[3] += four.w;
      }
    }
    return true;
  }
};

}  // namespace ingot_device
