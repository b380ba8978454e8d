// Factorisations of small matrices. A block takes one matrix, and works in its result.
#pragma once

#include "scalar_ops.h"

namespace ingot_device {

template <class Visit>
INGOT_DEVICE void for_each_in_block(int rows, int columns, Visit visit) {
  for (i64 i = threadIdx.x; i < i64{rows} * columns; i += blockDim.x)
    visit(static_cast<int>(i / columns), static_cast<int>(i % columns));
  __syncthreads();
}

// Turns [A | B] into [U | X], where A X = B and U's diagonal multiplies to A's determinant.
template <class T>
INGOT_DEVICE void eliminate(const T* given, T* result, int size, int width, bool pivots) {
  const i64 start = i64{blockIdx.x} * size * width;
  const auto at = [=](int row, int column) -> T& { return result[start + i64{row} * width + column]; };
  for_each_in_block(size, width,
                    [&](int row, int column) { at(row, column) = given[start + i64{row} * width + column]; });
  for (int k = 0; k < size; ++k) {
    int best = k;
    for (int row = k + 1; pivots && row < size; ++row) best = op::abs(at(row, k)) > op::abs(at(best, k)) ? row : best;
    __syncthreads();
    // One of the two rows changes its sign, so that the determinant does not.
    for_each_in_block(best != k ? 1 : 0, width - k, [&](int, int i) {
      const T own = at(k, k + i);
      at(k, k + i) = at(best, k + i);
      at(best, k + i) = -own;
    });
    for_each_in_block(size - k - 1, width - k - 1, [&](int down, int across) {
      const T below = at(k + 1 + down, k);
      if (below != 0) at(k + 1 + down, k + 1 + across) -= below / at(k, k) * at(k, k + 1 + across);
    });
  }
  for (int k = size - 1; k >= 0 && width > size; --k) {
    for_each_in_block(1, width - size, [&](int, int i) { at(k, size + i) /= at(k, k); });
    for_each_in_block(k, width - size, [&](int row, int i) { at(row, size + i) -= at(row, k) * at(k, size + i); });
  }
}

// The lower factor, from the lower triangle. A matrix that is not positive definite leaves NaN on the diagonal.
template <class T>
INGOT_DEVICE void cholesky(const T* given, T* result, int size, int /*width*/) {
  const i64 start = i64{blockIdx.x} * size * size;
  const auto at = [=](int row, int column) -> T& { return result[start + i64{row} * size + column]; };
  for_each_in_block(size, size, [&](int row, int column) {
    at(row, column) = column > row ? T(0) : given[start + i64{row} * size + column];
  });
  for (int k = 0; k < size; ++k) {
    const T root = at(k, k) > 0 ? op::sqrt(at(k, k)) : T(NAN);
    __syncthreads();
    for_each_in_block(size - k, 1, [&](int i, int) { at(k + i, k) = i == 0 ? root : at(k + i, k) / root; });
    for_each_in_block(size - k - 1, size - k - 1, [&](int down, int across) {
      if (across <= down) at(k + 1 + down, k + 1 + across) -= at(k + 1 + down, k) * at(k + 1 + across, k);
    });
  }
}

}  // namespace ingot_device
