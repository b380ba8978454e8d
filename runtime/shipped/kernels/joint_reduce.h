// Reducers that give several results from one pass over a row and one exchange between its threads.
#pragma once

#include "reduce.h"

namespace ingot_device {

template <class First, class Second>
struct Pair {
  First first;
  Second second;
};

template <class First, class Second>
INGOT_DEVICE Pair<First, Second> pair_of(const First& first, const Second& second) {
  return {first, second};
}

// The largest element, and the sum of exp(element - shift) for a shift that is chosen afterwards.
template <bool Quick>
struct ExpSum {
  float peak;  // Of the elements that are not NaN.
  float sum;   // Shifted by finite(peak), so that only a NaN element makes it NaN.

  static INGOT_DEVICE ExpSum empty() { return {-INFINITY, 0}; }
  static INGOT_DEVICE float finite(float a) { return fminf(fmaxf(a, -0x1.fffffep127F), 0x1.fffffep127F); }
  static INGOT_DEVICE float exp(float a) { return Quick ? quick::exp(a) : op::exp(a); }

  template <int N>
  INGOT_DEVICE void add(const float (&elements)[N]) {
    float top = peak;
    INGOT_EACH (i, N) top = fmaxf(top, elements[i]);
    float added = exp(elements[0] - finite(top));
    INGOT_EACH (i, N - 1) added += exp(elements[i + 1] - finite(top));
    *this = {top, about(finite(top)) + added};
  }

  INGOT_DEVICE float result() const { return sum != sum ? sum : peak; }
  INGOT_DEVICE float about(float shift) const { return sum * exp(finite(peak) - shift); }
};

// The sum, and the sum of (element - shift)^2 for a shift that is chosen afterwards.
struct Spread {
  float count;
  float sum;
  float squares;  // About the mean, so that nothing cancels.

  static INGOT_DEVICE Spread empty() { return {0, 0, 0}; }
  INGOT_DEVICE float mean() const { return sum * quick_reciprocal(fmaxf(count, 1)); }

  template <int N>
  INGOT_DEVICE void add(const float (&elements)[N]) {
    float added = elements[0];
    INGOT_EACH (i, N - 1) added += elements[i + 1];
    const float centre = added * (1.0F / N);
    const float step = centre - mean();
    float growth = step * count * (step * (N * quick_reciprocal(count + N)));
    INGOT_EACH (i, N) growth += (elements[i] - centre) * (elements[i] - centre);
    *this = {count + N, sum + added, squares + growth};
  }

  INGOT_DEVICE float result() const { return sum; }
  INGOT_DEVICE float about(float shift) const { return squares + (mean() - shift) * count * (mean() - shift); }
};

// Lanes first agree on a shift and then add, which rescales once and leaves the same bits in every lane.
template <int Lanes, bool Quick>
INGOT_DEVICE ExpSum<Quick> reduce_lanes(ExpSum<Quick> own) {
  struct Peak {
    float value;
    INGOT_DEVICE void merge(const Peak& other) { value = fmaxf(value, other.value); }
  };
  const float peak = reduce_lanes<Lanes>(Peak{own.peak}).value;
  return {peak, reduce_lanes<Lanes>(Sum<float>{own.about(own.finite(peak))}).value};
}

template <int Lanes>
INGOT_DEVICE Spread reduce_lanes(Spread own) {
  struct Tally {
    float count, sum;
    INGOT_DEVICE void merge(const Tally& other) { *this = {count + other.count, sum + other.sum}; }
  };
  const Tally tally = reduce_lanes<Lanes>(Tally{own.count, own.sum});
  Spread all{tally.count, tally.sum, 0};
  all.squares = reduce_lanes<Lanes>(Sum<float>{own.about(all.mean())}).value;
  return all;
}

template <int Lanes, class First, class Second>
INGOT_DEVICE Pair<First, Second> reduce_lanes(Pair<First, Second> own) {
  return {reduce_lanes<Lanes>(own.first), reduce_lanes<Lanes>(own.second)};
}

}  // namespace ingot_device
