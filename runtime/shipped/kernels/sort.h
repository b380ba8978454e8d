#pragma once

// Stable sorts of a row's positions by its elements: by counting for short rows, and otherwise by radix.

#include "scan.h"

namespace ingot_device {

template <bool Wide>
struct SortKeyOf {
  using Type = uint32_t;
};
template <>
struct SortKeyOf<true> {
  using Type = uint64_t;
};
template <class T>
using SortKey = typename SortKeyOf<sizeof(T) == 8>::Type;

// An unsigned number with the element's place in the order. NaN is the largest value, and -0 equals 0.
template <bool Descending, class T>
INGOT_DEVICE SortKey<T> sort_key(T element) {
  using Key = SortKey<T>;
  constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
  constexpr Key kAll = kSign | (kSign - 1);
  Key key = 0;
  memcpy(&key, &element, sizeof element);
  if constexpr (kIsReal<T> || kIsHalf<T> || kIsFloat8<T>) {
    const auto value = widen(element);
    key = value != value ? kAll : (value < 0 ? key ^ kAll : key | kSign);
  } else if constexpr (op::kIsSigned<T>) {
    key ^= kSign;
  }
  return Descending ? key ^ kAll : key;
}

// Writes `position` where its element belongs, by counting the elements that sort before it.
template <bool Descending, class Index, class T>
INGOT_DEVICE void place_by_counting(const T* row, Index width, Index position, i64* order) {
  const auto own = sort_key<Descending>(row[position]);
  Index rank = 0;
  for (Index i = 0; i < width; ++i) {
    const auto other = sort_key<Descending>(row[i]);
    rank += other < own || (other == own && i < position);
  }
  order[rank] = position;
}

constexpr int kKeysOfThread = 8;
constexpr int kByteValues = 256;

// Sorts a tile in shared memory, four bits at a time. The keys stay where they are, and their places move.
template <class Key, int Threads>
struct TileSort {
  static constexpr int kSize = Threads * kKeysOfThread;

  template <class Read>
  INGOT_DEVICE void sort(int count, Read read, int first_bit, int end_bit) {
    INGOT_EACH (i, kKeysOfThread) {
      const int at = i * Threads + static_cast<int>(threadIdx.x);
      keys[at] = at < count ? read(at) : ~Key{0};
      order[at] = static_cast<uint16_t>(at);
    }
    __syncthreads();
    for (int bit = first_bit; bit < end_bit; bit += 4) sort_by_digit(bit);
  }

  INGOT_DEVICE void sort_by_digit(int bit) {
    const Pack<uint16_t, kKeysOfThread> own = load<kKeysOfThread>(order + threadIdx.x * kKeysOfThread);
    uint32_t digits[kKeysOfThread];
    uint32_t ranks[kKeysOfThread];
    uint64_t seen = 0;  // Four bits for each digit.
    INGOT_EACH (i, kKeysOfThread) {
      digits[i] = keys[own.at[i]] >> bit & 15;
      ranks[i] = seen >> 4 * digits[i] & 15;
      seen += uint64_t{1} << 4 * digits[i];
    }
    INGOT_EACH (digit, 8)
      counts[digit * Threads + threadIdx.x] = (seen >> 4 * digit & 15) | (seen >> (4 * digit + 32) & 15) << 16;
    __syncthreads();
    Pack<uint32_t, 8> run = load<8>(counts + threadIdx.x * 8);
    const auto lanes = scan_lanes<kWarpSize>(Sum<int>{static_cast<int>(sum_in_pairs(run.at))});
    const auto warps = scan_warps<Threads>(lanes.total);
    uint32_t before = lanes.before.value + warps.before.value + (static_cast<uint32_t>(warps.total.value) << 16);
    INGOT_EACH (i, 8) {
      const uint32_t count = run.at[i];
      run.at[i] = before;
      before += count;
    }
    *reinterpret_cast<Pack<uint32_t, 8>*>(counts + threadIdx.x * 8) = run;
    __syncthreads();
    INGOT_EACH (i, kKeysOfThread)
      order[(counts[digits[i] % 8 * Threads + threadIdx.x] >> digits[i] / 8 * 16 & 0xffff) + ranks[i]] = own.at[i];
    __syncthreads();
  }

  Key keys[kSize];
  // By digit and then by thread. The upper half of each word is for the digit that is 8 higher.
  alignas(16) uint32_t counts[8 * Threads];
  alignas(16) uint16_t order[kSize];
};

template <bool Descending, int Threads, class T>
INGOT_DEVICE void sort_in_block(const T* row, int width, i64* order) {
  __shared__ TileSort<SortKey<T>, Threads> tile;
  tile.sort(width, [&](int at) { return sort_key<Descending>(row[at]); }, 0, 8 * sizeof(T));
  for (int at = static_cast<int>(threadIdx.x); at < width; at += Threads) order[at] = tile.order[at];
}

// A long row takes three launches for each byte of its keys: this, a scan of its counts, and move_by_byte. The counts
// lie by the byte's value and then by tile, so those of one tile are `tiles` apart.
template <int Threads, class Read>
INGOT_DEVICE void count_bytes(int count, Read read, int bit, int* counts, int tiles) {
  __shared__ uint32_t seen[kByteValues];
  if (threadIdx.x < kByteValues) seen[threadIdx.x] = 0;
  __syncthreads();
  decltype(read(0)) keys[kKeysOfThread];
  INGOT_EACH (i, kKeysOfThread) keys[i] = read(min_of(i * Threads + static_cast<int>(threadIdx.x), count - 1));
  INGOT_EACH (i, kKeysOfThread) {
    if (i * Threads + static_cast<int>(threadIdx.x) < count) fetch_and_add(&seen[keys[i] >> bit & 255], 1);
  }
  __syncthreads();
  if (threadIdx.x < kByteValues) counts[threadIdx.x * tiles] = static_cast<int>(seen[threadIdx.x]);
}

// Calls move(place in the tile, place in the row, key) for each element.
template <int Threads, class Read, class Move>
INGOT_DEVICE void move_by_byte(int count, Read read, int bit, const int* ends, int tiles, Move move) {
  __shared__ TileSort<decltype(read(0)), Threads> tile;
  __shared__ int shifts[kByteValues];
  tile.sort(count, read, bit, bit + 8);
  const auto byte_at = [&](int at) { return static_cast<int>(tile.keys[tile.order[at]] >> bit & 255); };
  const auto for_each = [&](auto visit) {
    INGOT_EACH (i, kKeysOfThread) {
      if (const int at = i * Threads + static_cast<int>(threadIdx.x); at < count) visit(at);
    }
  };
  for_each([&](int at) {
    if (at + 1 == count || byte_at(at + 1) != byte_at(at)) shifts[byte_at(at)] = ends[byte_at(at) * tiles] - (at + 1);
  });
  __syncthreads();
  for_each([&](int at) { move(int{tile.order[at]}, shifts[byte_at(at)] + at, tile.keys[tile.order[at]]); });
}

}  // namespace ingot_device
