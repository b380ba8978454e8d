#pragma once

#include <map>
#include <string>
#include <vector>

#include "codegen/plan/plan.h"
#include "codegen/plan/weight_layout.h"
#include "codegen/support/text.h"
#include "device_overrides/overrides.h"

namespace ingot {

inline constexpr int kBundleFormatVersion = 1;

struct BundleEntry {
  std::string name;
  std::vector<Plan> plans;  // One for each target, with the same inputs, outputs and sizes.
  std::vector<std::string> baked_inputs = {};
};

struct LanguageModel {
  int64_t vocabulary_size;
  int64_t context_length;
  std::vector<int64_t> stop_tokens;
  std::vector<std::string> adapters;
};

// All that a bundle is made from.
struct Bundle {
  std::string name;
  // All the plans for one target have the same list of kernels; see share_kernels.
  std::vector<BundleEntry> entries;
  WeightLayout weights;
  // The layers that --dtype left in float32, each with its reason.
  std::vector<std::pair<std::string, std::string>> kept_float = {};
  std::optional<LanguageModel> language_model = {};

  const std::vector<Plan>& plans() const { return entries.at(0).plans; }
  const DeviceOpOverrides& device() const { return *plans().at(0).target.device; }
};

void share_kernels(std::vector<BundleEntry>& entries);

// The runtime's sources and the kernels' headers.
const EmbeddedFiles& runtime_files();

// The runtime's sources that only a language model has.
const EmbeddedFiles& generation_files();

// Of one token, in all the layers' caches.
int64_t cached_token_bytes(const Plan& plan);
// Writes a language model's Generation, and returns how to refer to it.
std::string define_generation(CodeWriter& out, const Bundle& bundle);

// The licences of those in third_party/notices that code outside the tool can hold.
std::string notice_of(const std::vector<std::string>& projects);

// Paths within the bundle.
inline constexpr const char* kNoticeFile = "NOTICE";
inline constexpr const char* kExportsFile = "include/exports.map";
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

  // The random generator lies past the end.
  static StateLayout of(const Bundle& bundle);
};

// A function that records one plan's launches. `faults` gets the message of each flag that it takes.
std::string emit_launches(const Plan& plan, const Bundle& bundle, const std::string& function,
                          std::vector<std::string>& faults);

}  // namespace ingot
