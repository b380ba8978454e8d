#include "codegen/kernels/gemm/gemm_problem.h"

#include <fmt/format.h>

#include <algorithm>

namespace ingot {

std::vector<GemmProblem> gemm_problems(const Lowering& lowering, const Group& group, const Contraction& contraction,
                                       std::string_view family, int step_depth) {
  struct Band {
    int64_t most, typical;
  };
  constexpr Band kBands[] = {{16, 8}, {128, 128}, {512, 384}, {2048, 1280}, {Range::kUnbounded, 4096}};
  const auto usual = [&](Expr size) { return std::max<int64_t>(lowering.example(size), 1); };
  const Expr steps = contraction.steps(step_depth);
  const Range range = contraction.rows.range();
  const int64_t usual_rows = lowering.example(contraction.rows);
  // Only streaming large weights gains from a kernel of its own for very few rows.
  const bool streams_weights = lowering.example(contraction.columns * steps) * step_depth >= 4'000'000;
  std::vector<GemmProblem> problems;
  for (const Band& band : kBands) {
    const int64_t below = problems.empty() ? 0 : problems.back().most_rows;
    const bool skipped = band.most == 16 && !streams_weights && range.high > 16;
    if (skipped || band.most < range.low || below >= range.high) continue;
    const int64_t most = std::min(band.most, range.high);
    const bool has_example = usual_rows > below && usual_rows <= most;
    const int64_t rows = std::clamp(has_example ? std::max(usual_rows, band.typical) : band.typical, range.low, most);
    problems.push_back({usual(contraction.batches), rows, usual(contraction.columns), usual(steps), most,
                        steps.range().low,
                        fmt::format("{} {} batch={} m={} n={} k={} epilogue={}", family,
                                    lowering.graph[group.anchor.value_or(0)].dtype, usual(contraction.batches), rows,
                                    usual(contraction.columns), usual(steps) * step_depth, group.members.size())});
  }
  return problems;
}

}  // namespace ingot
