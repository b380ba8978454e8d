// The commands that time a model.
#include <algorithm>

#include "codegen/cli/commands.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

std::string roofline_of(const Timed& row) {
  if (row.least == 0) return "-";
  return row.least > row.microseconds ? "cached" : fmt::format("{:.0f}%", 100 * row.least / row.microseconds);
}

void print_rows(const char* title, const std::vector<Timed>& rows) {
  fmt::print("{:>9} {:>9} {:>8} {:>9} {:>9} {:>8}  {}\n", "us", "lost us", "launches", "MB", "GFLOP", "roofline",
             title);
  for (const Timed& row : rows) {
    fmt::print("{:9.2f} {:9.2f} {:8} {:9.2f} {:9.3f} {:>8}  {}{}\n", row.microseconds, row.lost(), row.launches,
               row.bytes / 1e6, row.flops / 1e9, roofline_of(row), row.kernel.empty() ? "" : row.kernel + "  ",
               to_comment(row.layer));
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
  const auto [launches, run_microseconds] = profile(options);
  print_rows("kernel, and its first layer", by_kernel(launches));
  print_rows("layer", by_layer(launches));
  double total = 0;
  for (const Timed& launch : launches) total += launch.microseconds;
  fmt::print("total {:.2f} us in {} launches; a run, in which they overlap, takes {:.2f} us\n", total, launches.size(),
             run_microseconds);
}

void tune_command(const TuneOptions& options) {
  tune(options, std::filesystem::read_symlink("/proc/self/exe"), print_tuned);
}

}  // namespace ingot
