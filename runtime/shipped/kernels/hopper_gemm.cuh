// A matrix product on Hopper's tensor cores: one warp feeds a ring of tiles by TMA, and warpgroups multiply them.
//
// Config supplies:
//   Element             f16, bf16, f8e4m3, i8, or float for tf32
//   kKeepsIntegers      the epilogue gets the bits of i8's sums, in place of their values
//   kTileM, kTileN      the tile; its rows are always 128 bytes deep
//   kSlices             how many 32 bytes of that depth count
//   kTaps, kTapRows     taps of a convolution that share one copy of A, and how many rows further each starts in it
//   kRowsA              rows of A that are copied: fewer than kTileM if the matrix has fewer, more with shared taps
//   kShiftsRows         a tile that would pass the last row moves up: TMA fills in zeros more slowly than it copies
//   kGroups             multiplying warpgroups
//   kPingPong           each warpgroup takes whole tiles in turn, so one's epilogue hides behind the other's products
//   kStages             tiles in the ring
//   kOneTile            the grid covers every tile
//   kUnrolledSteps      the most steps that such a block takes, if they are known and few; otherwise 0
//   kSplitK             blocks of a cluster that share one tile's depth
//   kMostParts          into which a tile of the last wave is cut; see hopper_parts.cuh
//   kMulticast          blocks of a cluster that take neighbouring tiles down M, and share each copy of B
//   kBandRows           tiles are taken down a band of so many rows, and then across it
//   kLanes              columns that one call of the epilogue takes: 8, or 1 for unaligned rows that are not windowed
//   kWindowed           rows are unaligned, and most of their columns still go 8 at a time; see hopper_windows.cuh
//   kFetchedBytes       what such a call loads for itself
//   kColumnsEarly       what the epilogue's rows share is weights, and is loaded before earlier kernels finish
//   kWeightsInB         B is not written by earlier kernels, so it is fetched before they finish
//   kSmallB             all of B takes only a small part of L2
//   kNextStartsAt       -1 lets the next kernel start before this one's wait, 0 at its end, and 1 after the first step
//   kMovesRegisters     the loading warp has a whole warpgroup, which gives its registers to the others
//   kSharedBytes        what the launch provides
#pragma once

#include "hopper_operands.cuh"
#include "hopper_parts.cuh"
#include "hopper_results.cuh"
#include "read_ahead.h"
#include "scaled_epilogue.h"
#include "tile_order.h"
#include "wgmma.cuh"

namespace ingot_device {

template <class Config>
class HopperGemm : Config {
  using Element = typename Config::Element;
  using Results = HopperResults<Config>;
  using Sums = typename Results::Sums;
  using Config::kGroups;
  using Config::kLanes;
  using Config::kMostParts;
  using Config::kMulticast;
  using Config::kOneTile;
  using Config::kPingPong;
  using Config::kSplitK;
  using Config::kStages;
  using Config::kTileM;
  using Config::kTileN;
  using Config::kUnrolledSteps;

  static constexpr int kCluster = kSplitK * kMulticast;
  static constexpr int kGroupsPerTile = kPingPong ? 1 : kGroups;
  static constexpr int kSlabs = Results::kSlabs;
  static constexpr int kWarps = 4 * kGroups;
  static constexpr int kBytesA = Config::kRowsA * 128;
  static constexpr int kBytesB = kTileN * 128;
  static constexpr int kStageBytes = kBytesA + Config::kTaps * kBytesB;
  static constexpr bool kSmallWeights = Config::kWeightsInB && Config::kSmallB;
  static constexpr int kSignals = kSplitK > 1 ? kWarps : (kPingPong ? kGroups : 0);
  static constexpr int kBarriers = 2 * kStages + kSignals;

  static_assert(kOneTile ? kMulticast == 1 && !kPingPong : kSplitK == 1 && kUnrolledSteps == 0);
  static_assert(kMostParts == 1 || (!kOneTile && !kPingPong));
  static_assert(kStages * kStageBytes + kWarps * Results::kStagingBytes + 8 * kBarriers <= Config::kSharedBytes);
  // With fewer than 64 rows of A, an instruction reads on into what follows, and those rows' sums are dropped.
  static_assert((kStages - 1) * kStageBytes + kTileM * 128 <= Config::kSharedBytes);

