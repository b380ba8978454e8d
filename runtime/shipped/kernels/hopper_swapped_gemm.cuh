// A matrix product with the weights as wgmma's left operand, which alone can come from registers. So packed weights
// are widened on their way in, and a tile can have as few as 16 rows, as an expert's often does.
//
// Config supplies, beside what hopper_weights.cuh asks:
//   Element           of the rows: f16, bf16, or the weights' own f8e4m3 or i8, which are then multiplied as they are
//   kBits, kRowBytes  of a weight, and of one output's weights in a step
//   kRows             of a tile, which has 128 outputs
//   kStages           steps in the ring
//   kSplit            blocks of a cluster that share one tile's depth; the grid then covers every tile
//   kExperts          groups of rows, or 0 for one weight that no earlier kernel writes
//   kMovesRegisters   the loading warp has a whole warpgroup, which gives its registers to the others
//   kSharedBytes      what the launch provides
#pragma once

#include "hopper_operands.cuh"
#include "hopper_weights.cuh"
#include "row_groups.h"
#include "scaled_epilogue.h"
#include "tile_order.h"
#include "wgmma.cuh"

namespace ingot_device {

struct SwappedSizes {
  int rows, outputs, steps;
  const i32* ends;
};

template <class Config>
class HopperSwappedGemm : Config {
  using Element = typename Config::Element;
  using Config::kExperts;
  using Config::kRows;
  using Config::kSplit;
  using Config::kStages;

  static constexpr int kWarps = 8;
  static constexpr int kOutputs = 16 * kWarps;
  using Weights = WeightStep<Config, kOutputs>;
  // The rows' share of a step is panels of 128 bytes.
  static constexpr int kPanels = Weights::kDepth * sizeof(Element) / 128;
  static constexpr int kPanelBytes = kRows * 128;
  static constexpr int kRowsBytes = kPanels * kPanelBytes;
  static constexpr int kStageBytes =
      (kRowsBytes + Weights::kBytes + kTileAlignment - 1) / kTileAlignment * kTileAlignment;
  // Warp w of block w % kSplit finishes its outputs. It gets the others' sums in the slots beside its own.
  static constexpr int kSlotBytes = kSplit > 1 ? kRows * 64 : 1024;
  static constexpr int kBarriers = 2 * kStages + kWarps;
  static_assert(kStages * kStageBytes + kWarps * kSlotBytes + 8 * kBarriers + kTileAlignment <= Config::kSharedBytes);

  using Sums = float[kRows / 2];
  struct Tile : GroupTile {
    int output;
  };

 public:
  INGOT_DEVICE explicit HopperSwappedGemm(SwappedSizes sizes)
      : sizes_(sizes),
        rank_(static_cast<int>(blockIdx.x % kSplit)),
        first_step_(sizes.steps * rank_ / kSplit),
        steps_(sizes.steps * (rank_ + 1) / kSplit - first_step_),
        stages_(aligned_dynamic_shared()) {}

  // epilogue(0, m, n) loads what it needs, and returns a function that takes the 8 sums from column n on.
  template <class Epilogue>
  INGOT_DEVICE void run(MatrixTiles a, WeightMaps b, Epilogue epilogue) const {
    const int warp = warp_index();
    if (warp == kWarps) prefetch_maps(b.weights, b.scales, b.zeros, a.map);
    open_barriers<kSplit>(warp, [&] {
      filled(0).template initialize<kStages>(1);
      emptied(0).template initialize<kStages>(kWarps);
      gathered(0).template initialize<kWarps>(1);
    });
    if (warp >= kWarps) {
      if constexpr (Config::kMovesRegisters) give_up_registers<40>();
      if (warp == kWarps) produce(a, b);
    } else {
      if constexpr (Config::kMovesRegisters) take_registers<232>();
      if constexpr (kSplit > 1) cluster_wait();
      consume(warp, epilogue);
    }
  }

