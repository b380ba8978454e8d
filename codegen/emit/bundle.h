#pragma once

#include <map>
#include <string>
#include <vector>

#include "codegen/plan/plan.h"
#include "codegen/plan/weight_layout.h"
#include "device_overrides/overrides.h"

namespace ingot {

inline constexpr int kBundleFormatVersion = 1;

// All that a bundle is made from.
struct Bundle {
  std::string name;
  std::vector<Plan> plans;  // One for each target, with the same inputs, outputs and sizes.
  WeightLayout weights;
  std::vector<std::string> baked_inputs;
  // The layers that --dtype left in float32, each with its reason.
  std::vector<std::pair<std::string, std::string>> kept_float = {};

  const DeviceOpOverrides& device() const { return *plans.at(0).target.device; }
};

// The runtime's sources and the kernels' headers.
const EmbeddedFiles& runtime_files();

// Paths within the bundle.
std::string source_path(const Kernel& kernel);
// The file that the library takes the kernel from: its binary, or its source where there is none.
std::string image_path(const Kernel& kernel, const Target& target);

// What a plan's kernels are compiled for: its own target, and the portable one if it has that.
std::vector<Target> code_forms(const Plan& plan);

// Every text file by path, except bundle.json.
std::map<std::string, std::string> emit_sources(const Bundle& bundle);

// The parts of NAME.cpp.
struct ModelSource {
  std::string kernels;
  std::string definitions;
};
ModelSource emit_model(const Bundle& bundle);

// The text of bundle.json. `files` are those that Ingot owns, and may replace. `toolkit` compiled the kernels.
std::string emit_manifest(const Bundle& bundle, const std::vector<std::string>& files, const std::string& toolkit = "");

struct StateLayout {
  std::map<std::string, int64_t> offsets;
  int64_t bytes = 0;

  static StateLayout of(const Plan& plan);
};

// A function that records one plan's launches.
std::string emit_launches(const Plan& plan, const WeightLayout& weights, const std::string& function);

}  // namespace ingot
