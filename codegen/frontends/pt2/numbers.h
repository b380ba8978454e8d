// Python's arithmetic on floats that depend on data. Sizes have theirs in shape/parse.h.
#pragma once

#include <string>

#include "codegen/frontends/call.h"

namespace ingot {

bool is_number_function(const std::string& name);
Value apply_number_function(const std::string& name, const Call& call);

}  // namespace ingot
