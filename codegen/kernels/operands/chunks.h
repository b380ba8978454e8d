// Operands that threads copy in chunks of 16 bytes. See runtime/shipped/kernels/warp_tiles.h.
#pragma once

#include "codegen/kernels/tile/tile_writer.h"

namespace ingot {

// The elements in 16 bytes. They must divide an operand's last axis.
inline int chunk_elements(DType dtype) { return 16 / byte_size(dtype); }

// The node that an operand is read from: the one that it views if each chunk lies whole and aligned there, else itself.
NodeId chunk_holder(const Graph& graph, NodeId operand);

// A lambda that gives the operand's Chunks. It takes `outer`, a row and a chunk. `outer` has a variable for each
// leading axis, or one for them all.
std::string chunk_function(KernelBuilder& builder, NodeId operand, const std::vector<LambdaVariable>& outer);

}  // namespace ingot
