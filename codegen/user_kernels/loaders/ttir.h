#pragma once

#include "codegen/user_kernels/plan_file/signature.h"

namespace ingot {

// The parameters of the kernel in Triton's IR, with what it assumes of them and which pointers it writes through.
// Triton's metadata has none of that. The hidden scratch pointers are not among them.
Signature parse_ttir(std::string_view text);

}  // namespace ingot
