#include "codegen/kernels/operands/copied_tiles.h"

#include "codegen/kernels/operands/tensor_maps.h"

namespace ingot {
namespace {

constexpr int kRowBytes = 128;

StridedSource source_of(const Graph& graph, const operand::Matrices& matrices) {
  return copyable_source(graph, matrices.node, graph[matrices.node].shape.size() - 2);
}
StridedSource source_of(const Graph& graph, const operand::Windows& windows) {
  return copyable_source(graph, windows.node);
}
StridedSource source_of(const Graph& graph, const operand::Filters& filters) {
  return dense_source(graph, filters.node);
}

class ReaderWriter {
 public:
  ReaderWriter(KernelBuilder& builder, int rows, int step_depth)
      : builder_(builder), graph_(builder.lowering().graph), rows_(rows), step_depth_(step_depth) {}

  std::string operator()(const operand::Matrices& matrices) const {
    const Shape& shape = graph_[matrices.node].shape;
    const size_t leading = shape.size() - 2;
    const StridedSource source = source_of(graph_, matrices);
    const Expr batch_stride = merged_stride(source.layout, shape, leading).value_or(0);
    const Expr batches = batch_stride != 0 ? element_count(without_last(shape, 2)) : 1;
    return matrix_tiles(source, {shape.back(), shape[leading], batches}, source.layout.strides[leading], batch_stride);
  }

  std::string operator()(const operand::Filters& filters) const {
    const Shape& shape = graph_[filters.node].shape;
    const Expr depth = element_count(Shape(shape.begin() + 1, shape.end()));
    return matrix_tiles(source_of(graph_, filters), {depth, shape[0], 1}, depth, 0);
  }

  std::string operator()(const operand::Windows& windows) const {
    const Shape& image = graph_[windows.node].shape;
    const op::Conv& geometry = windows.geometry;
    argument::TensorMap::Windows corners{rows_};
    std::vector<std::string> axes;
    for (size_t i = windows.taps.size(); i-- > 0;) {
      const int64_t taps = windows.taps[i].constant().value_or(1);
      corners.lower.push_back(-geometry.padding[i]);
      corners.upper.push_back(geometry.padding[i] - (taps - 1) * geometry.dilation[i]);
      corners.stride.push_back(geometry.stride[i]);
      axes.insert(axes.begin(), fmt::format("{{{}, {}, {}, {}, {}}}", builder_.int_parameter(windows.positions[i]),
                                            taps, geometry.stride[i], geometry.padding[i], geometry.dilation[i]));
    }
    const StridedSource source = source_of(graph_, windows);
    const std::string map = builder_.tensor_map({.buffer = builder_.lowering().storage.at(source.node),
                                                 .start = source.layout.start,
                                                 .sizes = {image.rbegin(), image.rend()},
                                                 .strides = map_strides(source, image),
                                                 .box = {step_depth_},
                                                 .swizzle_bytes = kRowBytes,
                                                 .windows = corners});
    return fmt::format("WindowTiles{{{}, {}, {}}}", map, builder_.int_parameter(ceil_div(image.back(), step_depth_)),
                       join(axes));
  }

 private:
  // `sizes` are the depth, the rows and the batches.
  std::string matrix_tiles(const StridedSource& source, const Shape& sizes, Expr row_stride, Expr batch_stride) const {
    if (sizes[1] == 1) row_stride = round_up(sizes[0], 8);
    const bool batched = batch_stride != 0;
    const std::string map = builder_.tensor_map({.buffer = builder_.lowering().storage.at(source.node),
                                                 .start = source.layout.start,
                                                 .sizes = sizes,
                                                 .strides = {row_stride, batched ? batch_stride : row_stride},
                                                 .box = {step_depth_, rows_, 1},
                                                 .swizzle_bytes = kRowBytes});
    return fmt::format("MatrixTiles{{{}, {}}}", map, batched);
  }

  KernelBuilder& builder_;
  const Graph& graph_;
  int rows_;
  int step_depth_;
};

}  // namespace

NodeId tile_holder(const Graph& graph, const ContractionOperand& operand) {
  return std::visit([&](const auto& read) { return source_of(graph, read).node; }, operand);
}

std::string tile_reader(KernelBuilder& builder, const ContractionOperand& operand, int rows, int step_depth) {
  return std::visit(ReaderWriter(builder, rows, step_depth), operand);
}

}  // namespace ingot
