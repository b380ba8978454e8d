#pragma once

// Launches in which each thread handles a few neighbouring elements on its own.

#include <functional>
#include <string>

#include "codegen/kernels/tile/tile_writer.h"

namespace ingot {

struct ElementLaunch {
  std::string family;
  std::string layer;
  Expr count;
  TileWriter::Options options = {};
  std::string problem = {};
};

// `fill` writes a thread's work, given its elements' positions.
void launch_over_elements(const Lowering& lowering, const ElementLaunch& launch,
                          const std::function<void(TileWriter&, Expr position)>& fill);

// A temporary, and the launch that clears it.
BufferId add_zeros(const Lowering& lowering, const std::string& name, DType dtype, Expr count,
                   const std::string& layer);

Expr innermost_size(const Shape& shape);

// Lanes that cross rows make index arithmetic dear, so they follow the innermost axis where that has any.
int lanes_for(const Shape& shape, DType dtype);

// Adds a launch that turns the group's transposed reads around in shared memory, if it has any worth that.
bool try_transposing(const Lowering& lowering, const Group& group);

}  // namespace ingot
