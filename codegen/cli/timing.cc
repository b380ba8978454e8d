// The commands that time a model.
#include <algorithm>

#include "codegen/cli/commands.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

void print_rows(const char* title, const std::vector<Timed>& rows, const Target& target) {
  fmt::print("{:>9} {:>9} {:>9} {:>9}  {}\n", "us", "MB", "GFLOP", "roofline", title);
  for (const Timed& row : rows) {
    const bool has_roof = target.bytes_per_microsecond > 0 && row.bytes > 0 && row.microseconds > 0;
    const double floor =
        has_roof ? std::max(row.bytes / target.bytes_per_microsecond, row.flops / target.flops_per_microsecond) : 0;
    fmt::print("{:9.2f} {:9.2f} {:9.3f} {:>9}  {}{}\n", row.microseconds, row.bytes / 1e6, row.flops / 1e9,
               has_roof ? fmt::format("{:.0f}%", 100 * floor / row.microseconds) : "-", to_comment(row.layer),
               row.kernel.empty() ? "" : "  " + row.kernel);
  }
  fmt::print("\n");
}

void print_tuned(const TunedProblem& tuned) {
  fmt::print("{}\n", tuned.problem);
  for (const auto& [configuration, reason] : tuned.dropped) fmt::print("  dropped {}: {}\n", configuration, reason);
  for (const auto& [microseconds, configuration] : tuned.timed) {
    fmt::print("  {:10.2f} us  {}{}\n", microseconds, configuration,
               configuration == tuned.modelled ? "  (the cost model's choice)" : "");
  }
}

}  // namespace

void bench_command(const BenchOptions& options) {
  const std::vector<double> microseconds = bench(options);
  const auto percentile = [&](size_t percent) { return microseconds[microseconds.size() * percent / 100]; };
  fmt::print(
      "median {:.1f} us, fastest {:.1f} us, 90th percentile {:.1f} us, over {} runs from call to synchronised stream\n",
      percentile(50), percentile(0), percentile(90), options.runs);
}

void profile_command(const ProfileOptions& options) {
  const auto [target, launches] = profile(options);
  print_rows("launch", launches, target);
  print_rows("layer", by_layer(launches), target);
}

void tune_command(const TuneOptions& options) {
  tune(options, std::filesystem::read_symlink("/proc/self/exe"), print_tuned);
}

}  // namespace ingot
