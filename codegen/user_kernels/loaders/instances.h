#pragma once

#include "codegen/user_kernels/loaders/user_kernel.h"

namespace ingot {

// Likely instances of a kernel template, such as "scale<float, 4>", the likeliest first.
std::vector<std::string> guess_instances(const KernelTemplate& kernel);

}  // namespace ingot
