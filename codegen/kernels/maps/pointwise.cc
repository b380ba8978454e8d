// Kernels in which each thread handles a few neighbouring elements on its own: maps, copies and scatters.
#include <algorithm>

#include "codegen/kernels/maps/maps.h"
#include "codegen/kernels/rows/row_reads.h"
#include "codegen/kernels/rows/rows.h"
#include "codegen/kernels/tile/lanes.h"
#include "codegen/kernels/tile/tile_writer.h"

namespace ingot {
namespace {

using Fill = std::function<void(TileWriter&, Expr position)>;

// So many come from memory, where it pays to ask early. They also take larger blocks: a GPU starts about one in a
// nanosecond, and in that time its memory can move more than 128 packs.
constexpr int64_t kManyPacks = 1 << 22;
constexpr int64_t kPacksAhead = 1 << 17;

std::string prefetch_later_pack(TileWriter& tile, Expr packs) {
  tile.prefetch("pack", tile.variable("next_pack", packs), 0);
  const std::string requests = tile.take(TileWriter::kBody);
  if (requests.empty()) return "";
  CodeWriter out;
  out.open("if (const Index next_pack = pack + {}; next_pack < {})", kPacksAhead, tile.builder().text(packs));
  out.lines(requests);
  out.close();
  return out.text();
}

void launch_over_elements(const Lowering& lowering, const std::string& family, const std::string& layer, Expr count,
                          const TileWriter::Options& options, const Fill& fill) {
  if (count == 0) return;
  KernelBuilder builder(lowering, layer);
  TileWriter tile(builder, options);
  const Expr packs = floor_div(count, options.lanes);
  const bool is_large = lowering.example(packs) >= kManyPacks;
  const int threads = is_large ? 512 : 128;
  fill(tile, tile.variable("pack", packs) * options.lanes + tile.lane());

  CodeWriter& out = builder.body();
  out.line("const Index pack = Index(block) * {} + Index(threadIdx.x);", threads);
  out.line("if (pack >= {}) return;", builder.text(packs));
  const std::string body = tile.take(TileWriter::kBody);
  write_around_wait(out, tile);
  if (is_large) out.lines(prefetch_later_pack(tile, packs));
  out.lines(body);
  builder.add_launch({.family = family,
                      .header = "reduce.h",
                      .threads = threads,
                      .blocks = ceil_div(packs, threads),
                      .elements = count,
                      .shares_launch = true});
}

Expr innermost_size(const Shape& shape) {
  const auto size = std::find_if(shape.rbegin(), shape.rend(), [](Expr e) { return e != 1; });
  return size != shape.rend() ? *size : 1;
}

// Lanes that cross rows make index arithmetic dear, so they follow the innermost axis where that has any.
int lanes_for(const Shape& shape, DType dtype) {
  const int within_row = widest_lanes(innermost_size(shape), dtype);
  return within_row > 1 ? within_row : widest_lanes(element_count(shape), dtype);
}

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
  if (const std::optional<Group> rows = as_unaligned_rows(lowering, group)) return generate_rows(lowering, *rows);
  const TileWriter::Options options{
      .lanes = lanes_for(lowering.graph[group.members.back()].shape, access_type(lowering, group.members)),
      .quick_math = stores_only_halves(lowering, group)};
  launch_over_elements(lowering, "map", layer_of(lowering.graph, group), group.count, options,
                       [&](TileWriter& tile, Expr position) {
                         for (const NodeId member : group.members) tile.add_member(member, position, 1);
                         for (const NodeId member : group.members) tile.store_member(member, 1);
                       });
}

void generate_copy(const Lowering& lowering, BufferId from, BufferId to, const std::string& layer) {
  // A graph of one node gives the tile writer something to read.
  const Buffer source = lowering.plan.buffers[from];
  Graph graph = lowering.graph.empty_copy();
  const NodeId node = graph.add(op::Input{0}, {}, source.dtype, source.shape);
  const Storage storage = {{node, from}};
  launch_over_elements({graph, storage, lowering.plan, lowering.tuning, lowering.launches}, "copy", layer,
                       element_count(source.shape), {.lanes = lanes_for(source.shape, source.dtype)},
                       [&](TileWriter& tile, Expr position) {
                         tile.store(to, position, 1, tile.value(node, unflatten(position, source.shape), 1));
                       });
}

void generate_scatter(const Lowering& lowering, const Group& group) {
  const NodeId id = group.anchor.value_or(0);
  const Node& node = lowering.graph[id];
  const auto& scatter = *node.as<op::Scatter>();
  const std::string layer = layer_of(lowering.graph, group);
  const BufferId result = lowering.storage.at(id);
  const auto destination = lowering.storage.find(node.inputs[0]);
  if (destination == lowering.storage.end() || destination->second != result) {
    launch_over_elements(lowering, "map", layer, element_count(node.shape),
                         {.lanes = lanes_for(node.shape, node.dtype)}, [&](TileWriter& tile, Expr position) {
                           tile.store(result, position, 1,
                                      tile.value(node.inputs[0], unflatten(position, node.shape), 1));
                         });
  }
  const Shape& space = lowering.graph[node.inputs[1]].shape;
  const bool replaces = scatter.combine == Combine::kReplace;
  const TileWriter::Options options{.lanes = replaces ? widest_lanes(innermost_size(space), node.dtype) : 1};
  launch_over_elements(lowering, "scatter", layer, element_count(space), options, [&](TileWriter& tile, Expr position) {
    const Index index = unflatten(position, space);
    const TileWriter::Operand value = tile.value(node.inputs[1], index, 1);
    const auto [place, found] = tile.resolve(node, scatter, index, 1);
    const Expr offset = flatten(place, node.shape);
    if (replaces) return tile.store(result, offset, found, value, Access::kReadWrite);
    tile.statement(
        fmt::format("combine_atomically<{}>({} + ({}), {});", reducer_type(scatter.combine, value.type),
                    tile.builder().pointer(result, Access::kReadWrite), tile.builder().text(offset), value.text),
        found, TileWriter::kUniform);
  });
}

}  // namespace ingot
