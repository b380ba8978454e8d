// A norm's statistics, handed from the product that makes its rows to the one that reads them, with no kernel between.
// They lie in memory by [run of 32 columns, row]. The four lanes of a quad share a row.
#pragma once

#include "tile.h"

namespace ingot_device {

struct alignas(8) RowMoments {
  float sum;
  float spread;  // The sum of the squared distances from the mean.
};

// A norm uses the first two or the last, and the work on the others is dropped.
struct WholeMoments {
  float sum, spread, squares;
};

INGOT_DEVICE RowMoments moments_of(const float (&x)[8]) {
  const float sum = ((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7]));
  float halves[2] = {};
  INGOT_EACH (i, 8) halves[i % 2] += (x[i] - sum / 8) * (x[i] - sum / 8);
  return {sum, halves[0] + halves[1]};
}

INGOT_DEVICE float quad_sum(float value) {
  value += __shfl_xor_sync(~0U, value, 1);
  return value + __shfl_xor_sync(~0U, value, 2);
}

// From each lane's 8 columns to the quad's run.
INGOT_DEVICE RowMoments moments_of_run(RowMoments own) {
  INGOT_EACH (round, 2) {
    const RowMoments other{__shfl_xor_sync(~0U, own.sum, 1 << round), __shfl_xor_sync(~0U, own.spread, 1 << round)};
    const float gap = own.sum - other.sum;
    own = {own.sum + other.sum, own.spread + other.spread + gap * (gap / (16 << round))};
  }
  return own;
}

// Within two units in the last place, and with no branch, so that the work on a lane's two rows overlaps.
namespace quick {

INGOT_DEVICE float div(float a, float b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
INGOT_DEVICE float sqrt(float a) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(a));
  return a;
}
INGOT_DEVICE float rsqrt(float a) { return rsqrtf(a); }

}  // namespace quick

// Starts a lane's loads, and gives a function that joins the quad's into the whole row's. That takes one pass, with
// distances from the first run's sum. As that is one of the sums, their squares cancel by at most the number of runs.
template <int Width>
INGOT_DEVICE auto load_moments(const float* stored, int rows, int row) {
  constexpr int kRuns = Width / 32;
  constexpr int kEach = (kRuns + 3) / 4;
  const int first = static_cast<int>(threadIdx.x % 4);
  const auto exists = [=](int i) { return 4 * i + 3 < kRuns || 4 * i + first < kRuns; };
  const RowMoments* from = reinterpret_cast<const RowMoments*>(stored) + row;
  const float origin = from->sum;
  RowMoments runs[kEach];
  INGOT_EACH (i, kEach) runs[i] = exists(i) ? from[(i64{4} * i + first) * rows] : RowMoments{};
  return [=] {
    float offsets = -0.0F, spread = -0.0F, squares = -0.0F;
    INGOT_EACH (i, kEach) {
      const float offset = exists(i) ? runs[i].sum - origin : 0;
      offsets += offset;
      spread += runs[i].spread + offset * (offset / 32);
      squares += runs[i].spread + runs[i].sum * (runs[i].sum / 32);
    }
    offsets = quad_sum(offsets);
    return WholeMoments{origin * kRuns + offsets, quad_sum(spread) - offsets * (offsets * (1.0F / Width)),
                        quad_sum(squares)};
  };
}

}  // namespace ingot_device
