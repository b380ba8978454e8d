// A user's CUDA source as HIP. ingot-clang finds the edits, and the user's files stay as they are on disk.
#pragma once

#include "codegen/user_kernels/toolbox/toolbox.h"

namespace ingot {

// Takes a unit with nvcc's flags. One whose files include HIP's headers is HIP already, and only its flags change.
// Throws for what cannot run on an AMD GPU, with each line, and leaves its warnings with the toolbox.
Unit retarget_to_hip(Unit unit, const Target& target, Toolbox& toolbox);

}  // namespace ingot
