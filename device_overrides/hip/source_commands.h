// How Clang is run on a user's HIP source.
#pragma once

#include "codegen/user_kernels/toolbox/toolbox.h"

namespace ingot {

// For ingot-clang.
Invocation hip_reading_flags(const Unit& unit, const Target& target, Toolbox& toolbox);
// Leaves a code object.
Invocation hip_compile_command(const Unit& unit, const Target& target, Toolbox& toolbox);

}  // namespace ingot
