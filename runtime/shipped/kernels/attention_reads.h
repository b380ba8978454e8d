#pragma once

// What attention reads beside its queries, keys and values.

#include "reduce.h"

namespace ingot_device {

// The keys that some queries see. Unless it is `biased`, the mask leaves the others' scores alone, and hides the rest.
struct KeySpan {
  int first, end;                // Seen by any of the queries.
  int common_first, common_end;  // Seen by all of them.
  int biased;

  INGOT_DEVICE void merge(const KeySpan& other) {
    *this = {min_of(first, other.first), max_of(end, other.end), max_of(common_first, other.common_first),
             min_of(common_end, other.common_end), biased | other.biased};
  }
};

template <class Bias, class First, class End, class Slot>
struct AttentionReads {
  Bias bias;    // (batch, head, query, key) gives what is added to the scaled score.
  First first;  // (batch, head, query) gives the first key that it sees, or ~ of that if it needs the bias.
  End end;
  Slot slot;  // (batch) gives the batch of keys and values that it reads.

  static constexpr bool kIsPaged = false;
  static constexpr int kKeyAlignment = 8;

  static INGOT_DEVICE float capped(float score) { return score; }

  INGOT_DEVICE KeySpan of_query(int batch, int head, int query) const {
    const int coded = first(batch, head, query);
    const int from = coded < 0 ? ~coded : coded;
    const int to = end(batch, head, query);
    return {from < to ? from : INT32_MAX, from < to ? to : 0, from, to, coded < 0};
  }

  // A whole warp calls it.
  template <int Queries>
  INGOT_DEVICE KeySpan of_tile(int batch, int head, int first_query, int queries) const {
    const int own = first_query + static_cast<int>(threadIdx.x % kWarpSize);
    KeySpan span = of_query(batch, head, min_of(own, queries - 1));
    INGOT_EACH (i, Queries / kWarpSize - 1)
      span.merge(of_query(batch, head, min_of(own + (i + 1) * kWarpSize, queries - 1)));
    return reduce_lanes<kWarpSize>(span);
  }
};

template <class... Functions>
INGOT_DEVICE AttentionReads<Functions...> attention_reads(Functions... functions) {
  return {functions...};
}

}  // namespace ingot_device
