// Reductions and scans across the threads that share a row. The order is fixed, so results repeat bit for bit.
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

template <int Lanes, class Reducer>
INGOT_DEVICE Reducer reduce_lanes(Reducer own) {
  constexpr int kWords = (sizeof(Reducer) + 3) / 4;
  if constexpr (Lanes > 1) {
    uint32_t words[kWords] = {};
    memcpy(words, &own, sizeof own);
    INGOT_EACH (i, kWords) words[i] = shuffle_xor(words[i], Lanes / 2);
    Reducer other;
    memcpy(&other, words, sizeof other);
    own.merge(other);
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

// One block scans one row: each thread totals a stretch, and then repeats it from the total before it.
template <class Reducer, int Threads, class Index, class Read, class T>
INGOT_DEVICE void scan_row(Index width, Read read, T* out) {
  __shared__ Reducer totals[Threads];
  const Index stretch = (width + Threads - 1) / Threads;
  const Index begin = min_of(width, Index(threadIdx.x) * stretch);
  const Index end = min_of(width, begin + stretch);
  Reducer running = Reducer::empty();
  for (Index i = begin; i < end; ++i) running.add(read(i));
  totals[threadIdx.x] = running;
  __syncthreads();
  if (begin == end) return;
  running = Reducer::empty();
  for (unsigned earlier = 0; earlier < threadIdx.x; ++earlier) running.merge(totals[earlier]);
  for (Index i = begin; i < end; ++i) {
    running.add(read(i));
    out[i] = convert<T>(running.result());
  }
}

template <int Bytes>
struct SwappableWord {
  using Type = uint32_t;
};
template <>
struct SwappableWord<8> {
  using Type = uint64_t;
};

// Combines `value` into memory, for any element size, by swapping the aligned word that holds it.
template <class Reducer, class T, class Value>
INGOT_DEVICE void combine_atomically(T* element, Value value) {
  using Word = typename SwappableWord<sizeof(T)>::Type;
  const size_t skew = reinterpret_cast<uintptr_t>(element) % sizeof(Word);
  Word* word = reinterpret_cast<Word*>(reinterpret_cast<char*>(element) - skew);
  const Word mask = ~Word{0} >> (8 * (sizeof(Word) - sizeof(T))) << (8 * skew);
  for (Word seen = 0;;) {
    const Word own_bits = seen >> (8 * skew);
    T own;
    memcpy(&own, &own_bits, sizeof own);
    Reducer running{widen(own)};
    running.add(value);
    own = convert<T>(running.result());
    Word new_bits = 0;
    memcpy(&new_bits, &own, sizeof own);
    const Word found = compare_and_swap(word, seen, (seen & ~mask) | new_bits << (8 * skew));
    if (found == seen) return;
    seen = found;
  }
}

}  // namespace ingot_device
