// The parts of detectors that loop over boxes.
#pragma once

#include "scalar_ops.h"

namespace ingot_device {

// Greedy suppression, by one block. Bit j of a box's words says whether it overlaps box j, and `dropped` gets a bit
// for each box that a kept one before it overlaps.
INGOT_DEVICE void suppress(const i64* overlaps, i64* dropped, int boxes, int words) {
  constexpr int kSharing = 8;
  __shared__ uint64_t diagonal[64];
  __shared__ uint64_t settled;
  const int thread = static_cast<int>(threadIdx.x);
  const auto word_of = [=](int box, int word) {
    return box < boxes ? static_cast<uint64_t>(overlaps[i64{box} * words + word]) : 0;
  };
  for (int word = thread; word < words; word += static_cast<int>(blockDim.x)) dropped[word] = 0;
  uint64_t next = thread < 64 ? word_of(thread, 0) : 0;
  for (int chunk = 0; chunk < words; ++chunk) {
    if (thread < 64) diagonal[thread] = next;
    if (thread < 64 && chunk + 1 < words) next = word_of(64 * (chunk + 1) + thread, chunk + 1);
    __syncthreads();
    if (thread == 0) {
      auto gone = static_cast<uint64_t>(dropped[chunk]);
      INGOT_EACH (i, 64) gone |= (gone >> i & 1) == 0 ? diagonal[i] : 0;
      settled = gone;
      dropped[chunk] = static_cast<i64>(gone);
    }
    __syncthreads();
    // Neighbouring threads share a later word, and each takes eight of this chunk's boxes.
    for (int first = chunk + 1; first < words; first += static_cast<int>(blockDim.x) / kSharing) {
      const int word = min_of(first + thread / kSharing, words - 1);
      uint64_t gone = 0;
      INGOT_EACH (i, 64 / kSharing) {
        const int box = i * kSharing + thread % kSharing;
        const uint64_t row = word_of(64 * chunk + box, word);
        gone |= (settled >> box & 1) == 0 ? row : 0;
      }
      for (int lanes = 1; lanes < kSharing; lanes *= 2)
        gone |= uint64_t{shuffle_xor(static_cast<uint32_t>(gone >> 32), lanes)} << 32 |
                shuffle_xor(static_cast<uint32_t>(gone), lanes);
      if (thread % kSharing == 0 && first + thread / kSharing < words) dropped[word] |= static_cast<i64>(gone);
    }
  }
}

// The two pixels beside a coordinate, and the second one's share. There are none more than a pixel outside the image.
template <class Real>
struct Between {
  INGOT_DEVICE Between(Real at, int size) : exists(at >= -1 && at <= Real(size) && size > 0) {
    at = op::minimum(op::maximum(at, Real(0)), Real(size - 1));
    low = exists ? static_cast<int>(at) : 0;
    high = min_of(low + 1, size - 1);
    share = at - Real(low);
  }

  bool exists;
  int low, high;
  Real share;
};

// Averages bilinear samples over each cell of each region. Images and the result are channels-last, and a region is
// an image's number and two corners. With no `samples` along a cell's side, there is one for each pixel.
template <class T, class Real>
INGOT_DEVICE void align_regions(const T* images, const Real* regions, T* result, int count, int height, int width,
                                int channels, int region_count, int rows, int columns, double scale, int samples,
                                bool half_pixel) {
  const i64 own = i64{blockIdx.x} * blockDim.x + threadIdx.x;
  const i64 cell = own / channels;
  if (cell >= i64{region_count} * rows * columns) return;
  const Real* region = regions + cell / columns / rows * 5;
  const auto corner = [&](int i) { return region[i] * Real(scale) - Real(half_pixel ? 0.5 : 0); };
  const auto extent = [&](int i) {
    return half_pixel ? corner(i + 2) - corner(i) : op::maximum(corner(i + 2) - corner(i), Real(1));
  };
  const Real cell_width = extent(1) / Real(columns);
  const Real cell_height = extent(2) / Real(rows);
  // A region far larger than its image must not keep the GPU busy for ever.
  const auto samples_in = [&](Real side) {
    return samples > 0 ? samples : convert<int>(op::minimum(op::ceil(side), Real(4096)));
  };
  const int across = samples_in(cell_width);
  const int down = region[0] > -1 && region[0] < Real(count) ? samples_in(cell_height) : 0;
  Real total = 0;
  for (int i = 0; i < down; ++i) {
    const Between<Real> y(
        corner(2) + Real(cell / columns % rows) * cell_height + (Real(i) + Real(0.5)) * cell_height / Real(down),
        height);
    for (int j = 0; y.exists && j < across; ++j) {
      const Between<Real> x(
          corner(1) + Real(cell % columns) * cell_width + (Real(j) + Real(0.5)) * cell_width / Real(across), width);
      const auto line = [&](int row) {
        const T* start = images + (static_cast<i64>(region[0]) * height + row) * width * channels + own % channels;
        return (1 - x.share) * Real(widen(start[i64{x.low} * channels])) +
               x.share * Real(widen(start[i64{x.high} * channels]));
      };
      if (x.exists) total += (1 - y.share) * line(y.low) + y.share * line(y.high);
    }
  }
  result[own] = convert<T>(total / Real(max_of(down * across, 1)));
}

}  // namespace ingot_device
