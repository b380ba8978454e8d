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

// Runs one launch at a time, and shows what each has written.
using WriteObserver = std::function<void(size_t launch, const std::string& layer, const NamedTensors& written)>;
void observe_writes(Session& session, const Json& manifest, const NamedTensors& inputs, const WriteObserver& observer);

// Runs one launch at a time, and looks for NaNs and infinities. With `dump`, what each writes goes into the folder.
WatchedRun run_watched(Session& session, const Json& manifest, const NamedTensors& inputs,
                       const std::optional<Path>& dump);

}  // namespace ingot