 private:
  INGOT_DEVICE uint32_t stage(int slot) const { return stages_ + slot * kStageBytes; }
  INGOT_DEVICE uint32_t sums_slot(int i) const { return stage(kStages) + i * kSlotBytes; }
  INGOT_DEVICE Barrier filled(int slot) const { return Barrier{sums_slot(kWarps)}[slot]; }
  INGOT_DEVICE Barrier emptied(int slot) const { return filled(kStages + slot); }
  INGOT_DEVICE Barrier gathered(int warp) const { return filled(2 * kStages + warp); }

  // A whole warp calls it.
  INGOT_DEVICE Tile tile(unsigned work) const {
    const auto across = static_cast<unsigned>((sizes_.outputs + kOutputs - 1) / kOutputs);
    if constexpr (kExperts > 0) {
      return {RowGroups<kExperts>{sizes_.ends, sizes_.rows}.template find<kRows>(static_cast<int>(work / across)),
              static_cast<int>(work % across) * kOutputs};
    } else {
      const BandedTiles<2048 / kRows> tiles{1, static_cast<unsigned>((sizes_.rows + kRows - 1) / kRows), across};
      if (work >= tiles.count()) return {};
      const TilePlace place = tiles[work];
      return {{0, static_cast<int>(place.row) * kRows, sizes_.rows}, static_cast<int>(place.column) * kOutputs};
    }
  }

  template <class Visit>
  INGOT_DEVICE void for_each_tile(Visit visit) const {
    for (unsigned work = blockIdx.x / kSplit;; work += gridDim.x) {
      const Tile at = tile(work);
      if (at.end_row == 0) return;
      visit(at);
      if constexpr (kSplit > 1) return;
    }
  }

  INGOT_DEVICE void produce(MatrixTiles a, WeightMaps b) const {
    const uint64_t policy = sizes_.rows <= kRows ? read_once_policy() : usual_policy();
    const auto copy_weights = [&](int slot, const Tile& at, int step) {
      filled(slot).arrive_expecting(kRowsBytes + Weights::kBytes);
      Weights::copy(policy, stage(slot) + kRowsBytes, filled(slot), b, at.group, at.output, first_step_ + step);
    };
    int fetched = kExperts > 0 ? 0 : min_of(steps_, kStages);
    if (kExperts == 0 && elect_one()) {
      const Tile at = tile(blockIdx.x / kSplit);
      for (int step = 0; step < fetched; ++step) copy_weights(step, at, step);
    }
    __syncwarp();
    wait_for_earlier_kernels();
    Ring<kStages> start;
    for_each_tile([&](const Tile& at) {
      if (elect_one()) {
        Ring<kStages> ring = start;
        for (int step = 0; step < steps_; ++step, ring.advance()) {
          if (step >= fetched) {
            emptied(ring.slot).wait(ring.lap ^ 1);
            copy_weights(ring.slot, at, step);
          }
          INGOT_EACH (panel, kPanels) {
            a.at(0, at.first_row)(stage(ring.slot) + panel * kPanelBytes, filled(ring.slot),
                                  (first_step_ + step) * kPanels + panel);
          }
        }
      }
      __syncwarp();
      start.skip(steps_);
      fetched = 0;
    });
  }

  INGOT_DEVICE void release(int slot) const {
    if (threadIdx.x % 32 == 0) emptied(slot).arrive();
  }

  static INGOT_DEVICE uint64_t rows_at(uint32_t start, int depth) {
    return advanced(describe_tile<128>(start), depth / 64 * kPanelBytes + depth % 64 * 2);
  }

  // One part of a step is widened while the tensor cores multiply the part before.
  static constexpr int kPartDepth = Weights::kDepth >= 128 ? 64 : 32;
  using Parts = uint32_t[2][kPartDepth / 16][4];

