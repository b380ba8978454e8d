// Writes at loaded positions.

#include <algorithm>

#include "codegen/kernels/maps/elements.h"
#include "codegen/kernels/maps/maps.h"
#include "codegen/kernels/tile/lanes.h"

namespace ingot {
namespace {

// All rows are combined in a band of their columns before the next, so that the band stays in the cache.
struct Band {
  int64_t columns;

  std::string name() const { return fmt::format("band{}", columns); }
};

// The most promising first; none where the result fits the cache whole.
std::vector<Band> bands_for(const Lowering& lowering, const Node& node, const Shape& space) {
  const int64_t columns = innermost_size(space).constant().value_or(0);
  const int64_t count = lowering.example(element_count(node.shape));
  // What is combined comes from a tensor of about the same size, and L2 keeps a copy in each of its halves.
  const int64_t room = lowering.plan.target.memory.cached_bytes / 2;
  const int64_t bytes = byte_count(node.dtype, count);
  if (columns == 0 || bytes <= room || lowering.example(element_count(space)) < 2 * count) return {};
  std::vector<Band> bands;
  for (const int band_bytes : {256, 128, 64}) {
    const int64_t width = band_bytes / byte_size(node.dtype);
    if (columns > width && columns % width == 0 && bytes / (columns / width) <= room) bands.push_back({width});
  }
  if (!bands.empty()) bands.push_back({columns});
  return bands;
}

void combine(TileWriter& tile, const op::Scatter& scatter, BufferId result, Expr offset, Expr found,
             const TileWriter::Operand& value) {
  KernelBuilder& builder = tile.builder();
  const DType dtype = builder.lowering().plan.buffers[result].dtype;
  const std::optional<Expr> start = tile.aligned_start(offset, found, dtype);
  if (scatter.combine == Combine::kSum && start) {
    const std::string pointer = builder.pointer(result, Access::kReadWrite, tile.pack_alignment(dtype));
    return tile.statement(
        fmt::format("add_pack_atomically({} + ({}), {});", pointer, builder.text(*start), tile.lanes_of(value)), found,
        TileWriter::kUniform);
  }
  const std::string place = fmt::format("{} + ({})", builder.pointer(result, Access::kReadWrite), builder.text(offset));
  tile.statement(scatter.combine == Combine::kSum
                     ? fmt::format("add_pack_atomically<{}, {}, 1>({}, {{{}}});", info(dtype).kernel_type,
                                   info(value.type).kernel_type, place, value.text)
                     : fmt::format("combine_atomically<{}>({}, {});", reducer_type(scatter.combine, value.type), place,
                                   value.text),
                 found, TileWriter::kByLane);
}

}  // namespace

void generate_scatter(const Lowering& lowering, const Group& group) {
  const NodeId id = group.anchor.value_or(0);
  const Node& node = lowering.graph[id];
  const auto& scatter = *node.as<op::Scatter>();
  const std::string layer = layer_of(lowering.graph, group);
  const BufferId result = lowering.storage.at(id);
  const auto destination = lowering.storage.find(node.inputs[0]);
  if (destination == lowering.storage.end() || destination->second != result) {
    launch_over_elements(
        lowering, {"map", layer, element_count(node.shape), {.lanes = lanes_for(node.shape, node.dtype)}},
        [&](TileWriter& tile, Expr position) {
          tile.store(result, position, 1, tile.value(node.inputs[0], unflatten(position, node.shape), 1));
        });
  }
  const Shape& space = lowering.graph[node.inputs[1]].shape;
  const bool replaces = scatter.combine == Combine::kReplace;
  const Expr columns = innermost_size(space);
  const Expr count = element_count(space);
  const std::vector<Band> bands = replaces ? std::vector<Band>() : bands_for(lowering, node, space);
  const std::string problem =
      bands.empty() ? ""
                    : fmt::format("scatter {} {} result={} values={} columns={}", scatter.combine, node.dtype,
                                  lowering.example(element_count(node.shape)), lowering.example(count), columns);
  const Expr band = bands.empty() ? columns : lowering.tuning.choose(problem, bands).columns;
  const int lanes = replaces || scatter.combine == Combine::kSum ? widest_lanes(columns, node.dtype) : 1;
  launch_over_elements(
      lowering, {"scatter", layer, count, {.lanes = lanes}, problem}, [&](TileWriter& tile, Expr position) {
        if (band != columns) {
          const Index banded = unflatten(position, {floor_div(columns, band), floor_div(count, columns), band});
          position = banded[1] * columns + banded[0] * band + banded[2];
        }
        const Index index = unflatten(position, space);
        const TileWriter::Operand value = tile.value(node.inputs[1], index, 1);
        const auto [place, found] = tile.resolve(node, scatter, index, 1);
        const Expr offset = flatten(place, node.shape);
        replaces ? tile.store(result, offset, found, value, Access::kReadWrite)
                 : combine(tile, scatter, result, offset, found, value);
      });
}

}  // namespace ingot
