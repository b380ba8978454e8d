#include "codegen/kernels/gemm/sharing_epilogue.h"

#include <algorithm>

#include "codegen/kernels/tile/epilogue.h"

namespace ingot {
namespace {

constexpr int kSums = 8;

using Operand = TileWriter::Operand;

bool varies_by_column(Expr e) { return mentions(e, "pack") || mentions(e, "e"); }

std::string columns_text(const TileWriter& tile) {
  CodeWriter out;
  out.open("[=]([[maybe_unused]] Index batch, Index n)");
  write_in_order(out, tile);
  out.line("return keep({});", join(tile.loaded_names()));
  return out.text() + "}";
}

std::string row_text(const TileWriter& tile, const std::string& first_load, const std::vector<std::string>& kept) {
  CodeWriter out;
  out.open("[=]([[maybe_unused]] Index batch, [[maybe_unused]] Index m, [[maybe_unused]] bool is_first)");
  out.lines(first_load + tile.code(TileWriter::kWeightLoads) + tile.code(TileWriter::kLoads));
  out.open("return [=]");
  out.lines(tile.code(TileWriter::kBody));
  out.line("return keep({});", join(kept));
  out.close(";");
  return out.text() + "}";
}

class SharingEpilogue {
 public:
  SharingEpilogue(KernelBuilder& builder, const Group& group, const Contraction& contraction)
      : builder_(builder),
        lowering_(builder.lowering()),
        group_(group),
        results_(contraction.results(kSums)),
        lanes_(kSums / group.anchor_step),
        columns_(builder, {.lanes = lanes_, .prefix = "column", .loop_variable = "pack"}),
        rows_(builder, {.prefix = "row", .is_inexact = [this](NodeId id) { return follows_moments(id); }}),
        packs_(builder, {.lanes = lanes_,
                         .quick_math = stores_only_halves(lowering_, group),
                         .stands_in = [this](const TileWriter::Load& load) { return shared_load(load); },
                         .supplies = [this](NodeId id, const Index& index) { return shared_value(id, index); }}) {}

  EpilogueText write() {
    const NodeId anchor = group_.anchor.value_or(0);
    declare_position(columns_, group_, results_);
    rows_.variable("batch", results_.batches);
    row_ = rows_.variable("m", results_.rows);
    if (lowering_.takes_moments.contains(anchor)) take_moments(lowering_.takes_moments.at(anchor));
    const Expr position = declare_position(packs_, group_, results_);
    write_epilogue(packs_, group_, position);
    std::string moments;
    if (lowering_.gives_moments.contains(anchor)) {
      const HandedMoments& handed = lowering_.gives_moments.at(anchor);
      const Operand x = packs_.exact_value(handed.rows, unflatten(position, lowering_.graph[handed.rows].shape), 1);
      packs_.statement(fmt::format("return moments_of({});", packs_.lanes_of(x)), 1, TileWriter::kUniform);
      moments = ", " + builder_.pointer(handed.buffer, Access::kWrite, 8);
    }
    std::vector<std::string> shared = columns_.loaded_names();
    shared.insert(shared.end(), row_names_.begin(), row_names_.end());
    const auto is_of_weights = [&](const TileWriter::Load& load) {
      return lowering_.plan.buffers.at(load.buffer).role == Role::kWeight;
    };
    return {fmt::format("sharing_epilogue({}, {}, {}{})", epilogue_text(packs_, group_, kSums, shared),
                        columns_text(columns_), row_text(rows_, moments_load_, row_names_), moments),
            fetched_bytes_, std::ranges::all_of(columns_.loads(), is_of_weights)};
  }

