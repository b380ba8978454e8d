// A product of very few rows, whose time is that of reading its weights. A block keeps all the rows in shared memory
// and takes 16 outputs at a time; its warps share their depth, each with a ring of its own, so they seldom meet at
// a barrier, and never wait for another block.
//
// Config supplies, beside what streamed_weights.h asks:
//   kRows           the most rows: up to 8
//   kBlocks, kWarps the grid, and the warps of a block that multiply
//   kStages         pieces in each warp's ring
//   kTogether       units of 16 outputs whose sums are finished at once
//   kLanes          columns that one call of the epilogue takes: 8, or 1 where rows are not aligned
//   kIsStored       no earlier kernel writes the weights, so they are fetched before those finish
//   kReadsAhead     one more warp keeps memory busy until then
//   kSharedBytes    what the launch provides
#pragma once

#include "read_ahead.h"
#include "reduce.h"
#include "ring.h"
#include "scaled_epilogue.h"
#include "streamed_weights.h"

namespace ingot_device {

// Stands for a pointer to dense rows, and leaves room between them.
template <class T, int Depth, int StrideBytes>
struct SpacedRows {
  char* start;

  INGOT_DEVICE T* operator+(i64 offset) const {
    const auto at = static_cast<unsigned>(offset);
    return reinterpret_cast<T*>(start + at / Depth * StrideBytes) + at % Depth;
  }
  INGOT_DEVICE T& operator[](i64 offset) const { return *(*this + offset); }
};

template <class Config, class Weights, class Pieces>
class StreamedGemm {
  static constexpr int kRows = Config::kRows;
  static constexpr int kBlocks = Config::kBlocks;
  static constexpr int kWarps = Config::kWarps;
  static constexpr int kStages = Config::kStages;
  static constexpr int kTogether = Config::kTogether;
  static constexpr int kLanes = Config::kLanes;

  static constexpr int kUnits = (Config::kOutputs + 15) / 16;
  static constexpr int kTurns = (Weights::kPieces + kWarps - 1) / kWarps;
  static constexpr int kUsedRowBytes = Config::kDepth * Config::kRowElementBytes;
  static constexpr int kRowStride = Weights::kPieces * Weights::kRowBytesOfPiece + Weights::kRowPadding;
  static constexpr int kFactorsAt = kWarps * kStages * Weights::Tile::kBytes;
  static constexpr int kRowsAt = kFactorsAt + kWarps * kStages * Weights::kFactorBytes;
  static constexpr int kSumsAt = kRowsAt + kRows * kRowStride;
  static constexpr int kWarpSums = kTogether * kRows * 16;
  static constexpr int kBarriersAt = kSumsAt + kWarps * kWarpSums * 4;
  static constexpr int kFlagAt = kBarriersAt + kWarps * kStages * 8;
  static_assert(kFlagAt + 16 <= Config::kSharedBytes && kWarpSums / kLanes <= kWarps * kWarpSize);

  // A warp's place in its sequence of pieces.
  struct Cursor {
    int unit = static_cast<int>(blockIdx.x);
    int turn = 0;

    INGOT_DEVICE void advance() {
      if (++turn < kTurns) return;
      turn = 0;
      unit += kBlocks;
    }
  };

 public:
  INGOT_DEVICE StreamedGemm(int rows, Weights weights, Pieces pieces, Span following)
      : rows_(rows),
        weights_(weights),
        pieces_(pieces),
        following_(following.part(blockIdx.x, kBlocks)),
        warp_(warp_index()) {}

  template <class T>
  static INGOT_DEVICE SpacedRows<T, Config::kDepth, kRowStride> staged_rows() {
    return {Pieces::memory() + kRowsAt};
  }

  // Returns whether this thread goes on, to wait for earlier kernels and stage the rows.
  INGOT_DEVICE bool start() {
    if (warp_ < kWarps) pieces_.template open<kStages>(Pieces::memory() + kBarriersAt + warp_ * kStages * 8);
    if (warp_ < kWarps && Config::kIsStored != 0) fill_ring();
    if constexpr (Config::kReadsAhead != 0) {
      if (threadIdx.x == 0) *has_waited() = 0;
      __syncthreads();
      if (threadIdx.x == kWarps * kWarpSize) read_ahead();
      if (warp_ == kWarps) return false;
    }
    constexpr unsigned kSpareChunks = (kRowStride - kUsedRowBytes) / 16;
    for (unsigned i = threadIdx.x; i < kRows * kSpareChunks; i += kWarps * kWarpSize) {
      char* row = Pieces::memory() + kRowsAt + i / kSpareChunks * kRowStride;
      *reinterpret_cast<Words<16>*>(row + kUsedRowBytes + i % kSpareChunks * 16) = {};
    }
    return true;
  }

  INGOT_DEVICE void wait() {
    wait_for_earlier_kernels();
    if (Config::kReadsAhead != 0 && threadIdx.x == 0) fetch_and_add(has_waited(), 1);
    if (Config::kIsStored == 0) fill_ring();
  }

