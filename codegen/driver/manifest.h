#pragma once

#include <string>

#include "codegen/support/files.h"
#include "codegen/support/json.h"
#include "codegen/support/text.h"

namespace ingot {

inline constexpr const char* kManifestFile = "bundle.json";

// Refuses a folder that is not a bundle, or is one from a later Ingot.
Json read_manifest(const Path& folder);

}  // namespace ingot
