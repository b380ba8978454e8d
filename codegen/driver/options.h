#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ingot {

// How a model becomes plans.
struct ModelOptions {
  std::vector<std::string> targets;
  std::optional<std::string> name;
  std::optional<std::string> dtype;
  std::vector<std::string> keep_f32;
  std::optional<std::string> quantize;
  std::vector<std::string> no_quantize;
  std::optional<std::string> kv_dtype;
  std::vector<std::string> adapters;
  std::vector<std::string> sizes;  // NAME=MIN:MAX or NAME=N.
  std::optional<std::string> tuning;
  bool no_fusion = false;
  bool tf32 = false;
  // Plans that implement operators, in the order in which they are asked.
  std::vector<std::string> kernels;
};

struct CompileOptions {
  std::vector<std::string> inputs;
  std::string output;
  ModelOptions model;
  std::optional<std::string> nvcc;
  bool no_build = false;
  bool no_weights = false;
};

}  // namespace ingot
