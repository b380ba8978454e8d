// The tool's commands. Each calls the driver and prints its answer, and throws UserError for anything that the user can
// put right.
#pragma once

#include <optional>
#include <string>

#include "codegen/driver/compare.h"
#include "codegen/driver/generate.h"
#include "codegen/driver/options.h"
#include "codegen/driver/pack.h"
#include "codegen/driver/profile.h"
#include "codegen/driver/run.h"
#include "codegen/driver/triton_repository.h"
#include "codegen/driver/tune.h"

namespace ingot {

void compile_command(const CompileOptions& options);
void compare_command(const CompareOptions& options);
void bench_command(const BenchOptions& options);
void profile_command(const ProfileOptions& options);
void tune_command(const TuneOptions& options);
void pack_command(const PackOptions& options);
void triton_command(const TritonOptions& options);
void generate_command(const GenerateOptions& options);
void python_command(const std::string& name, const std::vector<std::string>& arguments);

struct InspectOptions {
  std::vector<std::string> inputs;
  ModelOptions model;
  bool graph = false;
  bool plan = false;
  bool retargeted = false;
  bool candidates = false;
};
void inspect_command(const InspectOptions& options);

void cache_command(const std::optional<std::string>& prune_to);
void doctor_command(const std::optional<std::string>& nvcc);
void demo_command(const std::optional<std::string>& output);

}  // namespace ingot
