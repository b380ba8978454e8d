// An epilogue in three parts, so that what rows or columns share is loaded once for a tile.
// See runtime/shipped/kernels/hopper_results.cuh.
#pragma once

#include "codegen/kernels/gemm/contraction.h"

namespace ingot {

struct EpilogueText {
  std::string text;
  int fetched_bytes;  // What one call keeps in registers of its own loads.
  bool columns_are_weights = false;
};

inline bool can_share_epilogue(const Contraction& contraction) {
  return contraction.lanes() == 8 && !contraction.bytes;
}

// For 8 columns at a time. It also does its part of any statistics that the lowering hands on.
EpilogueText sharing_epilogue(KernelBuilder& builder, const Group& group, const Contraction& contraction);

// Whether the epilogue reads these buffers, which have an element for each row, only at the row of its result.
bool reads_only_own_row(const Lowering& lowering, const Group& group, const std::set<BufferId>& buffers);

}  // namespace ingot