  // epilogue(0, m, n) loads what it needs, and returns a function that takes the kLanes sums from column n on.
  template <class Epilogue>
  INGOT_DEVICE void run(Epilogue epilogue) {
    const int own = static_cast<int>(threadIdx.x) * kLanes;
    const int row = own / 16 % kRows;
    for (auto first = static_cast<int>(blockIdx.x); first < kUnits; first += kTogether * kBlocks) {
      __syncthreads();
      const int column = (first + own / (16 * kRows) * kBlocks) * 16 + own % 16;
      const auto finish = epilogue(0, min_of(row, rows_ - 1), min_of(column, Config::kOutputs - kLanes));
#pragma unroll 1
      for (int i = 0; i < kTogether && first + i * kBlocks < kUnits; ++i) multiply_unit(i);
      __syncthreads();
      if (own >= kWarpSums || row >= rows_ || column >= Config::kOutputs) continue;
      Pack<float, kLanes> whole = load<kLanes>(sums_of(0) + own);
      INGOT_EACH (other, kWarps - 1) {
        const Pack<float, kLanes> part = load<kLanes>(sums_of(other + 1) + own);
        INGOT_EACH (i, kLanes) whole.at[i] += part.at[i];
      }
      finish(whole.at);
    }
  }

 private:
  static INGOT_DEVICE float* sums_of(int warp) {
    return reinterpret_cast<float*>(Pieces::memory() + kSumsAt) + warp * kWarpSums;
  }
  static INGOT_DEVICE uint32_t* has_waited() { return reinterpret_cast<uint32_t*>(Pieces::memory() + kFlagAt); }
  INGOT_DEVICE char* stage(int slot) const {
    return Pieces::memory() + (warp_ * kStages + slot) * Weights::Tile::kBytes;
  }
  INGOT_DEVICE char* factors(int slot) const {
    return Pieces::memory() + kFactorsAt + (warp_ * kStages + slot) * Weights::kFactorBytes;
  }
  INGOT_DEVICE bool has_piece(int turn) const {
    return Weights::kPieces % kWarps == 0 || turn * kWarps + warp_ < Weights::kPieces;
  }

  INGOT_DEVICE void fill_ring() {
#pragma unroll 1
    for (int slot = 0; slot < kStages; ++slot) fetch_next(slot);
  }

  INGOT_DEVICE void fetch_next(int slot) {
    const int piece = next_.turn * kWarps + warp_;
    if (next_.unit < kUnits) {
      pieces_.copy(copies_, weights_, slot, stage(slot), next_.unit * 16, piece);
      if (has_piece(next_.turn)) weights_.copy_factors(copies_, factors(slot), next_.unit * 16, piece);
    }
    copies_.commit();
    next_.advance();
  }

  INGOT_DEVICE void multiply_unit(int place) {
    const int lane = static_cast<int>(threadIdx.x % kWarpSize);
    float sums[4] = {};
#pragma unroll 1
    for (int turn = 0; turn < kTurns; ++turn) {
      // The next kernel's first loads should fall in the gap between the two, so it may start when this one's loads
      // end.
      if (--left_ <= kStages) let_next_kernel_start();
      copies_.template wait<kStages - 1>();
      pieces_.wait(ring_.slot, ring_.lap);
      sync_warp();
      const char* rows = Pieces::memory() + kRowsAt + (turn * kWarps + warp_) * Weights::kRowBytesOfPiece;
      if (has_piece(turn)) {
        Weights::multiply(sums, Weights::read(stage(ring_.slot), factors(ring_.slot)),
                          [&](int row) { return rows + row % kRows * kRowStride; });
      }
      sync_warp();
      fetch_next(ring_.slot);
      ring_.advance();
    }
    INGOT_EACH (i, 4) {
      const int row = lane % 4 * 2 + i % 2;
      if (row < kRows) sums_of(warp_)[(place * kRows + row) * 16 + lane / 4 + i / 2 * 8] = sums[i];
    }
  }

  // The block's own weights after those in its rings, in the order of their use, and then its share of the next.
  INGOT_DEVICE void read_ahead() const {
    constexpr int kRun = kWarps * 128;
    Pacer pacer(has_waited(), Config::kIsStored != 0 ? kRowsAt / 2 : 0);
    Cursor at;
    INGOT_EACH (slot, Config::kIsStored != 0 ? kStages : 0) at.advance();
    for (; at.unit < kUnits; at.advance()) {
      const int bytes = min_of(kRun, Weights::kRowBytes - at.turn * kRun);
#pragma unroll 1
      for (int row = at.unit * 16; row < at.unit * 16 + 16; row += 4) {
        if (!pacer.may_ask(4 * bytes)) return;
        INGOT_EACH (i, 4)
          Span{weights_.row(min_of(row + i, Config::kOutputs - 1)), Weights::kRowBytes}.ask_for(at.turn * kRun, kRun);
      }
    }
    for (int next = 0; next < following_.bytes && pacer.may_ask(4096); next += 4096) following_.ask_for(next, 4096);
  }

  int rows_;
  Weights weights_;
  Pieces pieces_;
  Span following_;
  int warp_;
  SharedCopies copies_;
  Cursor next_;
  Ring<kStages> ring_;
  int left_ = static_cast<int>((kUnits - blockIdx.x + kBlocks - 1) / kBlocks) * kTurns;
};

template <class Config, class Weights, class Pieces>
INGOT_DEVICE StreamedGemm<Config, Weights, Pieces> streamed_gemm(int rows, Weights weights, Pieces pieces,
                                                                 Span following) {
  return {rows, weights, pieces, following};
}

}  // namespace ingot_device
