// Times each launch of a bundle.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "device_overrides/overrides.h"

namespace ingot {

struct ProfileOptions {
  std::string bundle;
  std::optional<std::string> entry;
  std::vector<std::string> inputs;
  std::optional<std::string> outputs;
  std::optional<std::string> trace;
  bool overlapped = false;
  unsigned time_limit = 0;
  int device = 0;
};

struct Timed {
  std::string layer, kernel, problem;
  double bytes = 0, flops = 0;
  double least = 0;  // The microseconds that memory or arithmetic needs at its peak; 0 where that is not known.
  double microseconds = 0;
  int launches = 1;

  // What is read from the cache can beat memory's peak.
  double lost() const { return least > 0 ? std::max(microseconds - least, 0.0) : 0; }
};

struct Profile {
  std::vector<Timed> launches;
  double run_microseconds = 0;
};

Profile profile(const ProfileOptions& options);

// Both put first what loses most against its roofline.
std::vector<Timed> by_kernel(const std::vector<Timed>& launches);
// Repeated blocks count as one layer: "h.3.mlp" goes under "h.*.mlp".
std::vector<Timed> by_layer(const std::vector<Timed>& launches);

}  // namespace ingot
