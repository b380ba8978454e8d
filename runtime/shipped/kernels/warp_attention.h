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
#include "warp_tiles.h"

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
  static constexpr int kKeyTiles = kKeys / 16;
  static constexpr int kValues = WarpTile::kValues;
  static constexpr int kRows = WarpTile::kRowsEach;

  using QueryTile = SharedTile<kQueries, 2 * Config::kHead, kThreads>;
  using KeyTile = SharedTile<kKeys, 2 * Config::kHead, kThreads>;
  static_assert(QueryTile::kBytes + 2 * KeyTile::kBytes <= Config::kSharedBytes);

  // 16 queries. For each of a lane's rows it has the largest score so far, and its share of the sum of exponentials.
  struct Slab {
    float scores[kKeyTiles][kValues];
    float output[kHeadTiles][kValues];
    float peak[kRows];
    float sum[kRows];
  };
  using Slabs = Slab[kSlabs];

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

    Slabs slabs = {};
    INGOT_EACH (s, kSlabs)
      INGOT_EACH (own, kRows) slabs[s].peak[own] = -INFINITY;
    const int block_keys = min_of(span.end, keys_before(block_query_ + kQueries));
    const int warp_keys = first_query(0) < sizes_.queries ? keys_before(first_query(kSlabs)) : 0;
    // Values arrive while the scores are computed, and the next keys while the values are used.
#pragma unroll 1
    for (int first_key = start; first_key < block_keys; first_key += kKeys) {
      wait_for_tile();
      const auto values = fill(value_tile(), v, slot, key_head, first_key);
      if (first_key < warp_keys) compute_scores(slabs);
      values.land();
      wait_for_tile();
      const auto keys = fill(key_tile(), k, slot, key_head, first_key + kKeys);
      if (first_key < warp_keys) {
        INGOT_EACH (s, kSlabs) {
          mask(slabs[s], first_query(s), first_key, reads.bias);
          exponentiate(slabs[s]);
        }
        add_values(slabs);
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
  static INGOT_DEVICE int slab_in_block(int slab) { return static_cast<int>(threadIdx.x / kWarpSize) * kSlabs + slab; }
  INGOT_DEVICE int first_query(int slab) const { return block_query_ + slab_in_block(slab) * 16; }
  // How many keys are seen by the queries before this one.
  INGOT_DEVICE int keys_before(int query) const { return kCausal ? min_of(sizes_.keys, query) : sizes_.keys; }

  template <class Combine>
  static INGOT_DEVICE float along_row(float value, Combine combine) {
    constexpr int kNear = WarpTile::kRowPartners[0];
    constexpr int kFar = WarpTile::kRowPartners[1];
    value = combine(value, bit_cast<float>(shuffle_xor(bit_cast<uint32_t>(value), kNear)));
    return combine(value, bit_cast<float>(shuffle_xor(bit_cast<uint32_t>(value), kFar)));
  }

  static INGOT_DEVICE void compute_scores(Slabs& slabs) {
    INGOT_EACH (s, kSlabs)
      INGOT_EACH (j, kKeyTiles)
        INGOT_EACH (i, kValues) slabs[s].scores[j][i] = 0;
    INGOT_EACH (depth, kHeadTiles) {
      WarpTile::Fragment queries[kSlabs];
      INGOT_EACH (s, kSlabs) queries[s] = WarpTile::load_left<Element>(query_tile().place(slab_in_block(s), depth));
      INGOT_EACH (j, kKeyTiles) {
        const auto keys = WarpTile::load_right<Element>(key_tile().place(j, depth));
        INGOT_EACH (s, kSlabs) WarpTile::multiply<Element>(slabs[s].scores[j], queries[s], keys);
      }
    }
  }

  template <class Bias>
  INGOT_DEVICE void mask(Slab& slab, int top, int first_key, Bias bias) const {
    const auto for_each_score = [&](auto change) {
      INGOT_EACH (j, kKeyTiles) {
        INGOT_EACH (i, kValues)
          change(slab.scores[j][i], top + WarpTile::row(WarpTile::own_row(i)),
                 first_key + j * 16 + WarpTile::column(i));
      }
    };
    if constexpr (kMasked) {
      for_each_score([&](float& score, int query, int key) {
        score = score * scale_ + bias(batch_, head_, min_of(query, sizes_.queries - 1), min_of(key, sizes_.keys - 1));
      });
    }
    if (first_key + kKeys <= keys_before(top + 1)) return;
    for_each_score([&](float& score, int query, int key) { score = key < keys_before(query + 1) ? score : -INFINITY; });
  }

  // Turns scores into exponentials, and shrinks what came before to match.
  INGOT_DEVICE void exponentiate(Slab& slab) const {
    const float factor = kMasked ? quick::kLog2E : scale_ * quick::kLog2E;
    float peak[kRows];
    float base[kRows];
    float shrink[kRows];
    INGOT_EACH (own, kRows) peak[own] = slab.peak[own];
    INGOT_EACH (j, kKeyTiles) {
      INGOT_EACH (i, kValues) peak[WarpTile::own_row(i)] = fmaxf(peak[WarpTile::own_row(i)], slab.scores[j][i]);
    }
    INGOT_EACH (own, kRows) {
      peak[own] = along_row(peak[own], [](float a, float b) { return fmaxf(a, b); });
      base[own] = peak[own] == -INFINITY ? 0 : peak[own];
      shrink[own] = quick_exp2((slab.peak[own] - base[own]) * factor);
      slab.peak[own] = peak[own];
      slab.sum[own] *= shrink[own];
    }
    INGOT_EACH (i, kValues) {
      const int own = WarpTile::own_row(i);
      INGOT_EACH (j, kKeyTiles) {
        float& score = slab.scores[j][i];
        // A mask's lowest float would overflow if it were scaled before the subtraction.
        score = quick_exp2(kMasked ? (score - base[own]) * factor : fmaf(score, factor, -base[own] * factor));
        slab.sum[own] += score;
      }
      INGOT_EACH (j, kHeadTiles) slab.output[j][i] *= shrink[own];
    }
  }

  static INGOT_DEVICE void add_values(Slabs& slabs) {
    INGOT_EACH (depth, kKeyTiles) {
      WarpTile::Fragment weights[kSlabs];
      INGOT_EACH (s, kSlabs) {
        const float* scores = slabs[s].scores[depth];
        INGOT_EACH (i, kValues / 2) weights[s].words[i] = round_pair<Element>(scores[2 * i], scores[2 * i + 1]);
      }
      INGOT_EACH (j, kHeadTiles) {
        const auto values = WarpTile::load_right_transposed<Element>(value_tile().place(depth, j));
        INGOT_EACH (s, kSlabs) WarpTile::multiply<Element>(slabs[s].output[j], weights[s], values);
      }
    }
  }

  INGOT_DEVICE void write_rows(const Slab& slab, int top, Element* out) const {
    float scale[kRows];
    INGOT_EACH (own, kRows) {
      const float sum = along_row(slab.sum[own], [](float a, float b) { return a + b; });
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
