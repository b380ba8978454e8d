#pragma once

#include "codegen/user_kernels/loaders/user_kernel.h"

namespace ingot {

struct Geometry {
  std::array<Expr, 3> grid;  // In blocks.
  Extent block;
  Extent cluster;
  Expr shared_bytes;
  bool cooperative;
};

// Reads a launch's sizes, takes what it leaves out from the kernel, and refuses what the kernel or the target cannot
// run.
Geometry read_geometry(const Setting& launch, const UserKernel& kernel, const Scope& scope, const Target& target);

}  // namespace ingot