  template <class Freed>
  static INGOT_DEVICE void multiply_packed(Sums& sums, Parts& parts, uint32_t start, int warp, Freed last_step_ended) {
    const int row = warp * 16 + static_cast<int>(threadIdx.x % 32 / 4);
    typename Weights::Factors factors[2];
    INGOT_EACH (part, Weights::kDepth / kPartDepth) {
      auto& own = parts[part % 2];
      INGOT_EACH (block, kPartDepth / 32) {
        const int depth = part * kPartDepth + block * 32;
        INGOT_EACH (half, 2) {
          if (depth % Config::kGroup == 0)
            factors[half] = Weights::factors_at(start + kRowsBytes, row + half * 8, depth);
          Weights::widen_block(own[2 * block], own[2 * block + 1], start + kRowsBytes, row + half * 8, half, depth,
                               factors[half]);
        }
      }
      pin_registers(own);
      open_products();
      INGOT_EACH (i, kPartDepth / 16) wgmma_by_rows<Element>(sums, own[i], rows_at(start, part * kPartDepth + i * 16));
      close_products();
      wait_for_products<1>();
      if (part == 0) last_step_ended();
    }
  }

  INGOT_DEVICE void multiply(Sums& sums, Ring<kStages>& ring, int warp) const {
    if constexpr (sizeof(Element) == 1) {
      multiply_codes(sums, ring, warp);
    } else {
      multiply_halves(sums, ring, warp);
    }
  }

  // Each step starts a new sum, which is added with its group's scale while the other warpgroup multiplies.
  INGOT_DEVICE void multiply_codes(Sums& sums, Ring<kStages>& ring, int warp) const {
    const int row = warp * 16 + static_cast<int>(threadIdx.x % 32 / 4);
    WgmmaSum<Element> fresh[kRows / 2];
#pragma unroll 1
    for (int step = 0; step < steps_; ++step, ring.advance()) {
      const uint32_t weights = stage(ring.slot) + kRowsBytes;
      filled(ring.slot).wait(ring.lap);
      float scales[2];
      INGOT_EACH (half, 2) scales[half] = widen(Weights::factors_at(weights, row + half * 8, 0).scale);
      start_step<Element>(fresh, describe_tile<128>(weights + warp / 4 * 64 * 128),
                          describe_tile<128>(stage(ring.slot)));
      wait_for_products<0>();
      pin_registers(fresh);
      __syncwarp();
      release(ring.slot);
      INGOT_EACH (i, kRows / 2) sums[i] += as_number(fresh[i]) * scales[i / 2 % 2];
    }
  }

  INGOT_DEVICE void multiply_halves(Sums& sums, Ring<kStages>& ring, int warp) const {
    Parts parts;
    int previous = -1;
    const auto last_step_ended = [&] {
      if (previous >= 0) release(previous);
    };
    pin_registers(sums);
#pragma unroll 1
    for (int step = 0; step < steps_; ++step, ring.advance()) {
      const uint32_t start = stage(ring.slot);
      filled(ring.slot).wait(ring.lap);
      if constexpr (Weights::kIsPacked) {
        multiply_packed(sums, parts, start, warp, last_step_ended);
      } else {
        const uint64_t weights = describe_tile<128>(start + kRowsBytes + warp / 4 * 64 * 128);
        open_products();
        INGOT_EACH (i, 4) wgmma<Element>(sums, advanced(weights, i * 32), rows_at(start, i * 16), true);
        close_products();
        wait_for_products<1>();
        last_step_ended();
      }
      previous = ring.slot;
    }
    wait_for_products<0>();
    pin_registers(sums);
    last_step_ended();
  }

