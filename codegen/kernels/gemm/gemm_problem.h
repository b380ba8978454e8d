// How the range of a contraction's rows is split among configurations.
#pragma once

#include <functional>

#include "codegen/kernels/gemm/contraction.h"

namespace ingot {

// The sizes that one launch is tuned for.
struct GemmProblem {
  int64_t batches, rows, columns;  // Each group that has rows counts as a batch.
  int64_t steps;
  int64_t most_rows;    // At any size that the launch serves.
  int64_t least_steps;  // Likewise.
  std::string name;     // As a tuning file has it.
  bool has_aligned_rows = true;
  bool has_costly_epilogue = false;
  // If the rows are unaligned, and all that is stored lies as they do: the fewest rows and columns. Otherwise 0.
  int64_t windowed_rows = 0, windowed_columns = 0;
};

// Where there may be many rows, only large weights gain from a kernel of its own for very few.
bool has_band_for_few_rows(const Lowering& lowering, const Contraction& contraction);

// One for each range of rows that may want its own configuration, from the fewest rows up.
std::vector<GemmProblem> gemm_problems(const Lowering& lowering, const Group& group, const Contraction& contraction,
                                       std::string_view family, int step_depth);

// Calls add(configuration, problem's name, condition) for each launch. `candidates` ranks a problem's configurations.
template <class Candidates, class Add>
void for_each_gemm_launch(const Lowering& lowering, const Group& group, const Contraction& contraction,
                          std::string_view family, int step_depth, Candidates candidates, Add add) {
  using Config = typename std::invoke_result_t<Candidates, GemmProblem>::value_type;
  std::vector<std::pair<Config, GemmProblem>> chosen;
  for (GemmProblem problem : gemm_problems(lowering, group, contraction, family, step_depth)) {
    const Config config = lowering.tuning.choose(problem.name, candidates(problem));
    // Neighbours with one configuration share a launch, which is tuned for the exported size if it covers that.
    if (!chosen.empty() && config.replaces(chosen.back().first)) {
      if (lowering.example(contraction.rows) <= chosen.back().second.most_rows)
        problem.name = chosen.back().second.name;
      chosen.pop_back();
    }
    chosen.emplace_back(config, problem);
  }
  for (size_t i = 0; i < chosen.size(); ++i) {
    const Expr lower = i == 0 ? 1 : less(chosen[i - 1].second.most_rows, contraction.rows);
    const Expr upper = i + 1 == chosen.size() ? 1 : at_least(chosen[i].second.most_rows, contraction.rows);
    add(chosen[i].first, chosen[i].second.name, both(lower, upper));
  }
}

}  // namespace ingot