 public:
  // `following` is weights that the next product will read.
  INGOT_DEVICE explicit HopperGemm(GemmSizes sizes, Span following = {})
      : sizes_(sizes),
        following_(following),
        tiles_{static_cast<unsigned>(sizes.batches),
               static_cast<unsigned>((sizes.rows + kTileM * kMulticast - 1) / (kTileM * kMulticast)),
               static_cast<unsigned>((sizes.columns + kTileN - 1) / kTileN)},
        rank_(static_cast<int>(blockIdx.x % kCluster)),
        parted_(static_cast<int>(tiles_.count()), sizes.steps, work_stride(), kMostParts),
        stages_(aligned_dynamic_shared()) {}

  // See SharingEpilogue.
  template <class TilesA, class TilesB, class Epilogue>
  INGOT_DEVICE void run(TilesA a, TilesB b, Epilogue epilogue, PartialSums partials = {}) const {
    const int warp = warp_index();
    if (warp == kWarps) prefetch_maps(b.map, a.map);
    open_barriers<kCluster>(warp, [&] {
      filled(0).template initialize<kStages>(1);
      emptied(0).template initialize<kStages>(4 * kGroupsPerTile * kMulticast);
      signal(0).template initialize<kSignals>(kPingPong ? 4 : 1);
    });
    if constexpr (kMulticast > 1) cluster_wait();
    if (warp >= kWarps) {
      if constexpr (Config::kMovesRegisters) give_up_registers<kGroups == 3 ? 32 : 40>();
      if (warp == kWarps && (kMostParts == 1 || first_work() < work_count()) && elect_one()) produce(a, b);
    } else {
      if constexpr (Config::kMovesRegisters) take_registers<Results::kRegisters>();
      if constexpr (kSplitK > 1) cluster_wait();
      consume(warp, epilogue, partials);
    }
    // A block's shared memory must outlive its neighbour's last signal to it.
    if constexpr (kMulticast > 1) {
      cluster_arrive();
      cluster_wait();
    }
  }

 private:
  INGOT_DEVICE uint32_t stage(int slot) const { return stages_ + slot * kStageBytes; }
  INGOT_DEVICE uint32_t staging(int warp) const { return stage(kStages) + warp * Results::kStagingBytes; }
  INGOT_DEVICE Barrier filled(int slot) const { return Barrier{staging(kWarps)}[slot]; }
  INGOT_DEVICE Barrier emptied(int slot) const { return filled(kStages + slot); }
  // A warpgroup's turn in ping-pong, or a warp's partial sums with split depth.
  INGOT_DEVICE Barrier signal(int i) const { return filled(2 * kStages + i); }

  INGOT_DEVICE int first_work() const { return static_cast<int>(blockIdx.x / kCluster); }
  INGOT_DEVICE int work_stride() const { return static_cast<int>(gridDim.x / kCluster); }
  INGOT_DEVICE int work_count() const { return kMostParts > 1 ? parted_.count() : static_cast<int>(tiles_.count()); }

  INGOT_DEVICE TilePart part_of(int work) const {
    if constexpr (kMostParts > 1) return parted_[work];
    if constexpr (kSplitK == 1) return {work, 0, sizes_.steps};
    if (sizes_.steps % kSplitK == 0) return {work, sizes_.steps / kSplitK * rank_, sizes_.steps / kSplitK};
    const int first = sizes_.steps * rank_ / kSplitK;
    return {work, first, sizes_.steps * (rank_ + 1) / kSplitK - first};
  }

  INGOT_DEVICE GemmPlace place_of(TilePart part) const {
    const TilePlace place = tiles_[part.tile];
    const int top = (static_cast<int>(place.row) * kMulticast + (kMulticast > 1 ? rank_ : 0)) * kTileM;
    const int row = Config::kShiftsRows ? min_of(top, max_of(sizes_.rows - kTileM, 0)) : top;
    // A map that deals B out has whole eights of rows, so the last tile moves left to end with B.
    const int left = static_cast<int>(place.column) * kTileN;
    const int column = Config::kWindowed ? min_of(left, sizes_.columns - kTileN) : left;
    return {static_cast<int>(place.batch), row, column, top, left};
  }

