#include "codegen/driver/run.h"

#include <algorithm>
#include <chrono>

#include "codegen/driver/intermediates.h"
#include "codegen/driver/manifest.h"
#include "codegen/driver/session.h"
#include "codegen/support/error.h"
#include "codegen/support/safetensors.h"

namespace ingot {

void run_on_files(const RunOptions& options) {
  require(options.inputs.size() == options.outputs.size(), "give one --outputs for each --inputs");
  require(options.entries.size() <= 1 || options.entries.size() == options.inputs.size(),
          "give one --entry, or one for each --inputs");
  Session session(options.bundle, options.device);
  if (options.seed) session.seed(*options.seed);
  std::optional<std::string> entry;
  for (size_t i = 0; i < options.inputs.size(); ++i) {
    if (i < options.entries.size()) entry = options.entries[i];
    session.use_entry(entry);
    const NamedTensors inputs = read_safetensors(options.inputs[i], ForeignTypes::kKeep);
    if (!options.dump && !options.check_nan) {
      write_safetensors(options.outputs[i], session.run(inputs));
      continue;
    }
    std::optional<Path> dump = options.dump;
    if (dump && options.inputs.size() > 1) *dump /= fmt::format("run_{}", i);
    const WatchedRun run = run_watched(session, read_manifest(options.bundle, entry), inputs, dump);
    write_safetensors(options.outputs[i], run.outputs);
    require(!options.check_nan || run.findings.empty(), "{}: {}", options.inputs[i], join(run.findings, "; "));
  }
}

std::vector<double> bench(const BenchOptions& options) {
  Session session(options.bundle, options.device, options.entry);
  session.set_inputs(options.inputs ? read_safetensors(*options.inputs, ForeignTypes::kKeep)
                                    : example_inputs(options.bundle, options.entry));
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
