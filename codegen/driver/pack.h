// Turns a checkpoint into new weights for a bundle.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/weights/checkpoint.h"

namespace ingot {

struct PackOptions {
  std::string bundle;
  std::vector<std::string> checkpoints;
  std::string output;
  std::optional<std::string> prefix;
};

struct Packed {
  std::string library;
  int64_t bytes = 0;
  Prefixes prefixes;
};

// Warnings go to standard error.
Packed pack(const PackOptions& options);

}  // namespace ingot
