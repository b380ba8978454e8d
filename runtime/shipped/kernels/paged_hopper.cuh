// What hopper_attention.cuh reads of a paged layer, for long runs of queries.
#pragma once

#include "hopper_attention.cuh"
#include "paged_layer.h"

namespace ingot_device {

// The layer's tiles as the batches of an attention with spans; see AttentionReads.
template <class Layer>
struct PagedReads : Layer {
  static constexpr bool kIsPaged = true;
  static constexpr int kKeyAlignment = step::kPageTokens;

  INGOT_DEVICE int batches() const { return this->tables.header().tiles.count; }
  INGOT_DEVICE const step::Queries& tile(int batch) const {
    return this->tables.template at<step::Queries>(this->tables.header().tiles.start)[batch];
  }
  INGOT_DEVICE int first_token(int batch) const { return tile(batch).first_token; }
  INGOT_DEVICE int tokens(int batch) const { return tile(batch).tokens; }
  INGOT_DEVICE PageList pages_of(int batch) const { return {this->tables.words + tile(batch).pages}; }
  static INGOT_DEVICE int slot(int /*batch*/) { return 0; }
  static INGOT_DEVICE float bias(int /*batch*/, int /*head*/, int /*query*/, int /*key*/) { return 0; }

  INGOT_DEVICE KeySpan of_query(int batch, int /*head*/, int query) const {
    const int position = tile(batch).position + min_of(query, tokens(batch) - 1);
    const int first = Layer::first_key_of(position);
    return {first, position + 1, first, position + 1, this->cap != 0};
  }
  template <int Queries>
  INGOT_DEVICE KeySpan of_tile(int batch, int head, int first_query, int /*queries*/) const {
    KeySpan span = of_query(batch, head, first_query);
    span.merge(of_query(batch, head, first_query + Queries - 1));
    return span;
  }
};

template <class Layer>
INGOT_DEVICE PagedReads<Layer> paged_reads(Layer layer) {
  return {layer};
}

}  // namespace ingot_device
