#include "codegen/kernels/rows/columns.h"

#include <algorithm>
#include <bit>

#include "codegen/graph/layout.h"
#include "codegen/kernels/rows/row_rounds.h"
#include "codegen/kernels/tile/lanes.h"
#include "codegen/kernels/tile/tile_writer.h"

namespace ingot {
namespace {

constexpr int kThreads = 256;
constexpr int kReducerWords = 3;  // Of eight bytes, in the largest reducer.

int64_t power_of_two_from(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(value, 1))));
}

struct ColumnLayout {
  int lanes;
  int down = 1;   // A block's threads on one column.
  int parts = 1;  // Blocks on one column. If there are several, a second launch merges their results.

  int across() const { return kThreads / down; }
};

ColumnLayout choose_layout(int64_t packs, int64_t length, int lanes, const Target& target) {
  constexpr int64_t kFewestSteps = 4;
  constexpr int64_t kMostSteps = 8;  // Before a second launch costs less than the idle multiprocessors.
  const int64_t to_fill = int64_t{target.multiprocessors} * 1024 / packs;
  const int64_t wanted = std::min(to_fill, length / kFewestSteps);
  if (wanted < (length > 256 ? 2 : 8)) return {lanes};
  // A block reads at least a sector from each line.
  const int64_t narrowest = std::min<int64_t>(lanes >= 4 ? 2 : 8, power_of_two_from(packs));
  const auto down = static_cast<int>(std::clamp<int64_t>(power_of_two_from(wanted), 8, kThreads / narrowest));
  if (wanted <= down || length <= down * kMostSteps) return {lanes, down};
  const auto wide = static_cast<int>(kThreads / std::min<int64_t>(power_of_two_from(packs), 32));
  return {lanes, wide, static_cast<int>(std::max<int64_t>(wanted / wide, 1))};
}

class ColumnKernel {
 public:
  ColumnKernel(const Lowering& lowering, const Group& group)
      : lowering_(lowering),
        graph_(lowering.graph),
        group_(group),
        rows_(row_count(graph_, group)),
        width_(group.width.value_or(1)) {
    std::ranges::copy_if(group.row_members, std::back_inserter(reductions_),
                         [&](NodeId id) { return graph_[id].is<op::Reduce>(); });
    const bool is_wide =
        std::ranges::any_of(reductions_, [&](NodeId id) { return byte_size(graph_[graph_[id].inputs[0]].dtype) == 8; });
    const int lanes = widest_lanes(rows_, is_wide ? DType::kF64 : access_type(lowering, reductions_));
    packs_ = floor_div(rows_, lanes);
    layout_ = choose_layout(std::max<int64_t>(lowering.example(packs_), 1), lowering.example(width_), lanes,
                            lowering.plan.target);
  }

  void add_launches() {
    for (size_t i = 0; layout_.parts > 1 && i < reductions_.size(); ++i) {
      partials_.push_back(lowering_.plan.add_buffer({graph_[reductions_[i]].origin.name + "_parts",
                                                     Role::kTemporary,
                                                     DType::kI64,
                                                     {layout_.parts, rows_, kReducerWords}}));
    }
    KernelBuilder builder(lowering_, layer_of(graph_, group_));
    CodeWriter& out = builder.body();
    const Expr strips = ceil_div(packs_, layout_.across());
    if (layout_.down > 1) out.line("const unsigned block = blockIdx.x;");
    out.line("const Index strip = Index(block / {0}), part = Index(block % {0});", layout_.parts);
    out.line("const Index pack = min_of(strip * {0} + Index(threadIdx.x % {0}), {1});", layout_.across(),
             builder.text(packs_ - 1));
    out.line("let_next_kernel_start();\nwait_for_earlier_kernels();");
    accumulate(builder);
    layout_.down == 1 ? finish_alone(builder) : finish_together(builder);
    builder.add_launch({.family = "columns",
                        .header = "columns.h",
                        .threads = kThreads,
                        .blocks = strips * layout_.parts,
                        .elements = group_.count,
                        .shares_launch = layout_.down == 1});
    if (layout_.parts > 1) add_merging_launch();
  }

 private:
  std::string reducer(size_t i) const {
    const Node& node = graph_[reductions_[i]];
    return reducer_type(node.as<op::Reduce>()->combine, compute_type(graph_[node.inputs[0]].dtype));
  }

  void accumulate(KernelBuilder& builder) const {
    const int chunks = layout_.lanes >= 4 ? 4 : 8;
    const int step = layout_.down * layout_.parts;
    TileWriter tile(builder,
                    {.chunks = chunks, .lanes = layout_.lanes, .quick_math = stores_only_halves(lowering_, group_)});
    const Expr row = tile.variable("pack", packs_) * layout_.lanes + tile.lane();
    const std::string width = builder.text(width_);
    const Expr live =
        tile.declare("live", DType::kBool, fmt::format("c * {} < {} - first", step, width), 2, TileWriter::kByChunk);
    const Expr column = tile.declare("column", DType::kI64, fmt::format("first + (live[c] ? c * {} : 0)", step), width_,
                                     TileWriter::kByChunk);
    for (const NodeId member : element_members(group_)) tile.add_member(member, row * width_ + column, 1);
    CodeWriter& out = builder.body();
    for (size_t i = 0; i < reductions_.size(); ++i) {
      const Node& node = graph_[reductions_[i]];
      Index index = unflatten(row, node.shape);
      index.push_back(column);
      const bool gives_position = node.as<op::Reduce>()->combine >= Combine::kArgMax;
      const TileWriter::Operand element =
          gives_position ? tile.exact_value(node.inputs[0], index, 1) : tile.value(node.inputs[0], index, 1);
      out.line("{0} partial{1}[{2}];\nINGOT_EACH(e, {2}) partial{1}[e] = {0}::empty();", reducer(i), i, layout_.lanes);
      tile.statement(fmt::format("partial{}[e].add({}, column[c]);", i, element.text), live,
                     TileWriter::kByChunk | TileWriter::kByLane);
    }
    out.open("for (Index first = part * {} + Index(threadIdx.x / {}); first < {}; first += {})", layout_.down,
             layout_.across(), width, step * chunks);
    write_in_order(out, tile);
    out.close();
  }