  // B's map is over [depth, 2 rows, eights of rows, 4 pairs of rows, batch], which deals a tile's rows out to the
  // lanes. With kLanes of 1, the middle axis has all the rows.
  template <class TilesB>
  INGOT_DEVICE BoxCorner corner_of(TilesB b, GemmPlace at, int step, int tap) const {
    const int share = kMulticast > 1 ? rank_ : 0;
    const auto [x, y, z] = b.box(at.batch, at.column, step, tap);
    if constexpr (kLanes == 8) return {{x, Config::kWindowed ? y % 8 : 0, y / 8, share * 4 / kMulticast, z}};
    return {{x, 0, y + share * kTileN / kMulticast, 0, z}};
  }

  // Naming any policy for L2, even the usual one, slows copies that many blocks make of the same rows.
  INGOT_DEVICE bool is_b_read_once() const {
    return kMulticast > 1 ? tiles_.down == 1 : tiles_.down <= 4 || (kSmallWeights && kOneTile);
  }

  INGOT_DEVICE void copy_own_share(uint32_t to, Barrier landed, const TensorMap& map, BoxCorner corner) const {
    if constexpr (kMulticast == 1) {
      is_b_read_once() ? copy_box_as(read_once_policy(), to, landed, map, corner) : copy_box(to, landed, map, corner);
    } else {
      constexpr uint16_t kBlocks = (1 << kMulticast) - 1;
      const uint32_t share = to + rank_ * kBytesB / kMulticast;
      is_b_read_once() ? multicast_box_as(read_once_policy(), share, landed, map, corner, kBlocks)
                       : multicast_box(share, landed, map, corner, kBlocks);
    }
  }

  template <class TilesA, class TilesB>
  INGOT_DEVICE void produce(TilesA a, TilesB b) const {
    const auto copy_b = [&](int slot, GemmPlace at, int step) {
      filled(slot).arrive_expecting(kStageBytes);
      INGOT_EACH (tap, Config::kTaps)
        copy_own_share(stage(slot) + kBytesA + tap * kBytesB, filled(slot), b.map, corner_of(b, at, step, tap));
    };

    TilePart part = part_of(first_work());
    GemmPlace at = place_of(part);
    // A block that starts late should not make its first step wait for more of B. One that fills its multiprocessor
    // does after many rows, and so does a small convolution's, since the kernels before those are short.
    constexpr int kMostAtOnce = kOneTile && !kSame<TilesA, MatrixTiles> ? 2 : kStages;
    const int at_once = min_of(part.steps, Config::kMovesRegisters && tiles_.down * kMulticast > 8 ? 1 : kMostAtOnce);
#pragma unroll 1
    for (int step = 0; Config::kWeightsInB && step < at_once; ++step) copy_b(step, at, part.first_step + step);
    // Large weights would push each other out of L2. Asking is harmless even for what an earlier kernel still writes.
    const int wanted = Config::kWeightsInB ? (kSmallWeights ? 256 << 10 : 0) : (tiles_.down == 1 ? 64 << 10 : 0);
    const int asked = kMulticast == 1 && at.row == 0 ? min_of(part.steps, wanted / (Config::kTaps * kBytesB)) : 0;
#pragma unroll 1
    for (int step = Config::kWeightsInB ? at_once : 0; step < asked; ++step) {
      INGOT_EACH (tap, Config::kTaps) prefetch_box(b.map, corner_of(b, at, part.first_step + step, tap));
    }
    if (Config::kNextStartsAt < 0) let_next_kernel_start();

    // Every instruction between the wait and these copies would delay the whole kernel.
    const auto copy_first_a = a.at(at.batch, at.row);
    wait_for_earlier_kernels();
#pragma unroll 1
    for (int step = 0; step < at_once; ++step) {
      if constexpr (!Config::kWeightsInB) copy_b(step, at, part.first_step + step);
      copy_first_a(stage(step), filled(step), part.first_step + step);
    }

    Ring<kStages> ring;
    ring.skip(at_once);
#pragma unroll 1
    for (int work = first_work(), step = at_once;; part = part_of(work), at = place_of(part), step = 0) {
      const auto copy_a = a.at(at.batch, at.row);
#pragma unroll 1
      for (; step < part.steps; ++step, ring.advance()) {
        emptied(ring.slot).wait(ring.lap ^ 1);
        copy_b(ring.slot, at, part.first_step + step);
        copy_a(stage(ring.slot), filled(ring.slot), part.first_step + step);
      }
      if (kOneTile || (work += work_stride()) >= work_count()) break;
    }
    // The next product's weights would otherwise be late. Asking for larger ones holds this one up by more.
    const Span own = following_.part(blockIdx.x, gridDim.x);
    if (own.bytes > 0 && following_.bytes <= 4 << 20) own.ask_for(0, own.bytes);
  }

