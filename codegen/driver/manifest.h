#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/support/files.h"
#include "codegen/support/json.h"
#include "codegen/support/text.h"

namespace ingot {

inline constexpr const char* kManifestFile = "bundle.json";

// Refuses a folder that is not a bundle, or is one from a later Ingot.
// With an entry's name, the fields at the top are that entry's.
Json read_manifest(const Path& folder, const std::optional<std::string>& entry = {});
// The manifest as it is for each entry.
std::vector<Json> by_entry(const Json& manifest);

}  // namespace ingot
