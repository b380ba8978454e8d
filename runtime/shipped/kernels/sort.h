// A stable merge sort of positions by their keys. One kernel orders short runs, and each launch of another doubles
// them.
#pragma once

#include "tile.h"

namespace ingot_device {

// NaN is the largest value.
template <bool Descending, class T>
INGOT_DEVICE bool sorts_before(T first, T second) {
  const auto a = widen(Descending ? second : first);
  const auto b = widen(Descending ? first : second);
  return a < b || (b != b && a == a);
}

// Merges go back and forth between two buffers. This says which holds runs of a length, if the last is to be the
// result.
template <class Index>
INGOT_DEVICE bool runs_are_in_result(Index width, i64 run) {
  bool in_result = true;
  for (; run < width; run *= 2) in_result = !in_result;
  return in_result;
}

// Writes `position` where its element belongs within its run, by counting the elements that sort before it.
template <bool Descending, int Run, class Index, class T>
INGOT_DEVICE void place_in_run(const T* row, Index width, Index position, i64* order) {
  const Index begin = position / Run * Run;
  const T own = row[position];
  Index rank = begin;
  for (Index i = begin; i < min_of(width, begin + Run); ++i) {
    rank += i < position ? !sorts_before<Descending>(own, row[i]) : sorts_before<Descending>(row[i], own);
  }
  order[rank] = position;
}

// Writes up to Count results of merging two neighbouring runs, starting at `first`.
template <bool Descending, int Count, class T>
INGOT_DEVICE void merge_runs(const T* row, i64 width, i64 run, i64 first, const i64* from, i64* to) {
  const i64 begin = first / (2 * run) * (2 * run);
  const i64 middle = min_of(width, begin + run);
  const i64 end = min_of(width, middle + run);
  const auto right_goes_first = [&](i64 left, i64 right) {
    return sorts_before<Descending>(row[from[right]], row[from[left]]);
  };
  // A binary search finds how far each run has been used when the merge reaches `first`.
  i64 left = max_of(begin, first - (end - middle));
  for (i64 most = min_of(first, middle); left < most;) {
    const i64 probe = (left + most) / 2;
    if (right_goes_first(probe, middle + first - probe - 1)) {
      most = probe;
    } else {
      left = probe + 1;
    }
  }
  i64 right = middle + first - left;
  for (i64 at = first; at < min_of(end, first + Count); ++at) {
    to[at] = from[left == middle || (right < end && right_goes_first(left, right)) ? right++ : left++];
  }
}

}  // namespace ingot_device
