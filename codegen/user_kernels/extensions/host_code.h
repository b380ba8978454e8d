// Tells an extension's host code, which needs PyTorch, from its kernels and what they use.
#pragma once

#include <string>

#include "codegen/user_kernels/extensions/outline.h"

namespace ingot {

struct Cut {
  const Outlined* declaration;
  // For device code: the name that it lacks, and the token that leads there.
  std::string lacks = {};
  const Token* where = nullptr;
};

// What must go for the rest to compile with only `stand_ins`, the tokens of what replaces PyTorch's headers.
std::vector<Cut> find_cuts(const std::vector<const Outlined*>& declarations,
                           const std::vector<const Directive*>& macros, const Tokens& stand_ins);

// Whether the token starts a name of PyTorch's or pybind11's.
bool is_torch_name(std::span<const Token> tokens, size_t at);

}  // namespace ingot