  // Stores the results, from the reducers `name`0, `name`1 and so on.
  void store(KernelBuilder& builder, const std::string& name, const std::string& first, int lanes) const {
    TileWriter tile(builder, {.lanes = lanes, .prefix = "r"});
    const Expr row = tile.variable(first, floor_div(rows_, lanes)) * lanes + tile.lane();
    for (const NodeId member : group_.row_members) tile.add_member(member, row, 1);
    const bool by_lane = name == "partial";
    for (size_t i = 0; i < reductions_.size(); ++i) {
      tile.set_member(reductions_[i],
                      tile.define(compute_type(graph_[reductions_[i]].dtype),
                                  fmt::format("{}{}{}.result()", name, i, by_lane ? (lanes > 1 ? "[e]" : "[0]") : ""),
                                  lanes > 1 ? TileWriter::kByLane : TileWriter::kUniform));
    }
    for (const NodeId member : group_.row_members) tile.store_member(member, 1);
    write_in_order(builder.body(), tile);
  }

  void finish_alone(KernelBuilder& builder) const {
    builder.body().line("if (strip * {} + Index(threadIdx.x) != pack) return;", kThreads);
    store(builder, "partial", "pack", layout_.lanes);
  }

  std::string partials(KernelBuilder& builder, size_t i, Access access) const {
    return fmt::format("reinterpret_cast<{}{}*>({})", access == Access::kRead ? "const " : "", reducer(i),
                       builder.pointer(partials_[i], access));
  }

  void finish_together(KernelBuilder& builder) const {
    CodeWriter& out = builder.body();
    const int sharing = layout_.down / layout_.lanes;
    out.line("__shared__ ColumnExchange<{}, {}, {}> exchange;", layout_.down, kThreads, layout_.lanes);
    for (size_t i = 0; i < reductions_.size(); ++i)
      out.line("const auto total{0} = exchange.merge<{0}>(partial{0});", i);
    out.line("const Index row = strip * {} + Index(threadIdx.x / {});", kThreads / sharing, sharing);
    out.line("if (threadIdx.x % {} != 0 || row >= {}) return;", sharing, builder.text(rows_));
    if (layout_.parts == 1) return store(builder, "total", "row", 1);
    for (size_t i = 0; i < reductions_.size(); ++i)
      out.line("{}[row * {} + part] = total{};", partials(builder, i, Access::kWrite), layout_.parts, i);
  }

  void add_merging_launch() const {
    const auto sharing = static_cast<int>(std::min<int64_t>(power_of_two_from(layout_.parts / 2), kThreads));
    KernelBuilder builder(lowering_, layer_of(graph_, group_));
    CodeWriter& out = builder.body();
    out.line("const Index own_row = Index(blockIdx.x) * {} + Index(threadIdx.x / {});", kThreads / sharing, sharing);
    out.line("const Index row = min_of(own_row, {});", builder.text(rows_ - 1));
    out.line("let_next_kernel_start();\nwait_for_earlier_kernels();");
    for (size_t i = 0; i < reductions_.size(); ++i) {
      out.line("const auto total{0} = merge_parts<{1}, {2}, {0}>({3} + row * {4}, {4});", i, sharing, kThreads,
               partials(builder, i, Access::kRead), layout_.parts);
    }
    out.line("if (threadIdx.x % {} != 0 || row != own_row) return;", sharing);
    store(builder, "total", "row", 1);
    builder.add_launch({.family = "column_parts",
                        .header = "columns.h",
                        .threads = kThreads,
                        .blocks = ceil_div(rows_, kThreads / sharing)});
  }

  const Lowering& lowering_;
  const Graph& graph_;
  const Group& group_;
  Expr rows_;
  Expr width_;
  Expr packs_;
  ColumnLayout layout_{};
  std::vector<NodeId> reductions_;
  std::vector<BufferId> partials_;
};

}  // namespace

bool reduces_down_columns(const Lowering& lowering, const Group& group) {
  const Graph& graph = lowering.graph;
  if (group.row_members.empty() || !group.column_members.empty() || count_stored_element_members(lowering, group) > 0)
    return false;
  const std::vector<Round> rounds = plan_rounds(graph, group, true);
  return rounds.size() == 1 && rounds[0].totals.size() == rounds[0].partials.size() &&
         runs_down_columns(graph, graph[group.row_members[0]].inputs[0]);
}

void generate_columns(const Lowering& lowering, const Group& group) {
  if (row_count(lowering.graph, group) != 0) ColumnKernel(lowering, group).add_launches();
}

}  // namespace ingot
