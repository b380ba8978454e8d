// Paged attention on warp-level matrix instructions. A group's heads are rows of one tile, so its keys are read once.
//
// Config supplies, beside what paged_layer.h asks:
//   kHead            the larger head size, rounded up to 32 or a multiple of 64; the copies pad with zeros
//   kTokens          the most of one item
//   kWarps, kSlabs   each warp has kSlabs times 16 rows
//   kKeys, kStages   keys in one step, which are whole pages, and steps in the ring
//   kSharedBytes     what the launch provides
#pragma once

#include "packed_rows.h"
#include "paged_layer.h"
#include "warp_softmax.h"

namespace ingot_device {

template <class Config, class Sink>
class PagedWarpAttention {
  using Element = typename Config::Element;
  using Layer = PagedLayer<Config, Sink>;
  static constexpr int kKeys = Config::kKeys;
  static constexpr int kSlabs = Config::kSlabs;
  static constexpr int kStages = Config::kStages;
  static constexpr int kRows = Config::kWarps * kSlabs * 16;
  static constexpr int kThreads = Config::kWarps * kWarpSize;
  static constexpr bool kCapped = Config::kCapped != 0;

  using QueryTile = SharedTile<kRows, 2 * Config::kHead, kThreads>;
  using KeyTile = SharedTile<kKeys, 2 * Config::kHead, kThreads>;
  using Softmax = WarpSoftmax<Element, Config::kHead, kKeys, kSlabs>;
  using Slab = typename Softmax::Slab;
  static_assert(QueryTile::kBytes + 2 * kStages * KeyTile::kBytes <= Config::kSharedBytes);

 public:
  explicit INGOT_DEVICE PagedWarpAttention(const Layer& layer) : layer_(layer) {}

  // `q` takes (batch, head, token, chunk) and gives Chunks.
  template <class Q>
  INGOT_DEVICE void run(step::List list, Q q, Element* out, float* partials) const {
    let_next_kernel_start();
    bool is_first = true;
    layer_.template for_each_unit<Config::kTokens, kRows>(list, [&](const PagedUnit& unit) {
      // Its first pages are looked up while the kernel before still runs.
      const Pages pages = pages_from(unit, unit.first_key);
      if (is_first) prefetch_start(unit);
      is_first = false;
      wait_for_earlier_kernels();
      attend(unit, pages, q, out, partials);
    });
    // The launch must not end before the one before it, but idle blocks should make way for the next.
    if (blockIdx.x == 0) wait_for_earlier_kernels();
  }

 private:
  struct Pages {
    int at[kKeys / step::kPageTokens];
  };

  template <class Each>
  struct Filling {
    Each keys, values;
    INGOT_DEVICE void land() const {
      keys.land();
      values.land();
    }
  };

  static INGOT_DEVICE QueryTile query_tile() { return {block_memory()}; }
  static INGOT_DEVICE KeyTile key_tile(int stage) {
    return {block_memory() + QueryTile::kBytes + 2 * stage * KeyTile::kBytes};
  }
  static INGOT_DEVICE KeyTile value_tile(int stage) { return {key_tile(stage).start + KeyTile::kBytes}; }

  static INGOT_DEVICE Pages pages_from(const PagedUnit& unit, int first) {
    Pages pages;
    INGOT_EACH (i, kKeys / step::kPageTokens)
      pages.at[i] = unit.pages.page_of(max_of(min_of(first + i * step::kPageTokens, unit.end_key - 1), 0));
    return pages;
  }

  // A lone sequence's parts are this short, and would otherwise queue behind the next product's weights.
  INGOT_DEVICE void prefetch_start(const PagedUnit& unit) const {
    constexpr int kLine = 128 / sizeof(Cached<Config>);
    const int end = min_of(unit.first_key + kStages * kKeys, unit.end_key);
    for (int key = unit.first_key + static_cast<int>(threadIdx.x); key < end; key += kThreads) {
      for (int i = 0; i < Config::kKeySize; i += kLine) prefetch(layer_.key_at(unit, key) + i);
      for (int i = 0; i < Config::kValueSize; i += kLine) prefetch(layer_.value_at(unit, key) + i);
    }
  }

  template <int Size>
  static INGOT_DEVICE auto fill(SharedCopies& copies, KeyTile tile, const Cached<Config>* cache, const PagedUnit& unit,
                                const Pages& pages, int first) {
    return tile.fill(copies, [&](int row, int chunk) {
      // An index that differs between threads would put the pages in local memory.
      int page = pages.at[0];
      INGOT_EACH (i, kKeys / step::kPageTokens) page = row / step::kPageTokens == i ? pages.at[i] : page;
      const auto* from = page_start<Config, Size>(cache, page, unit.key_head) + row % step::kPageTokens * Size +
                         min_of(chunk * 8, Size - 8);
      const bool present = first + row < unit.end_key && chunk * 8 < Size;
      if constexpr (Config::kCachedBytes == 1) {
        return PackedChunk<Element, Code::kE4M3>{present ? *reinterpret_cast<const Words<8>*>(from) : Words<8>{}};
      } else {
        return Chunk{from, present};
      }
    });
  }

