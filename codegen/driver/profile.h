// Times each launch of a bundle.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "device_overrides/overrides.h"

namespace ingot {

struct ProfileOptions {
  std::string bundle;
  std::optional<std::string> inputs;
  std::optional<std::string> outputs;
  std::optional<std::string> trace;
  unsigned time_limit = 0;
  int device = 0;
};

struct Timed {
  std::string layer, kernel, problem;
  double bytes = 0, flops = 0, microseconds = 0;
};

struct Profile {
  Target target;
  std::vector<Timed> launches;
};

Profile profile(const ProfileOptions& options);

// Repeated blocks count as one layer: "h.3.mlp" goes under "h.*.mlp". The last row is the total.
std::vector<Timed> by_layer(const std::vector<Timed>& launches);

}  // namespace ingot
