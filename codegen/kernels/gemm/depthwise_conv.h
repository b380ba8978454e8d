#pragma once

#include "codegen/kernels/builder/group.h"

namespace ingot {

// The node that must be in memory for the convolution to read its image with channels side by side.
NodeId depthwise_image_holder(const Graph& graph, NodeId conv);

void generate_depthwise_conv(const Lowering& lowering, const Group& group);

}  // namespace ingot