  INGOT_DEVICE void release(int slot) const {
    const uint32_t lane = threadIdx.x % 32;
    if constexpr (kMulticast == 1) {
      if (lane == 0) emptied(slot).arrive();
    } else {
      if (lane < kMulticast) emptied(slot).arrive_in_block(lane);
    }
  }

  template <class Issued>
  INGOT_DEVICE void multiply(Sums& sums, Ring<kStages>& ring, int first_row, int steps, StepsTaken taken,
                             Issued all_issued) const {
    if constexpr (kSame<Element, f8e4m3>) {
      multiply_promoted(sums, ring, first_row, steps);
    } else if constexpr (kSame<Element, i8>) {
      uint32_t whole[kSlabs][kTileN / 2];
      accumulate(whole, ring, first_row, steps, StepsTaken::kAll, all_issued);
      INGOT_EACH (slab, kSlabs) {
        INGOT_EACH (i, kTileN / 2)
          sums[slab][i] = Config::kKeepsIntegers ? bit_cast<float>(whole[slab][i]) : as_number(whole[slab][i]);
      }
    } else {
      accumulate(sums, ring, first_row, steps, taken, all_issued);
    }
  }

  // FP8's instructions keep about 14 bits of a sum, so each step starts a new one.
  INGOT_DEVICE void multiply_promoted(Sums& sums, Ring<kStages>& ring, int first_row, int steps) const {
    INGOT_EACH (slab, kSlabs) {
      INGOT_EACH (i, kTileN / 2) sums[slab][i] = 0;
    }
    float fresh[kTileN / 2];
#pragma unroll 1
    for (int step = 0; step < steps; ++step, ring.advance()) {
      const uint64_t a = describe_tile<128>(stage(ring.slot) + first_row * 128);
      const uint64_t b = describe_tile<128>(stage(ring.slot) + kBytesA);
      filled(ring.slot).wait(ring.lap);
      INGOT_EACH (slab, kSlabs) {
        start_step<Element>(fresh, advanced(a, slab * 64 * 128), b);
        wait_for_products<0>();
        pin_registers(fresh);
        if (slab == kSlabs - 1) release(ring.slot);
        INGOT_EACH (i, kTileN / 2) sums[slab][i] += fresh[i];
      }
    }
  }

