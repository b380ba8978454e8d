#pragma once

// Merging the results of threads and blocks that have each reduced a part of some columns. The order is fixed.

#include "reduce.h"

namespace ingot_device {

// For a block of Down lines of threads, each of which has a reducer for Lanes neighbouring columns.
template <int Down, int Threads, int Lanes>
struct ColumnExchange {
  static constexpr int kColumns = Threads / Down * Lanes;
  static constexpr int kSharing = Down / Lanes;

  // Gives each kSharing neighbouring threads the whole of one column.
  template <int Site, class Reducer>
  INGOT_DEVICE Reducer merge(const Reducer (&own)[Lanes]) {
    static_assert(sizeof(Reducer) * Down * (kColumns + 1) <= sizeof words);
    auto* lines = reinterpret_cast<Reducer(*)[kColumns + 1]>(words);
    if constexpr (Site > 0) __syncthreads();
    INGOT_EACH (e, Lanes) lines[threadIdx.x * Lanes / kColumns][threadIdx.x * Lanes % kColumns + e] = own[e];
    __syncthreads();
    Reducer total = Reducer::empty();
    INGOT_EACH (i, Lanes) total.merge(lines[i * kSharing + threadIdx.x % kSharing][threadIdx.x / kSharing]);
    return reduce_row<kSharing, Threads, Site>(total);
  }

  // The spare column keeps a column's reducers in different banks.
  uint64_t words[Down * (kColumns + 1) * (Lanes > 2 ? 2 : 3)];
};

template <int Sharing, int Threads, int Site, class Reducer>
INGOT_DEVICE Reducer merge_parts(const Reducer* parts, int count) {
  Reducer total = Reducer::empty();
  for (int part = static_cast<int>(threadIdx.x % Sharing); part < count; part += Sharing) total.merge(parts[part]);
  return reduce_row<Sharing, Threads, Site>(total);
}

}  // namespace ingot_device
