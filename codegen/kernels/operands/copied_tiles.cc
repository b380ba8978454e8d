#include "codegen/kernels/operands/copied_tiles.h"

#include <algorithm>
#include "codegen/kernels/operands/tensor_maps.h"

namespace ingot {
namespace {

constexpr int kRowBytes = 128;

StridedSource source_of(const Graph& graph, const operand::Matrices& matrices) {
  const Node& node = graph[matrices.node];
  return copyable_source(graph, node.is<op::Packed>() ? node.inputs[0] : matrices.node, node.shape.size() - 2);
}
StridedSource source_of(const Graph& graph, const operand::Windows& windows) {
  return copyable_source(graph, windows.node);
}
StridedSource source_of(const Graph& graph, const operand::Filters& filters) {
  return dense_source(graph, filters.node);
}

// wgmma gives a lane two of each 8 columns, so row 8a + 2b + c of a tile lands where the order [b, a, c] puts it.
// Rows past the last whole eight are reached by a tile that starts further along c.
argument::TensorMap dealt(argument::TensorMap map, TileStep::Dealing dealing) {
  const Expr stride = map.strides[0];
  const int pair = dealing.lanes == 8 ? 2 : 1;
  const int pairs = dealing.lanes / pair;
  const Expr rows = map.sizes[1];
  map.sizes = {map.sizes[0], pair + mod(rows, dealing.lanes), floor_div(rows, dealing.lanes), pairs, map.sizes[2]};
  map.strides = {stride, stride * dealing.lanes, stride * pair, map.strides[1]};
  map.box = {map.box[0], pair, map.box[1] / dealing.lanes, pairs, 1};
  map.box[pairs > 1 ? 3 : 2] /= dealing.blocks;
  return map;
}

// Likewise, but row 8a + c lands in the order [c, a].
argument::TensorMap strided(argument::TensorMap map) {
  map.sizes = {map.sizes[0], floor_div(map.sizes[1], 8), 8 + mod(map.sizes[1], 8), map.sizes[2]};
  map.strides.insert(map.strides.begin(), 8 * map.strides[0]);
  map.box = {map.box[0], map.box[1] / 8, 8, 1};
  return map;
}

class ReaderWriter {
 public:
  ReaderWriter(KernelBuilder& builder, const TileStep& step)
      : builder_(builder), graph_(builder.lowering().graph), step_(step) {}

  std::string operator()(const operand::Matrices& matrices) const {
    const Shape& shape = graph_[matrices.node].shape;
    const size_t leading = shape.size() - 2;
    const StridedSource source = source_of(graph_, matrices);
    const Expr batch_stride = merged_stride(source.layout, shape, leading).value_or(0);
    const bool batched = batch_stride != 0;
    const Expr row_stride = shape[leading] == 1 ? round_up(shape.back(), 8) : source.layout.strides[leading];
    const Shape sizes = {shape.back(), shape[leading], batched ? element_count(without_last(shape, 2)) : 1};
    const std::string tiles =
        fmt::format("MatrixTiles{{{}, {}, {}}}", map(source, sizes, {row_stride, batched ? batch_stride : row_stride}),
                    batched, step_.depth);
    return step_.is_strided ? fmt::format("StridedMatrixTiles{{{}}}", tiles) : tiles;
  }

  std::string operator()(const operand::Filters& filters) const {
    const Shape& shape = graph_[filters.node].shape;
    const Expr channels = shape.back();
    const Expr taps = element_count(Shape(shape.begin() + 1, shape.end() - 1));
    return fmt::format("FilterTiles{{{}, {}, {}, {}}}",
                       map(source_of(graph_, filters), {channels, shape[0], taps}, {taps * channels, channels}),
                       tap_steps(channels), floor_div(shape[0], filters.groups), step_.shared_taps);
  }

  std::string operator()(const operand::Windows& windows) const {
    const Shape& image = graph_[windows.node].shape;
    const op::Conv& geometry = windows.geometry;
    argument::TensorMap::Windows corners{step_.rows};
    std::vector<std::string> axes;
    for (size_t i = windows.taps.size(); i-- > 0;) {
      const int64_t shared = axes.empty() ? step_.shared_taps : 1;
      const int64_t taps = windows.taps[i].constant().value_or(1) / shared;
      const Expr outputs = windows.positions[i] + (shared - 1) * geometry.dilation[i];
      corners.lower.push_back(-geometry.padding[i]);
      corners.upper.push_back(geometry.end_padding(i) - (taps - 1) * geometry.dilation[i]);
      corners.stride.push_back(geometry.stride[i]);
      axes.push_back(fmt::format("{{{}, {}, {}, {}, {}}}", builder_.int_parameter(outputs), taps, geometry.stride[i],
                                 geometry.padding[i], geometry.dilation[i]));
    }
    const StridedSource source = source_of(graph_, windows);
    const Expr channels = floor_div(image.back(), geometry.groups);
    return fmt::format("WindowTiles<{}>{{{}, {}, {}, {{{}}}}}", axes.size(),
                       map(source, {image.rbegin(), image.rend()}, map_strides(source, image), corners),
                       tap_steps(channels), channels, join(axes));
  }

 private:
  std::string tap_steps(Expr channels) const {
    return fmt::format("{{{}, {}}}", ceil_div(channels, step_.depth), step_.depth);
  }

  std::string map(const StridedSource& source, const Shape& sizes, const std::vector<Expr>& strides,
                  const std::optional<argument::TensorMap::Windows>& windows = {}) const {
    const DType dtype = graph_[source.node].dtype;
    const int row = kRowBytes / byte_size(dtype);
    const argument::TensorMap plain{.buffer = builder_.lowering().storage.at(source.node),
                                    .start = source.layout.start,
                                    .sizes = sizes,
                                    .strides = strides,
                                    .box = windows ? std::vector{row} : std::vector{row, step_.rows, 1},
                                    .swizzle_bytes = kRowBytes,
                                    .windows = windows,
                                    .rounds_to_tf32 = dtype == DType::kF32};
    if (step_.is_strided) return builder_.tensor_map(strided(plain));
    return builder_.tensor_map(step_.dealing ? dealt(plain, *step_.dealing) : plain);
  }

  KernelBuilder& builder_;
  const Graph& graph_;
  TileStep step_;
};

}  // namespace

NodeId tile_holder(const Graph& graph, const ContractionOperand& operand) {
  return std::visit([&](const auto& read) { return source_of(graph, read).node; }, operand);
}

std::string tile_reader(KernelBuilder& builder, const ContractionOperand& operand, const TileStep& step) {
  return std::visit(ReaderWriter(builder, step), operand);
}

std::optional<std::string> check_windows(const operand::Windows& windows) {
  constexpr std::array<int64_t, 3> kFarthestCorner = {32767, 127, 15};
  constexpr int64_t kLongestStride = 8;
  const op::Conv& geometry = windows.geometry;
  const std::optional<std::vector<int64_t>> taps = static_sizes(windows.taps);
  if (!taps || taps->size() > kFarthestCorner.size()) return "it takes a fixed window over one to three axes";
  for (size_t i = 0; i < taps->size(); ++i) {
    const int64_t reach = ((*taps)[i] - 1) * geometry.dilation[i];
    const int64_t end = geometry.end_padding(i);
    const int64_t farthest = std::max({geometry.padding[i], std::abs(end), std::abs(end - reach), (reach + 1) / 2});
    if (geometry.stride[i] > kLongestStride || farthest > kFarthestCorner.at(taps->size() - 1))
      return "its stride, padding or window is past TMA's limits";
  }
  return std::nullopt;
}

}  // namespace ingot
