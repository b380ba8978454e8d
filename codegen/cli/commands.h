// The tool's commands. Each throws UserError for anything that the user can put right.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/driver/options.h"

namespace ingot {

struct CompileOptions {
  std::string input;
  std::string output;
  ModelOptions model;
  std::optional<std::string> nvcc;
  bool no_build = false;
  bool no_weights = false;
};
void compile_command(const CompileOptions& options);

struct RunOptions {
  std::string bundle;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::optional<std::string> dump;
  bool check_nan = false;
  int device = 0;
};
void run_command(const RunOptions& options);

struct BenchOptions {
  std::string bundle;
  std::optional<std::string> inputs;
  int runs = 200;
  int device = 0;
};
void bench_command(const BenchOptions& options);

struct ProfileOptions {
  std::string bundle;
  std::optional<std::string> inputs;
  std::optional<std::string> outputs;
  std::optional<std::string> trace;
  unsigned time_limit = 0;
  int device = 0;
};
void profile_command(const ProfileOptions& options);

struct TuneOptions {
  CompileOptions compile;
  std::optional<std::string> inputs;
  size_t candidates = 12;
  unsigned time_limit = 60;
};
void tune_command(const TuneOptions& options);

struct InspectOptions {
  std::string input;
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
