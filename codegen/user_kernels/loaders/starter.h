#pragma once

#include "codegen/user_kernels/loaders/kernel_files.h"

namespace ingot {

// A plan for the file's first kernel, under comments that list them all. It guesses that each tensor is a vector.
std::string starter_plan(const Path& file, const Target& target, Toolbox& toolbox);

// The first device that edits CUDA C++ into a language of its own.
const DeviceOpOverrides& retargeting_device();

// Each file of a CUDA source that changes for such a device, as it is compiled.
std::string retargeted_text(const Path& file, const Target& target, Toolbox& toolbox);

}  // namespace ingot
