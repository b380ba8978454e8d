#pragma once

#include <set>
#include <string>

#include "codegen/support/json.h"

namespace ingot {

// The names in an exported graph that its outputs, or anything that it writes or checks, may depend on.
std::set<std::string> needed_names(const Json& body);

}  // namespace ingot
