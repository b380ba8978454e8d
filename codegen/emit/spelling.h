// How NAME.cpp spells its values, and keeps its lines short.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <vector>

#include "codegen/shape/expr.h"
#include "codegen/support/dtype.h"

namespace ingot {

// A value with the name of the field or parameter that takes it. Bundles are C++17, which cannot designate fields.
template <class T>
std::string named(std::string_view name, const T& value) {
  return fmt::format("/*{}=*/{}", name, value);
}

std::string braced(const std::vector<std::string>& values);
std::string cpp_list(const std::vector<Expr>& values);

// The runtime's constant for a type.
std::string type_constant(DType dtype);

// Breaks long lines of C++ between their outermost items.
std::string wrapped(std::string_view code);

}  // namespace ingot
