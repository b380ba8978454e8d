// Times kernel configurations, and writes the fastest into a tuning file.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "codegen/driver/options.h"
#include "codegen/support/files.h"

namespace ingot {

struct TuneOptions {
  CompileOptions compile;
  std::optional<std::string> entry;
  std::vector<std::string> inputs;
  size_t candidates = 12;
  unsigned time_limit = 60;
};

struct TunedProblem {
  std::string problem;
  std::vector<std::pair<double, std::string>> timed;         // Microseconds and configuration, fastest first.
  std::vector<std::pair<std::string, std::string>> dropped;  // Configuration and reason.
  std::string modelled;                                      // The cost model's choice among those timed.
};

// Each trial runs in a process of `tool`, the ingot command.
void tune(const TuneOptions& options, const Path& tool, const std::function<void(const TunedProblem&)>& report);

}  // namespace ingot
