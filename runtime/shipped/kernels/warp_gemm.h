// A matrix product on warp-level matrix instructions. Each block computes one tile, fed by a ring of copies.
//
// Config supplies:
//   Element                      f16, bf16 or float
//   kTileM, kTileN, kRowBytes    the tile, and the depth of one step
//   kWarpsM, kWarpsN, kWarpsK    how warps share it; those along the depth are summed in a fixed order
//   kStages                      steps in the ring
//   kLanes                       columns that one call of the epilogue takes: 8, or 1 where rows are not aligned
//   kSharedBytes                 what the launch provides
#pragma once

#include "fma_tile.h"
#include "packed_rows.h"
#include "row_groups.h"
#include "tile_order.h"
#include "warp_tiles.h"

namespace ingot_device {

// Tile is WarpTile, or FmaTile for exact float32.
template <class Config, class Index, class Tile = WarpTile>
class WarpGemm {
  using Element = typename Config::Element;
  static constexpr int kTileM = Config::kTileM;
  static constexpr int kTileN = Config::kTileN;
  static constexpr int kWarpsM = Config::kWarpsM;
  static constexpr int kWarpsN = Config::kWarpsN;
  static constexpr int kWarpsK = Config::kWarpsK;
  static constexpr int kStages = Config::kStages;
  static constexpr int kLanes = Config::kLanes;
  static constexpr int kThreads = kWarpsM * kWarpsN * kWarpsK * kWarpSize;

  // A warp's share of a step, in Tiles.
  static constexpr int kDown = kTileM / kWarpsM / 16;
  static constexpr int kAcross = kTileN / kWarpsN / 16;
  static constexpr int kDeep = Config::kRowBytes / kWarpsK / Tile::kDepthBytes;

  using TileA = SharedTile<kTileM, Config::kRowBytes, kThreads>;
  using TileB = SharedTile<kTileN, Config::kRowBytes, kThreads>;
  static constexpr int kStageBytes = TileA::kBytes + TileB::kBytes;

  // The epilogue turns the sums around in the ring's memory, as many of each warp's slabs at once as fit.
  static constexpr int kStride = kTileN + 8;
  static constexpr int kFittingSlabs = Config::kSharedBytes / (kWarpsK * kWarpsM * 16 * kStride * 4);
  static constexpr int kSlabs = kFittingSlabs >= kDown ? kDown : (kFittingSlabs >= 2 ? 2 : 1);
  static constexpr int kStagedRows = kSlabs * kWarpsM * 16;
  static constexpr int kPacks = kStagedRows * kTileN / kLanes;
  static_assert(kStages * kStageBytes <= Config::kSharedBytes && kFittingSlabs >= 1 && kDown % kSlabs == 0);

  using Sums = float[kDown][kAcross][Tile::kValues];

 public:
  INGOT_DEVICE WarpGemm(Index rows, Index columns, Index chunks)
      : rows_(rows), columns_(columns), steps_((chunks + TileA::kChunks - 1) / TileA::kChunks) {}

  // a(batch, m, chunk) and b(batch, n, chunk) give Chunks, also past the operand's ends.
  // epilogue(batch, m, n) loads what it needs, and returns a function that takes the kLanes sums from column n on.
  template <class A, class B, class Epilogue>
  INGOT_DEVICE void run(A a, B b, Epilogue epilogue) {
    const auto down = static_cast<unsigned>((rows_ + kTileM - 1) / kTileM);
    const auto across = static_cast<unsigned>((columns_ + kTileN - 1) / kTileN);
    const TilePlace place = BandedTiles<1024 / kTileM>{gridDim.x / (down * across), down, across}[blockIdx.x];
    batch_ = Index(place.batch);
    first_row_ = Index(place.row) * kTileM;
    first_column_ = Index(place.column) * kTileN;
    let_next_kernel_start();
    wait_for_earlier_kernels();
    compute_tile(a, b, epilogue);
  }

  // Each group of rows has its own batch of b. The grid has room for the most tiles that they could make.
  template <int Count, class A, class B, class Epilogue>
  INGOT_DEVICE void run(RowGroups<Count> groups, A a, B b, Epilogue epilogue) {
    let_next_kernel_start();
    wait_for_earlier_kernels();
    const auto across = static_cast<unsigned>((columns_ + kTileN - 1) / kTileN);
    const GroupTile tile = groups.template find<kTileM>(static_cast<int>(blockIdx.x / across));
    batch_ = tile.group;
    first_row_ = tile.first_row;
    rows_ = tile.end_row;
    first_column_ = Index(blockIdx.x % across) * kTileN;
    if (rows_ > 0) compute_tile(a, b, epilogue);
  }

 private:
  template <class A, class B, class Epilogue>
  INGOT_DEVICE void compute_tile(A a, B b, Epilogue epilogue) const {
    Sums sums = {};
    accumulate(sums, a, b);
    INGOT_EACH (pass, kDown / kSlabs) {
      __syncthreads();
      stage_sums(sums, pass * kSlabs);
      __syncthreads();
      constexpr int kAtOnce = kPacks >= 4 * kThreads ? 4 : (kPacks + kThreads - 1) / kThreads;
#pragma unroll 1
      for (int first = 0; first < kPacks; first += kAtOnce * kThreads) {
        finish_packs<kAtOnce>(first + static_cast<int>(threadIdx.x), first_row_ + pass * kStagedRows, epilogue);
      }
    }
  }

