// Maps and copies.
#include <algorithm>

#include "codegen/kernels/maps/elements.h"
#include "codegen/kernels/maps/maps.h"
#include "codegen/kernels/rows/row_reads.h"
#include "codegen/kernels/rows/rows.h"
#include "codegen/kernels/tile/lanes.h"
#include "codegen/kernels/tile/tile_writer.h"

namespace ingot {
namespace {

// Lanes that cross long rows would load each row's own values again for every element.
std::optional<Group> as_unaligned_rows(const Lowering& lowering, Group group) {
  constexpr int64_t kLongRow = 2048;
  const Expr width = innermost_size(lowering.graph[group.members.back()].shape);
  const int lanes = widest_lanes(0, access_type(lowering, group.members));
  const int64_t length = width.constant().value_or(0);
  if (length < kLongRow || length > kWidestUnreducedRow || provably_divisible(width, lanes) || group.count == 0)
    return {};
  group.width = width;
  return find_row_reads(lowering, group, lanes).per_row ? std::optional(group) : std::nullopt;
}

}  // namespace

void generate_pointwise(const Lowering& lowering, const Group& group) {
  if (try_transposing(lowering, group)) return;
  if (const std::optional<Group> rows = as_unaligned_rows(lowering, group)) return generate_rows(lowering, *rows);
  const TileWriter::Options options{
      .lanes = lanes_for(lowering.graph[group.members.back()].shape, access_type(lowering, group.members)),
      .quick_math = stores_only_halves(lowering, group)};
  launch_over_elements(lowering, {"map", layer_of(lowering.graph, group), group.count, options},
                       [&](TileWriter& tile, Expr position) {
                         for (const NodeId member : group.members) tile.add_member(member, position, 1);
                         for (const NodeId member : group.members) tile.store_member(member, 1);
                       });
}

void generate_copy(const Lowering& lowering, BufferId from, BufferId to, const std::string& layer) {
  const Shape& shape = lowering.plan.buffers[to].shape;
  generate_strided_copy(lowering, from, {{flatten(axis_variables(shape), shape)}}, to, layer);
}

void generate_strided_copy(const Lowering& lowering, BufferId from, const op::View& place, BufferId to,
                           const std::string& layer) {
  // A graph of two nodes gives the tile writer something to read.
  const Buffer& source = lowering.plan.buffers[from];
  Graph graph{.sizes = lowering.graph.sizes, .current_origin = {layer}};
  const NodeId read = graph.add(op::Input{0}, {}, source.dtype, {element_count(source.shape)});
  const NodeId copy = graph.add(place, {read}, source.dtype, lowering.plan.buffers[to].shape);
  const Storage storage = {{read, from}, {copy, to}};
  generate_pointwise({graph, storage, lowering.plan, lowering.tuning, lowering.launches},
                     {.members = {copy}, .count = element_count(graph[copy].shape)});
}

}  // namespace ingot
