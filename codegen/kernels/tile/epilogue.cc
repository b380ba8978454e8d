#include "codegen/kernels/tile/epilogue.h"

namespace ingot {

std::string epilogue_function(KernelBuilder& builder, const Group& group, Expr batches, Expr rows, Expr columns,
                              int sums, bool batches_share_rows) {
  const Lowering& lowering = builder.lowering();
  const NodeId anchor = group.anchor.value_or(0);
  const int lanes = sums / group.anchor_step;
  TileWriter tile(builder, {.lanes = lanes, .quick_math = stores_only_halves(lowering, group)});
  const Expr batch = tile.variable("batch", batches);
  const Expr m = tile.variable("m", rows);
  const Expr row = batches_share_rows ? m * batches + batch : batch * rows + m;
  const Expr pack = tile.declare("pack", DType::kI64, fmt::format("n / {}", sums), floor_div(columns, sums));
  const Expr position = row * floor_div(columns, group.anchor_step) + pack * lanes + tile.lane();
  tile.set_anchor(anchor, "sums", group.anchor_step);
  if (lowering.storage.contains(anchor)) {
    tile.store(lowering.storage.at(anchor), position, 1,
               tile.anchor_value(unflatten(position, lowering.graph[anchor].shape)));
  }
  for (const NodeId member : group.members) tile.add_member(member, position, 1);
  for (const NodeId member : group.members) tile.store_member(member, 1);

  CodeWriter out;
  out.open("[=]([[maybe_unused]] Index batch, [[maybe_unused]] Index m, Index n)");
  for (const auto section : {TileWriter::kSetUp, TileWriter::kWeightLoads, TileWriter::kLoads})
    out.lines(tile.code(section));
  out.open("return [=](const {} (&sums)[{}])", info(compute_type(lowering.graph[anchor].dtype)).kernel_type, sums);
  out.lines(tile.code(TileWriter::kBody));
  out.close(";");
  return out.text() + "}";
}

}  // namespace ingot