  template <class Q>
  INGOT_DEVICE void attend(const PagedUnit& unit, Pages pages, Q q, Element* out, float* partials) const {
    SharedCopies copies;
    const auto fill_stage = [&](int stage, int first) {
      auto keys = fill<Config::kKeySize>(copies, key_tile(stage), layer_.keys, unit, pages, first);
      const Filling<decltype(keys)> filling{
          keys, fill<Config::kValueSize>(copies, value_tile(stage), layer_.values, unit, pages, first)};
      copies.commit();
      pages = pages_from(unit, first + kKeys);
      return filling;
    };
    query_tile()
        .fill(copies,
              [&](int own, int chunk) {
                const int row = min_of(unit.first_row + own, unit.end_row - 1);
                const Chunk from = q(0, Layer::head_of(unit, row), Layer::token_of(unit, row), chunk);
                return Chunk{from.address, from.present && unit.first_row + own < unit.end_row};
              })
        .land();
    INGOT_EACH (stage, kStages - 1) fill_stage(stage, unit.first_key + stage * kKeys).land();

    Slab slabs[kSlabs] = {};
    Softmax::start(slabs);
    const int top = unit.first_row + Softmax::slab_in_block(0) * 16;
    const int warp_end = top < unit.end_row ? Layer::position_of(unit, top + kSlabs * 16 - 1) + 1 : 0;
#pragma unroll 1
    for (int first = unit.first_key, stage = 0; first < unit.end_key; first += kKeys) {
      copies.template wait<kStages - 2>();
      __syncthreads();
      const auto next = fill_stage(stage == 0 ? kStages - 1 : stage - 1, first + (kStages - 1) * kKeys);
      if (first < warp_end) {
        Softmax::compute_scores(slabs, query_tile(), key_tile(stage));
        INGOT_EACH (s, kSlabs) {
          mask(slabs[s], unit, top + s * 16, first);
          Softmax::template exponentiate<kCapped>(slabs[s], layer_.scale);
        }
        Softmax::add_values(slabs, value_tile(stage));
      }
      next.land();
      stage = stage + 1 == kStages ? 0 : stage + 1;
    }
    INGOT_EACH (s, kSlabs) write_rows(slabs[s], unit, top + s * 16, out, partials);
    copies.template wait<0>();
    __syncthreads();
  }

  INGOT_DEVICE void mask(Slab& slab, const PagedUnit& unit, int top, int first) const {
    if constexpr (kCapped)
      Softmax::for_each_score(slab, 0, 0, [&](float& score, int, int) { score = layer_.capped(score * layer_.scale); });
    if (Layer::sees(unit, top, first + kKeys - 1) && Layer::sees(unit, top + 15, first)) return;
    Softmax::for_each_score(slab, top, first, [&](float& score, int row, int key) {
      score = Layer::sees(unit, row, key) ? score : -INFINITY;
    });
  }

  INGOT_DEVICE void write_rows(const Slab& slab, const PagedUnit& unit, int top, Element* out, float* partials) const {
    const float factor = kCapped ? quick::kLog2E : layer_.scale * quick::kLog2E;
    INGOT_EACH (own, WarpTile::kRowsEach) {
      const float sum = Softmax::row_sum(slab, own);
      const int row = top + WarpTile::row(own);
      const auto write = [&](auto* to, float scale) {
        INGOT_EACH (j, Config::kHead / 16) {
          INGOT_EACH (run, WarpTile::kValues / WarpTile::kRun) {
            const int value = run * WarpTile::kRun;
            const int column = j * 16 + WarpTile::column(value);
            if (WarpTile::own_row(value) == own && column < Config::kValueSize)
              store_run(to + column, slab.output[j], value, scale);
          }
        }
      };
      if (row < unit.end_row)
        layer_.finish_row(unit, row, WarpTile::column(0) == 0, slab.peak[own] * factor, sum, out, partials, write);
    }
  }

  Layer layer_;
};

template <class Config, class Sink, class Q>
INGOT_DEVICE void attend_with_warps(const PagedLayer<Config, Sink>& layer, step::List list, Q q,
                                    typename Config::Element* out, float* partials) {
  PagedWarpAttention<Config, Sink>(layer).run(list, q, out, partials);
}

}  // namespace ingot_device
