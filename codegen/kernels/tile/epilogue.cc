#include "codegen/kernels/tile/epilogue.h"

namespace ingot {
namespace {

void write_scatter(TileWriter& tile, const FoldedScatter& folded, Expr position, Expr columns) {
  const Lowering& lowering = tile.builder().lowering();
  const Node& node = lowering.graph[folded.scatter];
  const Shape& shape = lowering.graph[node.inputs[1]].shape;
  const Expr width = element_count(at_axes(shape, folded.column_axes));
  const Expr column = mod(position, columns) - folded.first_column;
  Index index(shape.size());
  for (const auto& [axes, offset] :
       {std::pair(folded.row_axes, floor_div(position, columns)), {folded.column_axes, mod(column, width)}}) {
    const Index parts = unflatten(offset, at_axes(shape, axes));
    for (size_t i = 0; i < axes.size(); ++i) index[axes[i]] = parts[i];
  }
  const Expr pack = floor_div(column, FoldedScatter::kLanes);
  const Expr is_taken = both(at_least(pack, 0), less(pack, floor_div(width, FoldedScatter::kLanes)));
  const TileWriter::Operand value =
      tile.value(folded.source, unflatten(position, lowering.graph[folded.source].shape), 1);
  const auto [place, found] = tile.resolve(node, *node.as<op::Scatter>(), index, 1);
  const BufferId result = lowering.storage.at(folded.scatter);
  tile.store(result, flatten(place, node.shape), both(is_taken, found), value, Access::kReadWrite);
  tile.builder().touches_only(result, element_count(shape));
}

}  // namespace

Expr declare_position(TileWriter& tile, const Group& group, const EpilogueResults& results) {
  const auto& [batches, rows, columns, sums, batches_share_rows] = results;
  const Expr batch = tile.variable("batch", batches);
  const Expr m = tile.variable("m", rows);
  const Expr row = batches_share_rows ? m * batches + batch : batch * rows + m;
  const Expr pack = tile.declare("pack", DType::kI64, fmt::format("n / {}", sums), floor_div(columns, sums));
  return row * floor_div(columns, group.anchor_step) + pack * (sums / group.anchor_step) + tile.lane();
}

void write_epilogue(TileWriter& tile, const Group& group, Expr position) {
  const Lowering& lowering = tile.builder().lowering();
  const NodeId anchor = group.anchor.value_or(0);
  tile.set_anchor(anchor, "sums", group.anchor_step);
  if (lowering.storage.contains(anchor)) {
    tile.store(lowering.storage.at(anchor), position, 1,
               tile.anchor_value(unflatten(position, lowering.graph[anchor].shape)));
  }
  for (const NodeId member : group.members) tile.add_member(member, position, 1);
  for (const NodeId member : group.members) tile.store_member(member, 1);
  if (const auto taken = lowering.takes_scatters.find(anchor); taken != lowering.takes_scatters.end()) {
    for (const FoldedScatter& each : taken->second)
      write_scatter(tile, each, position, lowering.graph[anchor].shape[1]);
  }
}

std::string epilogue_text(TileWriter& tile, const Group& group, int sums, const std::vector<std::string>& shared) {
  const DType type = compute_type(tile.builder().lowering().graph[group.anchor.value_or(0)].dtype);
  CodeWriter out;
  out.open("[=]([[maybe_unused]] Index batch, [[maybe_unused]] Index m, Index n)");
  for (const auto section : {TileWriter::kSetUp, TileWriter::kWeightLoads, TileWriter::kLoads})
    out.lines(tile.code(section));
  out.open("return [=](const {} (&sums)[{}]{})", info(type).kernel_type, sums,
           join(shared, "", [](const std::string& name) { return ", const auto& " + name; }));
  out.lines(tile.code(TileWriter::kBody));
  out.close(";");
  return out.text() + "}";
}

std::string window_epilogue_function(KernelBuilder& builder, const Group& group, const EpilogueResults& results) {
  TileWriter tile(builder, {.lanes = results.sums, .quick_math = stores_only_halves(builder.lowering(), group)});
  const Expr row = tile.variable("batch", results.batches) * results.rows + tile.variable("m", results.rows);
  const Expr start = row * results.columns;
  write_epilogue(tile, group, start + tile.declare_window("n", results.columns, start));
  return epilogue_text(tile, group, results.sums);
}

std::string epilogue_function(KernelBuilder& builder, const Group& group, const EpilogueResults& results) {
  TileWriter tile(builder, {.lanes = results.sums / group.anchor_step,
                            .quick_math = stores_only_halves(builder.lowering(), group)});
  write_epilogue(tile, group, declare_position(tile, group, results));
  return epilogue_text(tile, group, results.sums);
}

}  // namespace ingot
