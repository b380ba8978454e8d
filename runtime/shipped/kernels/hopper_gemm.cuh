// A matrix product on Hopper's tensor cores: one warp feeds a ring of tiles by TMA, and warpgroups multiply them.
//
// Config supplies:
//   Element             f16, bf16, f8e4m3, i8, or float for tf32
//   kKeepsIntegers      the epilogue gets the bits of i8's sums, in place of their values
//   kTileM, kTileN      the tile; its rows are always 128 bytes deep
//   kSlices             how many 32 bytes of that depth count
//   kTaps, kTapRows     taps of a convolution that share one copy of A, and how many rows further each starts in it
//   kRowsA              rows of A that are copied: fewer than kTileM if the matrix has fewer, more with shared taps
//   kGroups             multiplying warpgroups
//   kPingPong           each warpgroup takes whole tiles in turn, so one's epilogue hides behind the other's products
//   kStages             tiles in the ring
//   kSplitK             blocks of a cluster that share one tile's depth; the grid then covers every tile
//   kMulticast          blocks of a cluster that take neighbouring tiles down M, and share each copy of B
//   kLanes              columns that one call of the epilogue takes: 8, or 1 where rows are not aligned
//   kWeightsInB         B is not written by earlier kernels, so it is fetched before they finish
//   kMovesRegisters     the loading warp has a whole warpgroup, which gives its registers to the others
//   kSharedBytes        what the launch provides
#pragma once

#include "hopper_operands.cuh"
#include "scaled_epilogue.h"
#include "tile_order.h"
#include "wgmma.cuh"

namespace ingot_device {

struct GemmSizes {
  int batches, rows, columns;
  int steps;
  // With shared taps, the rows come in lines that include the padding, and only the first of each have results.
  int line = 0, kept = 0;
};

template <class Config>
class HopperGemm : Config {
  using Element = typename Config::Element;
  using Config::kGroups;
  using Config::kLanes;
  using Config::kMulticast;
  using Config::kPingPong;
  using Config::kSplitK;
  using Config::kStages;
  using Config::kTileM;
  using Config::kTileN;

  static constexpr int kCluster = kSplitK * kMulticast;
  static constexpr int kGroupsPerTile = kPingPong ? 1 : kGroups;
  static constexpr int kSlabs = kTileM / kGroupsPerTile / 64;
  static constexpr int kWarps = 4 * kGroups;
  static constexpr int kBytesA = Config::kRowsA * 128;
  static constexpr int kBytesB = kTileN * 128;
  static constexpr int kStageBytes = kBytesA + Config::kTaps * kBytesB;

  // The epilogue works in units of 8 rows by 32 columns, which a warp turns around in shared memory.
  // With split depth, unit u is summed and finished by block u % kSplitK.
  static constexpr int kUnits = kSlabs * 2 * (kTileN / 32);
  static constexpr int kOwnUnits = (kUnits + kSplitK - 1) / kSplitK;
  static constexpr int kUnitBytes = 1024;
  static constexpr int kWarpStagingBytes = (kSplitK > 1 ? kOwnUnits * kSplitK : 2) * kUnitBytes;
  static constexpr int kBarriers = 2 * kStages + kWarps;
  static constexpr bool kFetchEarly = kOwnUnits <= 4 && kLanes == 8;

  static_assert(kSplitK == 1 || (kMulticast == 1 && !kPingPong));
  static_assert(kStages * kStageBytes + kWarps * kWarpStagingBytes + 8 * kBarriers + kTileAlignment <=
                Config::kSharedBytes);
  // With fewer than 64 rows of A, an instruction reads on into what follows, and those rows' sums are dropped.
  static_assert(kStageBytes + kWarps * kWarpStagingBytes >= kTileM * 128);

  using Sums = float[kSlabs][kTileN / 2];
  struct Tile {
    int batch, row, column;
  };

 public:
  INGOT_DEVICE explicit HopperGemm(GemmSizes sizes)
      : sizes_(sizes),
        tiles_{static_cast<unsigned>(sizes.batches),
               static_cast<unsigned>((sizes.rows + kTileM * kMulticast - 1) / (kTileM * kMulticast)),
               static_cast<unsigned>((sizes.columns + kTileN - 1) / kTileN)},
        rank_(static_cast<int>(blockIdx.x % kCluster)),
        first_step_(kSplitK > 1 ? sizes.steps * rank_ / kSplitK : 0),
        steps_(kSplitK > 1 ? sizes.steps * (rank_ + 1) / kSplitK - first_step_ : sizes.steps),
        stages_(aligned_dynamic_shared()) {}

