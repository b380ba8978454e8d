#pragma once

// Combining values into memory that other threads combine into as well.

#include "reduce.h"

namespace ingot_device {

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
  for (Word seen = *static_cast<volatile Word*>(word);;) {
    const Word own_bits = seen >> (8 * skew);
    T own;
    memcpy(&own, &own_bits, sizeof own);
    Reducer running{widen(own)};
    running.add(value);
    own = convert<T>(running.result());
    Word new_bits = 0;
    memcpy(&new_bits, &own, sizeof own);
    const Word wanted = (seen & ~mask) | new_bits << (8 * skew);
    if (wanted == seen) return;
    const Word found = compare_and_swap(word, seen, wanted);
    if (found == seen) return;
    seen = found;
  }
}

// As combine_atomically for a sum, on neighbouring elements that are aligned as a pack.
template <class T, class Value, int N>
INGOT_DEVICE void add_pack_atomically(T* first, const Value (&values)[N]) {
  if constexpr (kAddsAtomically<T, N>) {
    add_atomically(first, values);
  } else if constexpr (N == 1) {
    combine_atomically<Sum<Value>>(first, values[0]);
  } else {
    INGOT_EACH (half, 2) {
      Value some[N / 2];
      INGOT_EACH (i, N / 2) some[i] = values[half * (N / 2) + i];
      add_pack_atomically(first + half * (N / 2), some);
    }
  }
}

}  // namespace ingot_device
