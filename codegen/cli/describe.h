#pragma once

#include <string>

#include "codegen/support/json.h"

namespace ingot {

// What `ingot inspect` prints.
std::string describe_bundle(const Json& manifest);

}  // namespace ingot