  // epilogue(batch, m, n) loads what it needs, and returns a function that takes the kLanes sums from column n on.
  template <class TilesA, class TilesB, class Epilogue>
  INGOT_DEVICE void run(TilesA a, TilesB b, Epilogue epilogue) const {
    const int warp = warp_index();
    if (warp == kWarps) {
      if (threadIdx.x % 32 == 0) prefetch_map(a.map);
      if (threadIdx.x % 32 == 1) prefetch_map(b.map);
      initialize_barriers();
    }
    __syncthreads();
    if constexpr (kCluster > 1) {
      cluster_arrive();
      cluster_wait();
    }
    if (warp >= kWarps) {
      if constexpr (Config::kMovesRegisters) give_up_registers<40>();
      if (warp == kWarps && elect_one()) produce(a, b);
    } else {
      if constexpr (Config::kMovesRegisters) take_registers<232>();
      consume(warp, epilogue);
    }
    // A block's shared memory must outlive its neighbour's last signal to it.
    if constexpr (kMulticast > 1) {
      cluster_arrive();
      cluster_wait();
    }
  }

 private:
  INGOT_DEVICE uint32_t stage(int slot) const { return stages_ + slot * kStageBytes; }
  INGOT_DEVICE uint32_t staging(int warp) const { return stage(kStages) + warp * kWarpStagingBytes; }
  INGOT_DEVICE Barrier filled(int slot) const { return Barrier{staging(kWarps)}[slot]; }
  INGOT_DEVICE Barrier emptied(int slot) const { return filled(kStages + slot); }
  // A warpgroup's turn in ping-pong, or a warp's partial sums with split depth.
  INGOT_DEVICE Barrier signal(int i) const { return filled(2 * kStages + i); }

  INGOT_DEVICE int first_work() const { return static_cast<int>(blockIdx.x / kCluster); }
  INGOT_DEVICE int work_stride() const { return static_cast<int>(gridDim.x / kCluster); }
  INGOT_DEVICE int work_count() const { return static_cast<int>(tiles_.count()); }

  INGOT_DEVICE Tile tile(unsigned work) const {
    const TilePlace place = tiles_[work];
    const int row = static_cast<int>(place.row) * kMulticast + (kMulticast > 1 ? rank_ : 0);
    return {static_cast<int>(place.batch), row * kTileM, static_cast<int>(place.column) * kTileN};
  }

  INGOT_DEVICE void initialize_barriers() const {
    for (int i = static_cast<int>(threadIdx.x % 32); i < kBarriers; i += 32) {
      const int signal_count = kPingPong ? 4 : 1;
      filled(i).initialize(i < kStages ? 1 : (i < 2 * kStages ? 4 * kGroupsPerTile * kMulticast : signal_count));
    }
    publish_barriers();
  }