  template <class Epilogue>
  INGOT_DEVICE void consume(int warp, Epilogue epilogue) const {
    const bool finishes = warp % kSplit == rank_;
    if (kSplit > 1 && finishes && threadIdx.x % 32 == 0) gathered(warp).arrive_expecting((kSplit - 1) * kSlotBytes);
    wait_for_earlier_kernels();
    let_next_kernel_start();
    Ring<kStages> ring;
    for_each_tile([&](Tile at) {
      at.output += warp * 16;
      Sums sums = {};
      if constexpr (kRows == 16) {
        const auto fetched = fetch(at, 0, epilogue);
        multiply(sums, ring, warp);
        if (kSplit == 1 || gather(sums, warp)) finish_unit(sums, 0, at, warp, fetched);
      } else {
        multiply(sums, ring, warp);
        if (kSplit > 1 && !gather(sums, warp)) return;
        constexpr int kTogether = kRows >= 128 && sizeof(epilogue(0, 0, 0)) <= 96 ? 4 : 2;
        INGOT_EACH (batch, kRows / 16 / kTogether) {
          if (at.first_row + batch * kTogether * 16 < at.end_row)
            finish_units<kTogether>(sums, batch * kTogether, at, warp, epilogue);
        }
      }
    });
  }

  // Adds up the cluster's sums in a fixed order. Returns whether this warp now has the whole.
  INGOT_DEVICE bool gather(Sums& sums, int warp) const {
    const int owner = warp % kSplit;
    const auto place = [&](int rank, int i) {
      return sums_slot(warp - owner + rank) + (i * 32 + threadIdx.x % 32) * 16;
    };
    if (owner != rank_) {
      INGOT_EACH (i, kRows / 8)
        send(place(rank_, i), gathered(warp), owner, {sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]});
      return false;
    }
    gathered(warp).wait(0);
    INGOT_EACH (other, kSplit - 1) {
      INGOT_EACH (i, kRows / 8) {
        const auto theirs = load_shared_as<Pack<float, 4>>(place(other + (other >= rank_ ? 1 : 0), i));
        INGOT_EACH (j, 4) sums[4 * i + j] += theirs.at[j];
      }
    }
    return true;
  }

  // A unit is 16 rows of a warp's outputs, and a lane finishes 8 outputs of one row. Clamped, the loads need no branch.
  template <class Epilogue>
  INGOT_DEVICE auto fetch(const Tile& at, int unit, Epilogue epilogue) const {
    const int lane = static_cast<int>(threadIdx.x % 32);
    return epilogue(0, min_of(at.first_row + unit * 16 + lane / 2, at.end_row - 1),
                    min_of(at.output + lane % 2 * 8, sizes_.outputs - 8));
  }

  // The recursion puts the loads of all Count units before the first store.
  template <int Count, class Epilogue>
  INGOT_DEVICE void finish_units(const Sums& sums, int unit, const Tile& at, int warp, Epilogue epilogue) const {
    const auto fetched = fetch(at, unit, epilogue);
    if constexpr (Count > 1) finish_units<Count - 1>(sums, unit + 1, at, warp, epilogue);
    finish_unit(sums, unit, at, warp, fetched);
  }

  template <class Finish>
  INGOT_DEVICE void finish_unit(const Sums& sums, int unit, const Tile& at, int warp, const Finish& finish) const {
    const int lane = static_cast<int>(threadIdx.x % 32);
    auto* staged = static_cast<float*>(__cvta_shared_to_generic(sums_slot(warp)));
    // The twist keeps the writes free of bank conflicts.
    const auto place = [&](int row, int output) { return staged + ((row * 16 + output) ^ (row / 2 % 4 * 8)); };
    __syncwarp();
    INGOT_EACH (i, 8) *place(i / 4 * 8 + lane % 4 * 2 + i % 2, lane / 4 + i / 2 % 2 * 8) = sums[unit * 8 + i];
    __syncwarp();
    const Pack<float, 8> own = load<8>(place(lane / 2, lane % 2 * 8));
    if (at.first_row + unit * 16 + lane / 2 < at.end_row && at.output + lane % 2 * 8 < sizes_.outputs) finish(own.at);
  }

  SwappedSizes sizes_;
  int rank_;
  int first_step_, steps_;
  uint32_t stages_;
};

}  // namespace ingot_device
