#include "codegen/kernels/gemm/gemm_problem.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "codegen/graph/packed.h"

namespace ingot {

namespace {

struct Band {
  int64_t most, typical;
};

std::vector<Band> bands_of(const Contraction& contraction, bool streams_weights, bool widens_weights) {
  if (contraction.ends) {
    // Groups are uneven, so a tile is chosen for more than the mean.
    std::vector<Band> bands = {{32, 8}};
    for (const int64_t each : {10, 22, 48, 160}) {
      if (each * contraction.groups > 32) bands.push_back({each * contraction.groups, each * contraction.groups});
    }
    bands.push_back({Range::kUnbounded, 512 * contraction.groups});
    return bands;
  }
  if (!streams_weights) return {{16, 8}, {128, 128}, {512, 384}, {2048, 1280}, {Range::kUnbounded, 4096}};
  // With large weights, a last wave of few tiles costs more than another kernel does.
  std::vector<Band> bands = {{16, 8}};
  for (int64_t most = widens_weights ? 32 : 64; most <= 2048; most *= 2) bands.push_back({most, most});
  bands.push_back({Range::kUnbounded, 4096});
  return bands;
}

bool has_large_weights(const Lowering& lowering, const Contraction& contraction) {
  return lowering.example(contraction.columns * contraction.depth) >= 4'000'000;
}

bool has_costly_epilogue(const Graph& graph, const Group& group) {
  return std::ranges::any_of(group.members, [&](NodeId id) {
    const auto* each = graph[id].as<op::Elementwise>();
    return each != nullptr && info(each->op).behaviour == ScalarOpInfo::kCostly;
  });
}

bool can_window(const Lowering& lowering, const Group& group, const Contraction& contraction) {
  return contraction.lanes() == 1 && std::holds_alternative<operand::Matrices>(contraction.a) && !contraction.bytes &&
         !lowering.takes_scatters.contains(group.anchor.value_or(0)) &&
         std::ranges::none_of(group.members, [&](NodeId id) { return lowering.graph[id].is<op::Piece>(); });
}

// What a tuning file has to tell apart.
std::string kind_of(const Graph& graph, const Contraction& contraction) {
  const auto* how = graph[node_of(contraction.b)].as<op::Packed>();
  return (contraction.ends ? fmt::format(" groups={}", contraction.groups) : "") +
         (how != nullptr
              ? fmt::format(" {}={}/{}", contraction.bytes ? "codes" : "weights", name_of(how->code), how->group)
              : "");
}

}  // namespace

bool has_band_for_few_rows(const Lowering& lowering, const Contraction& contraction) {
  return has_large_weights(lowering, contraction) || contraction.rows.range().high <= 16;
}

std::vector<GemmProblem> gemm_problems(const Lowering& lowering, const Group& group, const Contraction& contraction,
                                       std::string_view family, int step_depth) {
  const auto usual = [&](Expr size) { return std::max<int64_t>(lowering.example(size), 1); };
  const Expr steps = contraction.steps(step_depth);
  const Range range = contraction.rows.range();
  const int64_t usual_rows = lowering.example(contraction.rows);
  std::vector<GemmProblem> problems;
  const bool widens_weights = lowering.graph[node_of(contraction.b)].is<op::Packed>() && !contraction.bytes;
  for (const Band& band : bands_of(contraction, has_large_weights(lowering, contraction), widens_weights)) {
    const int64_t below = problems.empty() ? 0 : problems.back().most_rows;
    const bool skipped = band.most == 16 && !has_band_for_few_rows(lowering, contraction);
    if (skipped || band.most < range.low || below >= range.high) continue;
    const int64_t most = std::min(band.most, range.high);
    const bool has_example = usual_rows > below && usual_rows <= most;
    const int64_t rows = std::clamp(has_example ? std::max(usual_rows, band.typical) : band.typical, range.low, most);
    problems.push_back({usual(contraction.batches), rows, usual(contraction.columns), usual(steps), most,
                        steps.range().low,
                        fmt::format("{} {} batch={} m={} n={} k={} epilogue={}{}", family,
                                    lowering.graph[group.anchor.value_or(0)].dtype, usual(contraction.batches), rows,
                                    usual(contraction.columns), usual(steps) * step_depth, group.members.size(),
                                    kind_of(lowering.graph, contraction)),
                        contraction.lanes() > 1, has_costly_epilogue(lowering.graph, group)});
    GemmProblem& problem = problems.back();
    if (can_window(lowering, group, contraction)) {
      problem.windowed_rows = std::max(below + 1, range.low);
      problem.windowed_columns = contraction.columns.range().low;
    }
    if (contraction.ends) {
      problem.batches = std::clamp<int64_t>(rows, 1, contraction.groups);
      const double mean = static_cast<double>(rows) / static_cast<double>(problem.batches);
      problem.rows = std::llround(mean + std::sqrt(mean));
    }
  }
  return problems;
}

}  // namespace ingot
