// Runs a bundle on tensors from files.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

struct RunOptions {
  std::string bundle;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<size_t> inputs_before;  // For each output, how many inputs came before it on the command line.
  std::vector<std::string> entries;   // One for all the runs, or one for each.
  std::optional<uint64_t> seed;
  std::optional<std::string> dump;
  bool check_nan = false;
  int device = 0;
};
void run_on_files(const RunOptions& options);

struct BenchOptions {
  std::string bundle;
  std::optional<std::string> entry;
  std::vector<std::string> inputs;
  int runs = 200;
  int device = 0;
};
// Each run's microseconds from call to synchronised stream, fastest first.
std::vector<double> bench(const BenchOptions& options);

}  // namespace ingot
