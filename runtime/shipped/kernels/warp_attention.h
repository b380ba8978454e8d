// Attention on warp-level matrix instructions, with an online softmax so that scores never leave registers.
//
// Config supplies:
//   Element           f16 or bf16
//   kHead             the head size, rounded up to 32 or a multiple of 64; the copies pad with zeros
//   kKeys             keys in one step
//   kWarps, kSlabs    each warp has kSlabs times 16 queries
//   kCausal, kMasked  whether later keys are hidden, and whether the bias function is used
//   kSpans            whether each query has a span of keys, outside which nothing is read
//   kEmptyRowsAreZero a query that sees no key gives zeros, not NaN
//   kSharedBytes      what the launch provides
#pragma once

#include "attention_reads.h"
#include "warp_softmax.h"

namespace ingot_device {

template <class Config>
class WarpAttention {
  using Element = typename Config::Element;
  static constexpr int kKeys = Config::kKeys;
  static constexpr int kSlabs = Config::kSlabs;
  static constexpr bool kCausal = Config::kCausal != 0;
  static constexpr bool kMasked = Config::kMasked != 0;
  static constexpr int kQueries = Config::kWarps * kSlabs * 16;
  static constexpr int kThreads = Config::kWarps * kWarpSize;
  static constexpr int kHeadTiles = Config::kHead / 16;
  static constexpr int kValues = WarpTile::kValues;
  static constexpr int kRows = WarpTile::kRowsEach;

  using QueryTile = SharedTile<kQueries, 2 * Config::kHead, kThreads>;
  using KeyTile = SharedTile<kKeys, 2 * Config::kHead, kThreads>;
  static_assert(QueryTile::kBytes + 2 * KeyTile::kBytes <= Config::kSharedBytes);

  using Softmax = WarpSoftmax<Element, Config::kHead, kKeys, kSlabs>;
  using Slab = typename Softmax::Slab;

 public:
  struct Sizes {
    int heads, heads_per_key, queries, keys, value_size;
  };

  INGOT_DEVICE WarpAttention(Sizes sizes, float scale) : sizes_(sizes), scale_(scale) {
    const unsigned tiles = (sizes.queries + kQueries - 1) / kQueries;
    batch_ = static_cast<int>(blockIdx.x / tiles / sizes.heads);
    head_ = static_cast<int>(blockIdx.x / tiles % sizes.heads);
    // The longest causal rows go first.
    block_query_ = static_cast<int>(tiles - 1 - blockIdx.x % tiles) * kQueries;
  }

  // q, k and v take (batch, head, token, chunk) and give Chunks, also past the operand's ends.
  // `out` is [batches, queries, heads, value size].
  template <class Q, class K, class V, class Reads>
  INGOT_DEVICE void run(Q q, K k, V v, Reads reads, Element* out) const {
    let_next_kernel_start();
    wait_for_earlier_kernels();
    SharedCopies copies;
    const auto fill = [&](auto tile, auto operand, int batch, int head, int first) {
      const auto filling =
          tile.fill(copies, [&](int row, int chunk) { return operand(batch, head, first + row, chunk); });
      copies.commit();
      return filling;
    };
    const auto wait_for_tile = [&] {
      copies.template wait<0>();
      __syncthreads();
    };
    const int key_head = head_ / sizes_.heads_per_key;
    fill(query_tile(), q, batch_, head_, block_query_).land();
    const int slot = reads.slot(batch_);
    KeySpan span{0, sizes_.keys, 0, 0, 0};
    if constexpr (Config::kSpans != 0)
      span = reads.template of_tile<kQueries>(batch_, head_, block_query_, sizes_.queries);
    const int start = min_of(span.first, span.end);
    fill(key_tile(), k, slot, key_head, start).land();

    Slab slabs[kSlabs] = {};
    Softmax::start(slabs);
    const int block_keys = min_of(span.end, keys_before(block_query_ + kQueries));
    const int warp_keys = first_query(0) < sizes_.queries ? keys_before(first_query(kSlabs)) : 0;
    // Values arrive while the scores are computed, and the next keys while the values are used.
#pragma unroll 1
    for (int first_key = start; first_key < block_keys; first_key += kKeys) {
      wait_for_tile();
      const auto values = fill(value_tile(), v, slot, key_head, first_key);
      if (first_key < warp_keys) Softmax::compute_scores(slabs, query_tile(), key_tile());
      values.land();
      wait_for_tile();
      const auto keys = fill(key_tile(), k, slot, key_head, first_key + kKeys);
      if (first_key < warp_keys) {
        INGOT_EACH (s, kSlabs) {
          mask(slabs[s], first_query(s), first_key, reads.bias);
          Softmax::template exponentiate<kMasked>(slabs[s], scale_);
        }
        Softmax::add_values(slabs, value_tile());
      }
      keys.land();
    }
    copies.template wait<0>();
    INGOT_EACH (s, kSlabs) write_rows(slabs[s], first_query(s), out);
  }

 private:
  static INGOT_DEVICE QueryTile query_tile() { return {block_memory()}; }
  static INGOT_DEVICE KeyTile key_tile() { return {block_memory() + QueryTile::kBytes}; }
  static INGOT_DEVICE KeyTile value_tile() { return {key_tile().start + KeyTile::kBytes}; }
  INGOT_DEVICE int first_query(int slab) const { return block_query_ + Softmax::slab_in_block(slab) * 16; }
  // How many keys are seen by the queries before this one.
  INGOT_DEVICE int keys_before(int query) const { return kCausal ? min_of(sizes_.keys, query) : sizes_.keys; }

  template <class Bias>
  INGOT_DEVICE void mask(Slab& slab, int top, int first_key, Bias bias) const {
    if constexpr (kMasked) {
      Softmax::for_each_score(slab, top, first_key, [&](float& score, int query, int key) {
        score = score * scale_ + bias(batch_, head_, min_of(query, sizes_.queries - 1), min_of(key, sizes_.keys - 1));
      });
    }
    if (first_key + kKeys <= keys_before(top + 1)) return;
    Softmax::for_each_score(slab, top, first_key, [&](float& score, int query, int key) {
      score = key < keys_before(query + 1) ? score : -INFINITY;
    });
  }

  INGOT_DEVICE void write_rows(const Slab& slab, int top, Element* out) const {
    float scale[kRows];
    INGOT_EACH (own, kRows) {
      const float sum = Softmax::row_sum(slab, own);
      scale[own] = (Config::kEmptyRowsAreZero != 0 || sizes_.keys == 0) && sum == 0 ? 0 : quick_reciprocal(sum);
    }
    INGOT_EACH (j, kHeadTiles) {
      INGOT_EACH (run, kValues / WarpTile::kRun) {
        const int value = run * WarpTile::kRun;
        const int own = WarpTile::own_row(value);
        const int query = top + WarpTile::row(own);
        const int column = j * 16 + WarpTile::column(value);
        if (query >= sizes_.queries || column >= sizes_.value_size) continue;
        const i64 token = i64{batch_} * sizes_.queries + query;
        store_run(out + (token * sizes_.heads + head_) * sizes_.value_size + column, slab.output[j], value, scale[own]);
      }
    }
  }

  Sizes sizes_;
  float scale_;
  int batch_, head_, block_query_;
};

}  // namespace ingot_device
