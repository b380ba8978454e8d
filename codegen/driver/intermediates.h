#pragma once

#include <optional>
#include <string>

#include "codegen/driver/session.h"
#include "codegen/support/json.h"

namespace ingot {

struct WatchedRun {
  NamedTensors outputs;
  // Where the first NaN and the first infinity appeared, in order; empty if there was neither.
  std::vector<std::string> findings;
};

// Runs one launch at a time, and looks at what each writes. With `dump`, that also goes into the folder.
WatchedRun run_watched(Session& session, const Json& manifest, const NamedTensors& inputs,
                       const std::optional<Path>& dump);

}  // namespace ingot
