#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "codegen/shape/expr.h"

namespace ingot {

// Gives the value of a name, or throws. A name includes its accessors, as in L['x'].size()[0].
using NameResolver = std::function<Expr(const std::string&)>;

// Reads Python's infix arithmetic and sympy's `srepr`, the two forms in which PyTorch writes sizes.
Expr parse_expr(std::string_view text, const NameResolver& resolve);

// Applies a function by the name that Python, sympy or the `operator` module gives it. Throws on an unknown one.
Expr apply_size_function(const std::string& name, const std::vector<Expr>& arguments);
bool is_size_function(const std::string& name);

// Reads NAME=MIN:MAX and NAME=N.
using SizeRanges = std::map<std::string, Range>;
SizeRanges parse_size_ranges(const std::vector<std::string>& texts);

}  // namespace ingot