 private:
  // It does the work of the statistics' kernel, whose results later kernels may read too.
  void take_moments(const HandedMoments& handed) {
    const Graph& graph = lowering_.graph;
    const Expr width = graph[handed.rows].shape.back();
    moments_load_ =
        fmt::format("const auto join_moments = load_moments<{}>({}, {}, m);\n", width,
                    builder_.pointer(handed.buffer, Access::kRead, 8), builder_.int_parameter(results_.rows));
    rows_.statement("const WholeMoments moments = join_moments();", 1, TileWriter::kUniform);
    const std::array<std::string, 3> fields = {"sum", "spread", "squares"};
    for (const NodeId member : handed.statistics->members) {
      rows_.add_member(member, row_, 1);
      if (const std::optional<Moment> moment = moment_of(graph, member))
        rows_.set_member(member, {"moments." + fields.at(moment->kind), TileWriter::kUniform, DType::kF32});
      if (lowering_.storage.contains(member)) statistics_[lowering_.storage.at(member)] = member;
    }
    const Expr is_first = rows_.variable("is_first", 2);
    for (const NodeId member : handed.read_later) rows_.store_member(member, is_first);
  }

  // Through the nodes that this kernel computes.
  bool follows_moments(NodeId id) {
    if (lowering_.handed_statistics.contains(id)) return true;
    if (const auto known = follows_moments_.find(id); known != follows_moments_.end()) return known->second;
    const auto stored = lowering_.storage.find(id);
    return follows_moments_[id] =
               (stored == lowering_.storage.end() || statistics_.contains(stored->second)) &&
               std::ranges::any_of(lowering_.graph[id].inputs, [&](NodeId input) { return follows_moments(input); });
  }

  Operand of_row(NodeId id, const Index& index) {
    const auto [known, is_new] = row_values_.try_emplace({id, index});
    if (is_new) {
      const Operand value = rows_.value(id, index, 1);
      known->second = rows_.define(value.type, value.text, TileWriter::kUniform);
      row_names_.push_back(known->second.text);
    }
    return known->second;
  }

  std::optional<Operand> shared_value(NodeId id, const Index& index) {
    const bool is_by_row = std::ranges::any_of(index, [](Expr e) { return mentions(e, "m"); }) &&
                           std::ranges::none_of(index, varies_by_column);
    return is_by_row && !lowering_.graph[id].is<op::Constant>() ? std::optional(of_row(id, index)) : std::nullopt;
  }

  std::optional<Operand> shared_load(const TileWriter::Load& load) {
    if (const auto found = statistics_.find(load.buffer); found != statistics_.end())
      return of_row(found->second, unflatten(row_, lowering_.graph[found->second].shape));
    const DType dtype = lowering_.plan.buffers.at(load.buffer).dtype;
    const bool is_pack = packs_.aligned_start(load.offset, load.predicate, dtype).has_value();
    if (is_pack && mentions(load.offset, "pack") && !mentions(load.offset, "m") && !mentions(load.predicate, "m"))
      return columns_.load(load.buffer, load.offset, load.predicate);
    const int elements = mentions(load.offset, "e") || mentions(load.predicate, "e") ? lanes_ : 1;
    fetched_bytes_ += elements * (is_pack ? byte_size(dtype) : std::max(byte_size(dtype), 4));
    return std::nullopt;
  }

  KernelBuilder& builder_;
  const Lowering& lowering_;
  const Group& group_;
  EpilogueResults results_;
  int lanes_;
  TileWriter columns_, rows_, packs_;
  Expr row_;
  std::string moments_load_;
  std::map<BufferId, NodeId> statistics_;
  std::map<NodeId, bool> follows_moments_;
  std::map<std::pair<NodeId, Index>, Operand> row_values_;
  std::vector<std::string> row_names_;
  int fetched_bytes_ = 0;
};

}  // namespace

EpilogueText sharing_epilogue(KernelBuilder& builder, const Group& group, const Contraction& contraction) {
  return SharingEpilogue(builder, group, contraction).write();
}

bool reads_only_own_row(const Lowering& lowering, const Group& group, const std::set<BufferId>& buffers) {
  const EpilogueResults results = contraction_of(lowering.graph, group.anchor.value_or(0)).results(kSums);
  KernelBuilder unused(lowering, "");
  TileWriter tile(unused, {.lanes = kSums / group.anchor_step});
  write_epilogue(tile, group, declare_position(tile, group, results));
  return std::ranges::all_of(tile.loads(), [&](const TileWriter::Load& load) {
    return !buffers.contains(load.buffer) || (load.predicate == 1 && load.offset == Expr::index("m", results.rows));
  });
}

}  // namespace ingot
