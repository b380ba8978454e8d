#include "codegen/kernels/rows/row_reads.h"

#include <algorithm>

#include "codegen/kernels/tile/tile_writer.h"

namespace ingot {
namespace {

// Writes the code for one element, only to see what it loads.
std::vector<TileWriter::Load> loads_of_element(const Lowering& lowering, const Group& group) {
  const Graph& graph = lowering.graph;
  const Expr width = group.width.value_or(1);
  KernelBuilder unused(lowering, "");
  TileWriter tile(unused, {.hoist_loads = false});
  const Expr row = tile.variable("row", row_count(graph, group));
  const Expr column = tile.variable("column", width);
  const auto read_input = [&](NodeId reduction, Expr outer, Expr inner) {
    Index index = unflatten(outer, graph[reduction].shape);
    index.push_back(inner);
    tile.value(graph[reduction].inputs[0], index, 1);
  };
  for (const NodeId member : element_members(group)) tile.add_member(member, row * width + column, 1);
  for (const NodeId member : group.row_members) {
    tile.add_member(member, row, 1);
    if (!graph[member].is<op::Reduce>()) continue;
    read_input(member, row, column);
    tile.set_member(member, {"total", TileWriter::kUniform, compute_type(graph[member].dtype)});
  }
  for (const NodeId member : element_members(group)) tile.value(member, {}, 1);
  for (const NodeId sum : column_sums_of(graph, group)) read_input(sum, column, row);
  return tile.loads();
}

}  // namespace

RowReads find_row_reads(const Lowering& lowering, const Group& group, int lanes) {
  RowReads reads;
  for (const auto& [buffer, offset, predicate] : loads_of_element(lowering, group)) {
    const int bytes = byte_size(lowering.plan.buffers[buffer].dtype);
    const std::optional<Linear> along = linear_in(offset, "column");
    const bool contiguous = along && along->slope == 1 && !mentions(predicate, "column");
    reads.contiguous |= contiguous;
    reads.unaligned |= contiguous && !provably_divisible(along->rest, std::min(lanes, 16 / bytes));
    const bool is_shared_by_rows = !mentions(offset, "row") && row_count(lowering.graph, group) != 1;
    if (is_shared_by_rows && mentions(offset, "column")) reads.column_bytes += bytes;
    if (is_shared_by_rows) continue;
    reads.per_row |= mentions(offset, "row") && !mentions(offset, "column");
    if (mentions(offset, "column")) reads.element_bytes += contiguous ? bytes : std::max(bytes, 4);
  }
  return reads;
}

}  // namespace ingot
