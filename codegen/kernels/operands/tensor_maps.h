// Operands that the copy engine (TMA) reads.
#pragma once

#include "codegen/kernels/builder/group.h"

namespace ingot {

// The stride of the first `count` axes taken as one, if they can be.
std::optional<Expr> merged_stride(const Strided& layout, const Shape& shape, size_t count);

// Where the copy engine can read a node: in the tensor that it views if the strides allow, else in its own buffer.
// `merged_axes` leading axes must be addressable as one.
StridedSource copyable_source(const Graph& graph, NodeId id, size_t merged_axes = 0);

// Its strides as a tensor map takes them: from the second innermost axis out.
std::vector<Expr> map_strides(const StridedSource& source, const Shape& shape);

}  // namespace ingot
