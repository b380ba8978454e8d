#pragma once

// Scans across the threads and blocks that share a row. The order is fixed, so results repeat bit for bit.

#include "reduce.h"

namespace ingot_device {

template <class Reducer>
struct Scanned {
  Reducer before;
  Reducer total;
};

template <int Lanes, class Reducer>
INGOT_DEVICE Scanned<Reducer> scan_lanes(Reducer own) {
  if constexpr (Lanes == 1) {
    return {Reducer::empty(), own};
  } else {
    Scanned<Reducer> half = scan_lanes<Lanes / 2>(own);
    const Reducer other = of_partner(half.total, Lanes / 2);
    if ((threadIdx.x & Lanes / 2) != 0) half.before.merge(other);
    half.total.merge(other);
    return half;
  }
}

// From each warp's own total. Every thread of the block must call it.
template <int Threads, class Reducer>
INGOT_DEVICE Scanned<Reducer> scan_warps(Reducer own) {
  // Aligned, or the wide loads that read it take in a neighbour too, which compute-sanitizer reports as a race.
  alignas(16) __shared__ Reducer of_warp[Threads / kWarpSize];
  __syncthreads();
  if (threadIdx.x % kWarpSize == 0) of_warp[threadIdx.x / kWarpSize] = own;
  __syncthreads();
  Scanned<Reducer> all{Reducer::empty(), Reducer::empty()};
  INGOT_EACH (warp, Threads / kWarpSize) {
    if (warp == static_cast<int>(threadIdx.x / kWarpSize)) all.before = all.total;
    all.total.merge(of_warp[warp]);
  }
  return all;
}

// A warp, or the part of it on one row, has Chunks runs one after another, and each of its threads Lanes of each.
// `carried` is told the tile's total, and gives that of the row before it.
template <class Reducer, int RowThreads, class T, int Chunks, int Lanes, class Carried>
INGOT_DEVICE void scan_tile(T (&values)[Chunks][Lanes], Carried carried) {
  Reducer before[Chunks];
  Scanned<Reducer> tile{Reducer::empty(), Reducer::empty()};
  INGOT_EACH (c, Chunks) {
    Reducer own = Reducer::empty();
    INGOT_EACH (e, Lanes) own.add(values[c][e]);
    const Scanned<Reducer> run = scan_lanes<(RowThreads < kWarpSize ? RowThreads : kWarpSize)>(own);
    before[c] = tile.total;
    before[c].merge(run.before);
    tile.total.merge(run.total);
  }
  if constexpr (RowThreads > kWarpSize) tile = scan_warps<RowThreads>(tile.total);
  tile.before.merge(carried(tile.total));
  INGOT_EACH (c, Chunks) {
    before[c].merge(tile.before);
    INGOT_EACH (e, Lanes) {
      before[c].add(values[c][e]);
      values[c][e] = before[c].result();
    }
  }
}

// Numbers blocks in the order in which they start, so that none waits for one that has no room to run.
INGOT_DEVICE uint32_t take_ticket(i64* counter) {
  __shared__ uint32_t ticket;
  if (threadIdx.x == 0) ticket = fetch_and_add(reinterpret_cast<uint32_t*>(counter), 1);
  __syncthreads();
  return ticket;
}

// The total of a row's tiles before this one. Each tile has two zeroed words in `links`, and publishes its total there
// with a flag beside each half. Every Threads-th publishes that of the row so far, so none looks back any further.
template <int Threads, class Reducer, class Index>
INGOT_DEVICE Reducer look_back(volatile i64* links, Index tile, Reducer total) {
  constexpr int kWords = (sizeof(Reducer) + 3) / 4;
  uint32_t words[kWords] = {};
  const auto publish = [&](Reducer value) {
    memcpy(words, &value, sizeof value);
    INGOT_EACH (i, kWords) links[2 * tile + i] = i64{1} << 32 | words[i];
  };
  const bool closes = tile % Threads == Threads - 1;
  if (threadIdx.x == 0 && !closes) publish(total);
  const Index earlier = tile / Threads * Threads - 1 + Index(threadIdx.x);
  Reducer before = Reducer::empty();
  if (earlier >= 0 && earlier < tile) {
    INGOT_EACH (i, kWords) {
      i64 link = 0;
      while (link == 0) link = links[2 * earlier + i];
      words[i] = static_cast<uint32_t>(link);
    }
    memcpy(&before, words, sizeof before);
  }
  before = reduce_row<Threads, Threads, 0>(before);
  total.merge(before);
  if (threadIdx.x == 0 && closes) publish(total);
  return before;
}

}  // namespace ingot_device
