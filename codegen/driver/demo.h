// The small transformer that is built into the tool.
#pragma once

#include "codegen/driver/options.h"
#include "codegen/support/files.h"

namespace ingot {

void compile_demo(const ModelOptions& options, const Path& bundle);

// Runs the bundle, and gives its relative error against PyTorch's result.
double check_demo(const Path& bundle, double tolerance);

}  // namespace ingot