  // A turn of a loop takes 200 cycles, which is twice as long as a narrow tile's products.
  template <class Sum, class Issued>
  INGOT_DEVICE void accumulate(Sum (&sums)[kSlabs][kTileN / 2], Ring<kStages>& ring, int first_row, int steps,
                               StepsTaken taken, Issued all_issued) const {
    const int all = kUnrolledSteps > 0 ? kUnrolledSteps : steps;
    // The first go ends where there is most likely a wait: for the ring's second lap, or for the last steps.
    const int most = kUnrolledSteps == 0 ? max_of(all - 2, 1) : (all > kStages + 2 ? kStages : all);
    if (taken == StepsTaken::kLast && most == all) return;
    const int first = taken == StepsTaken::kLast ? most : 0;
    const int end = taken == StepsTaken::kMost ? most : all;
    // A slot that is not filled again need not be released.
    const auto is_refilled = [&](int step) { return kUnrolledSteps == 0 || step + kStages < kUnrolledSteps; };
    int previous = 0;
    pin_registers(sums);
#pragma unroll(kUnrolledSteps > 0 ? kUnrolledSteps : 1)
    for (int step = first; step < end; ++step, ring.advance()) {
      // The parts of a split depth differ by at most one step.
      if (step == kUnrolledSteps - 1 && step == steps) break;
      // These tiles have one panel, so any distance to the next will do. With the same in each lap, the compiler would
      // keep a whole lap's descriptions, and spill them.
      const uint64_t start = describe_tile<128>(stage(0), 16 * (kUnrolledSteps > 0 ? step / kStages + 1 : 1));
      const uint64_t a = advanced(start, ring.slot * kStageBytes + first_row * 128);
      const uint64_t b = advanced(start, ring.slot * kStageBytes + kBytesA);
      filled(ring.slot).wait(ring.lap);
      open_products();
      INGOT_EACH (i, Config::kTaps * Config::kSlices) {
        const int tap = i / Config::kSlices;
        const int depth = i % Config::kSlices * 32;
        // The swizzle follows the address, so a tile may start at any row.
        INGOT_EACH (slab, kSlabs) {
          wgmma<Element>(sums[slab], advanced(a, (slab * 64 + tap * Config::kTapRows) * 128 + depth),
                         advanced(b, tap * kBytesB + depth), step > 0 || i > 0);
        }
      }
      close_products();
      if (Config::kNextStartsAt == 1 && step == 0) let_next_kernel_start();
      wait_for_products<1>();
      if (step > first && is_refilled(step - 1)) release(previous);
      previous = ring.slot;
    }
    all_issued();
    wait_for_products<0>();
    pin_registers(sums);
    if (is_refilled(end - 1)) release(previous);
  }

  template <class Epilogue>
  INGOT_DEVICE void consume(int warp, Epilogue epilogue, PartialSums partials) const {
    const int group = kGroups == 1 ? 0 : warp / 4;
    const int first_row = kPingPong ? 0 : group * kSlabs * 64;
    const int turns = kPingPong ? kGroups : 1;
    Ring<kStages> ring;
    uint32_t turn_parity = group == 0 ? 1 : 0;
    if constexpr (kPingPong) ring.skip(group * sizes_.steps);
    const Results results(sizes_, rank_, staging(warp), signal(warp));

    for (int work = first_work() + (kPingPong ? group : 0) * work_stride(); kOneTile || work < work_count();
         work += turns * work_stride()) {
      const TilePart part = part_of(work);
      GemmPlace at = place_of(part);
      at.row += Results::row_at(first_row + warp % 4 * 16);
      const auto wait = [&] {
        if (!kOneTile && work >= turns * work_stride()) return;
        if constexpr (kOneTile) finish_computing(at.batch, at.row, at.column);
        wait_for_earlier_kernels();
        if (Config::kNextStartsAt == 0) let_next_kernel_start();
      };
      results.make(at, epilogue, wait, [&](Sums& sums, StepsTaken taken) {
        if constexpr (kPingPong) signal(group).wait(turn_parity);
        multiply(sums, ring, first_row, part.steps, taken, [&] {
          if (kPingPong && threadIdx.x % 32 == 0) signal(1 - group).arrive();
        });
        return kMostParts == 1 || taken == StepsTaken::kMost ||
               partials.join(sums, part, rank_ * kWarps + warp, kCluster * kWarps);
      });
      if constexpr (kOneTile) break;
      if constexpr (kPingPong) ring.skip(sizes_.steps);
      turn_parity ^= 1;
    }
  }

  GemmSizes sizes_;
  Span following_;
  BandedTiles<Config::kBandRows / (kTileM * kMulticast)> tiles_;
  int rank_;
  PartedTiles parted_;
  uint32_t stages_;
};

}  // namespace ingot_device