  static INGOT_DEVICE int warp() { return static_cast<int>(threadIdx.x / kWarpSize); }
  static INGOT_DEVICE int warp_m() { return warp() % kWarpsM; }
  static INGOT_DEVICE int warp_n() { return warp() / kWarpsM % kWarpsN; }
  static INGOT_DEVICE int warp_k() { return kWarpsK == 1 ? 0 : warp() / (kWarpsM * kWarpsN); }
  static INGOT_DEVICE TileA tile_a(int slot) { return {block_memory() + slot * kStageBytes}; }
  static INGOT_DEVICE TileB tile_b(int slot) { return {tile_a(slot).start + TileA::kBytes}; }
  static INGOT_DEVICE float* staged(int part, int row, int column) {
    return reinterpret_cast<float*>(block_memory()) + (part * kStagedRows + row) * kStride + column;
  }

  template <class A, class B>
  INGOT_DEVICE void accumulate(Sums& sums, A a, B b) const {
    SharedCopies copies;
    const auto copy_during = [&](int slot, Index step, auto work) {
      const Index first = step * TileA::kChunks;
      const auto of_a =
          tile_a(slot).fill(copies, [&](int row, int chunk) { return a(batch_, first_row_ + row, first + chunk); });
      const auto of_b =
          tile_b(slot).fill(copies, [&](int row, int chunk) { return b(batch_, first_column_ + row, first + chunk); });
      copies.commit();
      work();
      of_a.land();
      of_b.land();
    };
#pragma unroll 1
    for (int step = 0; step < kStages - 1; ++step) copy_during(step, step, [] {});
    int slot = 0;
    int free_slot = kStages - 1;
#pragma unroll 1
    for (Index step = 0; step < steps_; ++step) {
      copies.template wait<kStages - 2>();
      __syncthreads();
      copy_during(free_slot, step + kStages - 1, [&] { multiply(sums, slot); });
      free_slot = slot;
      slot = slot + 1 == kStages ? 0 : slot + 1;
    }
    // The zeros copied past the end must not arrive among the staged sums.
    copies.template wait<0>();
  }

  static INGOT_DEVICE void multiply(Sums& sums, int slot) {
    // A step of plain multiply-adds would outgrow the instruction cache.
    if constexpr (kSame<Tile, FmaTile>) {
#pragma unroll 2
      for (int k = 0; k < kDeep; ++k) multiply_slice(sums, slot, warp_k() * kDeep + k);
    } else {
      INGOT_EACH (k, kDeep) multiply_slice(sums, slot, warp_k() * kDeep + k);
    }
  }

  static INGOT_DEVICE void multiply_slice(Sums& sums, int slot, int depth) {
    const auto load_left = [&](int i) {
      return Tile::template load_left<Element>(tile_a(slot).template place<Tile>(i * kWarpsM + warp_m(), depth));
    };
    decltype(load_left(0)) left[kDown];
    INGOT_EACH (i, kDown) left[i] = load_left(i);
    INGOT_EACH (j, kAcross) {
      const auto right =
          Tile::template load_right<Element>(tile_b(slot).template place<Tile>(j * kWarpsN + warp_n(), depth));
      INGOT_EACH (i, kDown) Tile::template multiply<Element>(sums[i][j], left[i], right);
    }
  }

  static INGOT_DEVICE void stage_sums(const Sums& sums, int first_slab) {
    INGOT_EACH (i, kSlabs) {
      INGOT_EACH (j, kAcross) {
        INGOT_EACH (run, Tile::kValues / Tile::kRun) {
          const int value = run * Tile::kRun;
          const int row = (i * kWarpsM + warp_m()) * 16 + Tile::row(Tile::own_row(value));
          const int column = (j * kWarpsN + warp_n()) * 16 + Tile::column(value);
          store_run<Tile>(staged(warp_k(), row, column), sums[first_slab + i][j], value);
        }
      }
    }
  }

  // The recursion puts the loads of all Count packs before the first store. They are clamped, so they need no branch.
  template <int Count, class Epilogue>
  INGOT_DEVICE void finish_packs(int pack, Index top, Epilogue epilogue) const {
    const int row = pack / (kTileN / kLanes);
    const int column = pack % (kTileN / kLanes) * kLanes;
    const auto finish =
        epilogue(batch_, min_of(top + row, rows_ - 1), min_of(first_column_ + column, columns_ - kLanes));
    if constexpr (Count > 1) finish_packs<Count - 1>(pack + kThreads, top, epilogue);
    if (pack >= kPacks || top + row >= rows_ || first_column_ + column >= columns_) return;
    Pack<float, kLanes> total = load<kLanes>(staged(0, row, column));
    INGOT_EACH (part, kWarpsK - 1) {
      const Pack<float, kLanes> more = load<kLanes>(staged(part + 1, row, column));
      INGOT_EACH (lane, kLanes) total.at[lane] += more.at[lane];
    }
    finish(total.at);
  }

  Index rows_, columns_, steps_;
  Index batch_ = 0, first_row_ = 0, first_column_ = 0;
};

}  // namespace ingot_device
