// Finds where two bundles of one model stop agreeing.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

struct CompareOptions {
  std::string first;
  std::string second;
  std::vector<std::string> inputs;
  std::optional<double> tolerance;
  int device = 0;
};

// Of the element that differs most, relative to its own size plus its tensor's median one.
struct Difference {
  std::string layer;
  std::string tensor;
  double size = 0;
  size_t element = 0;
  std::array<double, 2> values = {};
};

struct Comparison {
  double tolerance = 0;
  size_t compared = 0;
  std::vector<Difference> outputs;
  // Nothing if the outputs agree.
  std::optional<Difference> first;
};

Comparison compare(const CompareOptions& options);

}  // namespace ingot
