// The steps of an online softmax on warp-level matrix instructions, for any attention that has its tiles in shared
// memory.
#pragma once

#include "warp_tiles.h"

namespace ingot_device {

// Each warp has kSlabs times 16 queries, and takes kKeys keys in a step.
template <class Element, int kHead, int kKeys, int kSlabs>
class WarpSoftmax {
  static constexpr int kHeadTiles = kHead / 16;
  static constexpr int kKeyTiles = kKeys / 16;
  static constexpr int kValues = WarpTile::kValues;
  static constexpr int kRows = WarpTile::kRowsEach;

 public:
  // 16 queries. For each of a lane's rows it has the largest score so far, and its share of the sum of exponentials.
  struct Slab {
    float scores[kKeyTiles][kValues];
    float output[kHeadTiles][kValues];
    float peak[kRows];
    float sum[kRows];
  };
  using Slabs = Slab[kSlabs];

  static INGOT_DEVICE int slab_in_block(int slab) { return static_cast<int>(threadIdx.x / kWarpSize) * kSlabs + slab; }

  // For slabs of zeros.
  static INGOT_DEVICE void start(Slabs& slabs) {
    INGOT_EACH (s, kSlabs)
      INGOT_EACH (own, kRows) slabs[s].peak[own] = -INFINITY;
  }

  template <class QueryTile, class KeyTile>
  static INGOT_DEVICE void compute_scores(Slabs& slabs, QueryTile query_tile, KeyTile key_tile) {
    INGOT_EACH (s, kSlabs)
      INGOT_EACH (j, kKeyTiles)
        INGOT_EACH (i, kValues) slabs[s].scores[j][i] = 0;
    INGOT_EACH (depth, kHeadTiles) {
      WarpTile::Fragment queries[kSlabs];
      INGOT_EACH (s, kSlabs) queries[s] = WarpTile::load_left<Element>(query_tile.place(slab_in_block(s), depth));
      INGOT_EACH (j, kKeyTiles) {
        const auto keys = WarpTile::load_right<Element>(key_tile.place(j, depth));
        INGOT_EACH (s, kSlabs) WarpTile::multiply<Element>(slabs[s].scores[j], queries[s], keys);
      }
    }
  }

  // Calls change(score, query, key), counting from `top` and `first_key`.
  template <class Change>
  static INGOT_DEVICE void for_each_score(Slab& slab, int top, int first_key, Change change) {
    INGOT_EACH (j, kKeyTiles) {
      INGOT_EACH (i, kValues)
        change(slab.scores[j][i], top + WarpTile::row(WarpTile::own_row(i)), first_key + j * 16 + WarpTile::column(i));
    }
  }

  // Turns scores into exponentials, and shrinks what came before to match.
  template <bool kIsScaled>
  static INGOT_DEVICE void exponentiate(Slab& slab, float scale) {
    const float factor = kIsScaled ? quick::kLog2E : scale * quick::kLog2E;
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
        score = quick_exp2(kIsScaled ? (score - base[own]) * factor : fmaf(score, factor, -base[own] * factor));
        slab.sum[own] += score;
      }
      INGOT_EACH (j, kHeadTiles) slab.output[j][i] *= shrink[own];
    }
  }

  template <class ValueTile>
  static INGOT_DEVICE void add_values(Slabs& slabs, ValueTile value_tile) {
    INGOT_EACH (depth, kKeyTiles) {
      WarpTile::Fragment weights[kSlabs];
      INGOT_EACH (s, kSlabs) {
        const float* scores = slabs[s].scores[depth];
        INGOT_EACH (i, kValues / 2) weights[s].words[i] = round_pair<Element>(scores[2 * i], scores[2 * i + 1]);
      }
      INGOT_EACH (j, kHeadTiles) {
        const auto values = WarpTile::load_right_transposed<Element>(value_tile.place(depth, j));
        INGOT_EACH (s, kSlabs) WarpTile::multiply<Element>(slabs[s].output[j], weights[s], values);
      }
    }
  }

  static INGOT_DEVICE float row_sum(const Slab& slab, int own) {
    return along_row(slab.sum[own], [](float a, float b) { return a + b; });
  }

 private:
  template <class Combine>
  static INGOT_DEVICE float along_row(float value, Combine combine) {
    constexpr int kNear = WarpTile::kRowPartners[0];
    constexpr int kFar = WarpTile::kRowPartners[1];
    value = combine(value, bit_cast<float>(shuffle_xor(bit_cast<uint32_t>(value), kNear)));
    return combine(value, bit_cast<float>(shuffle_xor(bit_cast<uint32_t>(value), kFar)));
  }
};

}  // namespace ingot_device
