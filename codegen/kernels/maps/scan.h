#pragma once

#include <functional>
#include <string>

#include "codegen/kernels/tile/tile_writer.h"

namespace ingot {

// Inclusive scans of the rows of `result`, whose elements `read` gives by their row-major offset.
struct ScanProblem {
  std::string layer;
  Combine combine;
  BufferId result;
  std::function<TileWriter::Operand(TileWriter&, Expr offset, Expr predicate)> read;
  Expr condition = 1;
};

void add_scan(const Lowering& lowering, const ScanProblem& problem);

}  // namespace ingot
