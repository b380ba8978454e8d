#pragma once

#include <string>
#include <string_view>

namespace ingot {

// Why an operator such as "aten.nonzero.default" cannot be compiled, and what to do instead.
std::string_view advice_for(const std::string& target);

}  // namespace ingot
