#pragma once

#include "codegen/kernels/tile/tile_writer.h"

namespace ingot {

// The lambda that a GEMM template calls for `sums` results at a time; see portable_gemm.h.
std::string epilogue_function(KernelBuilder& builder, const Group& group, Expr batches, Expr rows, Expr columns,
                              int sums, bool batches_share_rows = false);

}  // namespace ingot
