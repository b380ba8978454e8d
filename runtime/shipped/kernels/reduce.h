// Reductions across the threads that share a row. The order is fixed, so results repeat bit for bit.
#pragma once

#include "tile.h"

namespace ingot_device {

template <class T>
INGOT_DEVICE T lowest() {
  if constexpr (kIsReal<T>) return T(-INFINITY);
  if constexpr (!kIsReal<T>) return op::kIsSigned<T> ? T(~uint64_t{0} << (8 * sizeof(T) - 1)) : T(0);
}

template <class T>
INGOT_DEVICE T highest() {
  if constexpr (kIsReal<T>) return T(INFINITY);
  if constexpr (!kIsReal<T>) return T(~static_cast<uint64_t>(lowest<T>()));
}

#define INGOT_REDUCER(Name, identity, combine)                                     \
  template <class T>                                                               \
  struct Name {                                                                    \
    T value;                                                                       \
    static INGOT_DEVICE Name empty() { return {identity}; }                        \
    INGOT_DEVICE void add(T element, i64 = 0) { value = combine(value, element); } \
    INGOT_DEVICE void merge(const Name& other) { add(other.value); }               \
    INGOT_DEVICE T result() const { return value; }                                \
  };

INGOT_REDUCER(Sum, T(0), op::add)
INGOT_REDUCER(Product, T(1), op::mul)
INGOT_REDUCER(Max, lowest<T>(), op::maximum)
INGOT_REDUCER(Min, highest<T>(), op::minimum)
#undef INGOT_REDUCER

// The sum of squared distances from the mean, in one pass in which nothing cancels.
template <class T>
struct Deviation {
  T count, mean, squares;

  static INGOT_DEVICE Deviation empty() { return {0, 0, 0}; }
  static INGOT_DEVICE T inverse(T a) {
    if constexpr (sizeof(T) == 4) return quick_reciprocal(a);
    if constexpr (sizeof(T) != 4) return 1 / a;
  }
  INGOT_DEVICE void add(T element, i64 = 0) {
    const T step = element - mean;
    count += 1;
    mean = count == 1 ? element : mean + step * inverse(count);
    squares += step * (element - mean);
  }
  INGOT_DEVICE void merge(const Deviation& other) {
    if (other.count == 0) return;
    const T step = other.mean - mean;
    const T share = count == 0 ? 1 : other.count * inverse(count + other.count);
    *this = {count + other.count, mean + step * share, squares + other.squares + step * count * (step * share)};
  }
  INGOT_DEVICE T result() const { return squares; }
};

// Adding in pairs rounds each element fewer times than adding one after another.
template <int N, int First = 0, int Count = N, class T>
INGOT_DEVICE T sum_in_pairs(const T (&values)[N]) {
  if constexpr (Count == 1) {
    return values[First];
  } else {
    return sum_in_pairs<N, First, Count / 2>(values) + sum_in_pairs<N, First + Count / 2, Count - Count / 2>(values);
  }
}

// The first NaN, or else the first extreme element.
template <class T, bool Largest>
struct ArgExtreme {
  T value;
  i64 position;

  static INGOT_DEVICE ArgExtreme empty() { return {Largest ? lowest<T>() : highest<T>(), INT64_MAX}; }
  INGOT_DEVICE void add(T element, i64 at) {
    const bool tie = element == value || (element != element && value != value);
    if (tie ? at < position : (element != element || (Largest ? element > value : element < value)))
      *this = {element, at};
  }
  INGOT_DEVICE void merge(const ArgExtreme& other) { add(other.value, other.position); }
  INGOT_DEVICE i64 result() const { return position; }
};

template <class T>
using ArgMax = ArgExtreme<T, true>;
template <class T>
using ArgMin = ArgExtreme<T, false>;

template <class Reducer>
INGOT_DEVICE Reducer of_partner(Reducer own, int lane_mask) {
  constexpr int kWords = (sizeof(Reducer) + 3) / 4;
  uint32_t words[kWords] = {};
  memcpy(words, &own, sizeof own);
  INGOT_EACH (i, kWords) words[i] = shuffle_xor(words[i], lane_mask);
  memcpy(&own, words, sizeof own);
  return own;
}

template <int Lanes, class Reducer>
INGOT_DEVICE Reducer reduce_lanes(Reducer own) {
  if constexpr (Lanes > 1) {
    own.merge(of_partner(own, Lanes / 2));
    return reduce_lanes<Lanes / 2>(own);
  } else {
    return own;
  }
}

// Gives each of a row's threads the whole row's result. Every thread of the block must call it.
// Each Site has shared memory of its own, which saves a barrier between two reductions. A site in a loop
// has two Turns, used alternately: a thread comes back to one only through the other's barrier, after all have read it.
template <int RowThreads, int BlockThreads, int Site, int Turns = 1, class Reducer>
INGOT_DEVICE Reducer reduce_row(Reducer own, [[maybe_unused]] unsigned turn = 0) {
  if constexpr (RowThreads <= kWarpSize) {
    return reduce_lanes<RowThreads>(own);
  } else {
    constexpr int kRowWarps = RowThreads / kWarpSize;
    __shared__ Reducer of_turn[Turns][BlockThreads / kWarpSize];
    Reducer* of_warp = of_turn[turn % Turns];
    const unsigned warp = threadIdx.x / kWarpSize;
    own = reduce_lanes<kWarpSize>(own);
    if (threadIdx.x % kWarpSize == 0) of_warp[warp] = own;
    __syncthreads();
    return reduce_lanes<kRowWarps>(of_warp[warp / kRowWarps * kRowWarps + threadIdx.x % kRowWarps]);
  }
}

// As reduce_row, where neighbouring threads hold different rows.
template <int RowThreads, int BlockThreads, int Site, class Reducer>
INGOT_DEVICE Reducer reduce_interleaved(Reducer own) {
  if constexpr (RowThreads > 1) {
    constexpr int kRows = BlockThreads / RowThreads;
    __shared__ Reducer of_thread[BlockThreads];
    of_thread[threadIdx.x] = own;
    __syncthreads();
    own = of_thread[threadIdx.x % kRows];
    INGOT_EACH (i, RowThreads - 1) own.merge(of_thread[threadIdx.x % kRows + (i + 1) * kRows]);
  }
  return own;
}

}  // namespace ingot_device
