// Finds where each declaration of a file starts and ends, with no knowledge of the names in it.
#pragma once

#include <cstdint>
#include <span>

#include "codegen/user_kernels/extensions/tokens.h"

namespace ingot {

struct Outlined {
  enum class Kind : uint8_t { kFunction, kClass, kOther };

  Kind kind = Kind::kOther;
  std::string_view name = {};  // Empty where it has none that is plain to see.
  std::span<const Token> tokens = {};
  std::span<const Token> head = {};  // What comes before a function's or a class's body.
  std::vector<Outlined> members = {};
};

// Namespaces and extern blocks are looked into, and are not themselves listed.
std::vector<Outlined> outline(std::span<const Token> tokens);

}  // namespace ingot
