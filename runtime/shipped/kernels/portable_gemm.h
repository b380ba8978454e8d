// A matrix product for every target, type and layout.
#pragma once

#include "packed_rows.h"
#include "row_groups.h"

namespace ingot_device {

// Each block computes one tile. read_a(batch, m, k) and read_b(batch, n, k) give elements in type T.
// epilogue(batch, m, n) returns a function that takes the Lanes sums from column n on.
template <class T, int TileM, int TileN, int Lanes>
struct PortableGemm {
  static constexpr int kDepth = 32;
  static constexpr int kEachM = TileM >= 32 ? 4 : 1;
  static constexpr int kEachN = 4;
  static constexpr int kThreads = TileM / kEachM * (TileN / kEachN);

  template <int Rows, class Index, class Read>
  static INGOT_DEVICE void stage(T (&tile)[kDepth][Rows + 4], Read read, Index batch, Index first, Index rows, Index k,
                                 Index depth) {
    for (int i = static_cast<int>(threadIdx.x); i < Rows * kDepth; i += kThreads) {
      const int row = i / kDepth;
      const int step = i % kDepth;
      tile[step][row] = first + row < rows && k + step < depth ? T(read(batch, first + row, k + step)) : T(0);
    }
  }

  template <class Index, class ReadA, class ReadB, class Epilogue>
  static INGOT_DEVICE void run(Index rows, Index columns, Index depth, ReadA read_a, ReadB read_b, Epilogue epilogue) {
    const Index across = (columns + TileN - 1) / TileN;
    const Index down = (rows + TileM - 1) / TileM;
    compute_tile<Index>(Index(blockIdx.x) / across / down, Index(blockIdx.x) / across % down * TileM, rows, columns,
                        depth, read_a, read_b, epilogue);
  }

  // Each group of rows has its own batch of b. The grid has room for the most tiles that they could make.
  template <class Index, int Count, class ReadA, class ReadB, class Epilogue>
  static INGOT_DEVICE void run(RowGroups<Count> groups, Index columns, Index depth, ReadA read_a, ReadB read_b,
                               Epilogue epilogue) {
    const GroupTile tile = groups.template find<TileM>(static_cast<int>(blockIdx.x / ((columns + TileN - 1) / TileN)));
    if (tile.end_row > 0)
      compute_tile<Index>(tile.group, tile.first_row, tile.end_row, columns, depth, read_a, read_b, epilogue);
  }

  template <class Index, class ReadA, class ReadB, class Epilogue>
  static INGOT_DEVICE void compute_tile(Index batch, Index first_m, Index rows, Index columns, Index depth,
                                        ReadA read_a, ReadB read_b, Epilogue epilogue) {
    __shared__ T a[kDepth][TileM + 4];
    __shared__ T b[kDepth][TileN + 4];
    const Index first_n = Index(blockIdx.x) % ((columns + TileN - 1) / TileN) * TileN;
    const int own_m = static_cast<int>(threadIdx.x) / (TileN / kEachN) * kEachM;
    const int own_n = static_cast<int>(threadIdx.x) % (TileN / kEachN) * kEachN;

    T sums[kEachM][kEachN] = {};
    for (Index k = 0; k < depth; k += kDepth) {
      stage<TileM>(a, read_a, batch, first_m, rows, k, depth);
      stage<TileN>(b, read_b, batch, first_n, columns, k, depth);
      __syncthreads();
      INGOT_STEPS (step, kDepth) {
        INGOT_EACH (i, kEachM) {
          INGOT_EACH (j, kEachN) sums[i][j] = op::add(sums[i][j], op::mul(a[step][own_m + i], b[step][own_n + j]));
        }
      }
      __syncthreads();
    }
    INGOT_EACH (i, kEachM) {
      INGOT_EACH (j, kEachN / Lanes) {
        const Index m = first_m + own_m + i;
        const Index n = first_n + own_n + j * Lanes;
        T values[Lanes];
        INGOT_EACH (lane, Lanes) values[lane] = sums[i][j * Lanes + lane];
        if (m < rows && n < columns) epilogue(batch, m, n)(values);
      }
    }
  }
};

}  // namespace ingot_device
