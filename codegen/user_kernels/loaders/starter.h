#pragma once

#include "codegen/user_kernels/loaders/toolbox.h"

namespace ingot {

// Whether the file's name says that it holds kernels: CUDA C++, HIP, or a binary of either vendor.
bool is_kernel_file(const Path& file);

// The device that a file is for, and the architecture of the best code in a binary. A source has none.
struct KernelFileTarget {
  std::string device;
  std::optional<std::string> architecture;
};
KernelFileTarget target_of(const Path& file);

// A plan for the file's first kernel, under comments that list them all. It guesses that each tensor is a vector.
std::string starter_plan(const Path& file, const Target& target, Toolbox& toolbox);

// Each file of a CUDA source that changes for an AMD target, as it is compiled.
std::string retargeted_text(const Path& file, const Target& target, Toolbox& toolbox);

}  // namespace ingot
