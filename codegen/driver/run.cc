#include "codegen/driver/run.h"

#include <algorithm>
#include <chrono>

#include "codegen/driver/intermediates.h"
#include "codegen/driver/manifest.h"
#include "codegen/driver/run_files.h"
#include "codegen/driver/session.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

// An only run has all the inputs. Several have one each, or else those that stand before their --outputs.
std::vector<std::vector<std::string>> inputs_by_run(const RunOptions& options) {
  if (options.outputs.size() == 1) return {options.inputs};
  const bool are_paired = options.inputs.size() == options.outputs.size();
  std::vector<std::vector<std::string>> runs(options.outputs.size());
  size_t next = 0;
  for (size_t run = 0; run < runs.size(); ++run) {
    const size_t end = are_paired ? run + 1 : options.inputs_before[run];
    while (next < end) runs[run].push_back(options.inputs[next++]);
  }
  require(next == options.inputs.size() && std::ranges::none_of(runs, &std::vector<std::string>::empty),
          "give one --outputs for each --inputs, or each run's inputs before its --outputs");
  return runs;
}

}  // namespace

void run_on_files(const RunOptions& options) {
  const std::vector<std::vector<std::string>> runs = inputs_by_run(options);
  require(options.entries.size() <= 1 || options.entries.size() == runs.size(),
          "give one --entry, or one for each --outputs");
  Session session(options.bundle, options.device);
  if (options.seed) session.seed(*options.seed);
  std::optional<std::string> entry;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (i < options.entries.size()) entry = options.entries[i];
    session.use_entry(entry);
    const Json manifest = read_manifest(options.bundle, entry);
    const NamedTensors inputs = read_inputs(runs[i], manifest);
    if (!options.dump && !options.check_nan) {
      write_outputs(options.outputs[i], session.run(inputs));
      continue;
    }
    std::optional<Path> dump = options.dump;
    if (dump && runs.size() > 1) *dump /= fmt::format("run_{}", i);
    const WatchedRun run = run_watched(session, manifest, inputs, dump);
    write_outputs(options.outputs[i], run.outputs);
    require(!options.check_nan || run.findings.empty(), "{}: {}", join(runs[i], " "), join(run.findings, "; "));
  }
}

std::vector<double> bench(const BenchOptions& options) {
  Session session(options.bundle, options.device, options.entry);
  session.set_inputs(options.inputs.empty()
                         ? example_inputs(options.bundle, options.entry)
                         : read_inputs(options.inputs, read_manifest(options.bundle, options.entry)));
  const int warm_up = std::max(3, options.runs / 10);
  std::vector<double> microseconds;
  for (int run = -warm_up; run < options.runs; ++run) {
    const auto start = std::chrono::steady_clock::now();
    session.enqueue();
    session.synchronize();
    if (run >= 0)
      microseconds.push_back(
          std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(microseconds);
  return microseconds;
}

}  // namespace ingot
