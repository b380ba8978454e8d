#pragma once

#include "codegen/kernels/tile/tile_writer.h"

namespace ingot {

// A contraction's results, of which an epilogue takes `sums` neighbours at a time.
struct EpilogueResults {
  Expr batches, rows, columns;
  int sums;
  bool batches_share_rows = false;
};

// The lambda that a GEMM template calls for them; see portable_gemm.h.
std::string epilogue_function(KernelBuilder& builder, const Group& group, const EpilogueResults& results);
// Likewise for unaligned rows, from a column whose place in the result is aligned; see hopper_windows.cuh.
std::string window_epilogue_function(KernelBuilder& builder, const Group& group, const EpilogueResults& results);

// Its steps. The first declares the variables `batch`, `m` and `pack`, and gives the members' position.
Expr declare_position(TileWriter& tile, const Group& group, const EpilogueResults& results);
void write_epilogue(TileWriter& tile, const Group& group, Expr position);
// `shared` names the values that the caller gives after the sums.
std::string epilogue_text(TileWriter& tile, const Group& group, int sums, const std::vector<std::string>& shared = {});

}  // namespace ingot