  template <class TilesA, class TilesB>
  INGOT_DEVICE void produce(TilesA a, TilesB b) const {
    const bool is_small = i64{sizes_.columns} * sizes_.steps * Config::kTaps * 128 <= 8 << 20;
    const uint64_t policy = tiles_.down <= 4 || (Config::kWeightsInB && is_small) ? read_once_policy() : usual_policy();
    const auto copy_b = [&](int slot, Tile at, int step) {
      constexpr int kShare = kTileN / kMulticast;
      filled(slot).arrive_expecting(kStageBytes);
      INGOT_EACH (tap, Config::kTaps) {
        const uint32_t to = stage(slot) + kBytesA + tap * kBytesB;
        const auto [x, y, z] = b.box(at.batch, at.column, first_step_ + step, tap);
        if constexpr (kMulticast == 1) {
          copy_box_as(policy, to, filled(slot), b.map, x, y, z);
        } else {
          multicast_box(to + rank_ * kShare * 128, filled(slot), b.map, x, y + rank_ * kShare, z,
                        (1 << kMulticast) - 1);
        }
      }
    };

    const Tile first = tile(first_work());
    int fetched = 0;
    for (; Config::kWeightsInB && fetched < min_of(steps_, kStages); ++fetched) copy_b(fetched, first, fetched);
    // Large weights would push each other out of L2. Asking is harmless even for what an earlier kernel still writes.
    const int wanted = Config::kWeightsInB ? (is_small ? 256 << 10 : 0) : (tiles_.down == 1 ? 64 << 10 : 0);
    if (kMulticast == 1 && first.row == 0) {
      for (int step = fetched; step < min_of(steps_, wanted / (Config::kTaps * kBytesB)); ++step) {
        INGOT_EACH (tap, Config::kTaps) {
          const auto [x, y, z] = b.box(first.batch, first.column, first_step_ + step, tap);
          prefetch_box(b.map, x, y, z);
        }
      }
    }
    wait_for_earlier_kernels();

    Ring<kStages> ring;
    for (int work = first_work(); work < work_count(); work += work_stride(), fetched = 0) {
      const Tile at = tile(work);
      const auto copy_a = a.at(at.batch, at.row);
      for (int step = 0; step < steps_; ++step, ring.advance()) {
        if (step >= fetched) {
          emptied(ring.slot).wait(ring.lap ^ 1);
          copy_b(ring.slot, at, step);
        }
        copy_a(stage(ring.slot), filled(ring.slot), first_step_ + step);
      }
    }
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
  INGOT_DEVICE void multiply(Sums& sums, Ring<kStages>& ring, int first_row, Issued all_issued) const {
    if constexpr (kSame<Element, f8e4m3>) {
      multiply_promoted(sums, ring, first_row);
    } else if constexpr (kSame<Element, i8>) {
      uint32_t whole[kSlabs][kTileN / 2];
      accumulate(whole, ring, first_row, all_issued);
      INGOT_EACH (slab, kSlabs) {
        INGOT_EACH (i, kTileN / 2)
          sums[slab][i] = Config::kKeepsIntegers ? bit_cast<float>(whole[slab][i]) : as_number(whole[slab][i]);
      }
    } else {
      accumulate(sums, ring, first_row, all_issued);
    }
  }

  // FP8's instructions keep about 14 bits of a sum, so each step starts a new one.
  INGOT_DEVICE void multiply_promoted(Sums& sums, Ring<kStages>& ring, int first_row) const {
    INGOT_EACH (slab, kSlabs) {
      INGOT_EACH (i, kTileN / 2) sums[slab][i] = 0;
    }
    float fresh[kTileN / 2];
#pragma unroll 1
    for (int step = 0; step < steps_; ++step, ring.advance()) {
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

  template <class Sum, class Issued>
  INGOT_DEVICE void accumulate(Sum (&sums)[kSlabs][kTileN / 2], Ring<kStages>& ring, int first_row,
                               Issued all_issued) const {
    int previous = 0;
    pin_registers(sums);
#pragma unroll 1
    for (int step = 0; step < steps_; ++step, ring.advance()) {
      const uint64_t a = describe_tile<128>(stage(ring.slot) + first_row * 128);
      const uint64_t b = describe_tile<128>(stage(ring.slot) + kBytesA);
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
      wait_for_products<1>();
      if (step > 0) release(previous);
      previous = ring.slot;
    }
    all_issued();
    wait_for_products<0>();
    pin_registers(sums);
    release(previous);
  }

  template <class Epilogue>
  INGOT_DEVICE void consume(int warp, Epilogue epilogue) const {
    const int group = warp / 4;
    const int first_row = kPingPong ? 0 : group * kSlabs * 64;
    const int turns = kPingPong ? kGroups : 1;
    Ring<kStages> ring;
    uint32_t turn_parity = group == 0 ? 1 : 0;
    if constexpr (kPingPong) ring.skip(group * steps_);
    if constexpr (kSplitK > 1) {
      const int own_units = (kUnits - rank_ + kSplitK - 1) / kSplitK;
      if (threadIdx.x % 32 == 0) signal(warp).arrive_expecting(own_units * kSplitK * kUnitBytes);
    }
    wait_for_earlier_kernels();
    let_next_kernel_start();

    for (int work = first_work() + (kPingPong ? group : 0) * work_stride(); work < work_count();
         work += turns * work_stride()) {
      Tile at = tile(work);
      at.row += first_row + warp % 4 * 16;
      const auto early = fetch_early(at, epilogue, std::make_index_sequence<kFetchEarly ? kOwnUnits : 0>());
      Sums sums;
      if constexpr (kPingPong) signal(group).wait(turn_parity);
      multiply(sums, ring, first_row, [&] {
        if (kPingPong && threadIdx.x % 32 == 0) signal(1 - group).arrive();
      });
      if constexpr (kPingPong) ring.skip(steps_);
      turn_parity ^= 1;
      finish(sums, at, warp, epilogue, early);
    }
  }

  // Where a unit starts, for the warp whose first row is at.row.
  static INGOT_DEVICE Tile unit_origin(Tile at, int unit) {
    constexpr int kPerSlab = kUnits / kSlabs;
    return {at.batch, at.row + unit / kPerSlab * 64 + unit % 2 * 8, at.column + unit % kPerSlab / 2 * 32};
  }

  // How many units' other operands fit in the spare registers.
  template <class Epilogue>
  static constexpr int kFitting = (sizeof(Sums) < 512 ? 704 : 448) / sizeof(std::declval<Epilogue>()(0, 0, 0));

  // An epilogue with many operands finishes a column in all slabs at once, so that none of them waits in registers.
  template <class Epilogue>
  INGOT_DEVICE int own_unit(int i) const {
    if constexpr (kSplitK > 1) return i * kSplitK + rank_;
    return kFitting<Epilogue> >= 4 ? i : i / 2 % kSlabs * (kUnits / kSlabs) + i / (2 * kSlabs) * 2 + i % 2;
  }

  INGOT_DEVICE bool has_result(int row) const {
    return row < sizes_.rows && (Config::kTaps == 1 || row % sizes_.line < sizes_.kept);
  }

  INGOT_DEVICE int result_row(int row) const {
    return Config::kTaps == 1 ? row : row / sizes_.line * sizes_.kept + min_of(row % sizes_.line, sizes_.kept - 1);
  }

  // Clamped, so that the loads need no branch and can be issued together.
  template <class Epilogue>
  INGOT_DEVICE auto fetch(Tile origin, Epilogue epilogue) const {
    const int lane = static_cast<int>(threadIdx.x % 32);
    return epilogue(origin.batch, result_row(min_of(origin.row + lane / 4, sizes_.rows - 1)),
                    min_of(origin.column + lane % 4 * 8, sizes_.columns - 8));
  }

  template <class T, int Count>
  struct Several {
    T at[Count];
  };

  template <class Epilogue, size_t... I>
  INGOT_DEVICE auto fetch_early(Tile at, Epilogue epilogue, std::index_sequence<I...>, int first = 0) const {
    if constexpr (sizeof...(I) == 0) {
      return 0;
    } else {
      return Several<decltype(fetch(at, epilogue)), sizeof...(I)>{
          {fetch(unit_origin(at, own_unit<Epilogue>(first + I)), epilogue)...}};
    }
  }

  // Where lane `quad * 4 + member` keeps half of its 8 sums. The twist keeps reads free of bank conflicts.
  static INGOT_DEVICE uint32_t staged_offset(int half, int quad, int member) {
    return half * 512 + (quad * 4 + (member ^ ((quad >> 1 & 1) | half << 1))) * 16;
  }

  template <class Put>
  static INGOT_DEVICE void stage_unit(const Sums& sums, int unit, Put put) {
    constexpr int kPerSlab = kUnits / kSlabs;
    const int lane = static_cast<int>(threadIdx.x % 32);
    const float* own = &sums[unit / kPerSlab][unit % kPerSlab / 2 * 16 + unit % 2 * 2];
    INGOT_EACH (half, 2) {
      put(staged_offset(half, lane / 4, lane % 4),
          float4{own[8 * half], own[8 * half + 1], own[8 * half + 4], own[8 * half + 5]});
    }
  }

  // Sums a unit's kSplitK staged parts in a fixed order, and gives each lane 8 columns of one row.
  template <class Finish>
  INGOT_DEVICE void finish_packs(uint32_t staged, Tile origin, const Finish& finish_pack) const {
    const int row = static_cast<int>(threadIdx.x % 32 / 4);
    const int pack = static_cast<int>(threadIdx.x % 4);
    float values[8];
    INGOT_EACH (part, kSplitK) {
      INGOT_EACH (member, 4) {
        const float2 pair =
            load_shared_pair(staged + part * kUnitBytes + staged_offset(pack / 2, row, member) + pack % 2 * 8);
        values[2 * member] = part == 0 ? pair.x : values[2 * member] + pair.x;
        values[2 * member + 1] = part == 0 ? pair.y : values[2 * member + 1] + pair.y;
      }
    }
    if (has_result(origin.row + row) && origin.column + pack * 8 < sizes_.columns) finish_pack(values);
  }

  // As finish_packs, but each lane takes one column, so that unaligned rows are still written in runs.
  template <class Epilogue>
  INGOT_DEVICE void finish_columns(uint32_t staged, Tile origin, Epilogue epilogue) const {
    const int column = static_cast<int>(threadIdx.x % 32);
    float values[8][1];
    INGOT_EACH (row, 8) {
      const uint32_t at =
          staged + staged_offset(column / 16, row, column % 8 / 2) + column / 8 % 2 * 8 + column % 2 * 4;
      values[row][0] = load_shared(at);
      INGOT_EACH (part, kSplitK - 1) values[row][0] += load_shared(at + (part + 1) * kUnitBytes);
    }
    if (origin.column + column >= sizes_.columns) return;
    // Without a branch for each row, their loads and stores overlap.
    const auto finish_rows = [&](bool has_all) {
      INGOT_EACH (row, 8) {
        if (has_all || has_result(origin.row + row))
          epilogue(origin.batch, result_row(origin.row + row), origin.column + column)(values[row]);
      }
    };
    Config::kTaps == 1 && has_result(origin.row + 7) ? finish_rows(true) : finish_rows(false);
  }

  template <class Epilogue, class Early>
  INGOT_DEVICE void finish(const Sums& sums, Tile at, int warp, Epilogue epilogue, const Early& early) const {
    if constexpr (kSplitK > 1) {
      INGOT_EACH (unit, kUnits) {
        const uint32_t slot = staging(warp) + (unit / kSplitK * kSplitK + rank_) * kUnitBytes;
        stage_unit(sums, unit,
                   [&](uint32_t offset, float4 four) { send(slot + offset, signal(warp), unit % kSplitK, four); });
      }
      signal(warp).wait(0);
    }
    // A batch of units loads its other operands together, before any of it is stored, as far as registers allow.
    constexpr int kBatch = kFetchEarly ? kOwnUnits
                                       : (kOwnUnits % 4 == 0 && kFitting<Epilogue> >= 4
                                              ? 4
                                              : (kOwnUnits % 2 == 0 && kFitting<Epilogue> >= 2 ? 2 : 1));
    INGOT_EACH (batch, kOwnUnits / kBatch) {
      const auto fetched = [&] {
        if constexpr (kFetchEarly) return early;
        if constexpr (!kFetchEarly)
          return fetch_early(at, epilogue, std::make_index_sequence<kLanes == 8 ? kBatch : 0>(), batch * kBatch);
      }();
      INGOT_EACH (member, kBatch) {
        const int i = batch * kBatch + member;
        const uint32_t staged = staging(warp) + (kSplitK > 1 ? i * kSplitK : i % 2) * kUnitBytes;
        if constexpr (kSplitK == 1) {
          stage_unit(sums, own_unit<Epilogue>(i),
                     [&](uint32_t offset, float4 four) { store_shared(staged + offset, four); });
          __syncwarp();
        }
        if (own_unit<Epilogue>(i) >= kUnits) break;
        if constexpr (kLanes == 8) finish_packs(staged, unit_origin(at, own_unit<Epilogue>(i)), fetched.at[member]);
        if constexpr (kLanes == 1) finish_columns(staged, unit_origin(at, own_unit<Epilogue>(i)), epilogue);
      }
    }
  }

  GemmSizes sizes_;
  BandedTiles<2048 / (kTileM * kMulticast)> tiles_;
  int rank_;
  int first_step_, steps_;
  uint32_t stages_;
};

}  // namespace ingot_device
