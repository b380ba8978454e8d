// Pooling, and the operators that cut an image into patches or put it back together.
#include "codegen/graph/math/pooling.h"
#include "codegen/frontends/pt2/operators/common.h"

namespace ingot {
namespace {

// The recorded result already reflects ceil_mode and output_size.
Expr result_size(const Call& call, size_t spatial, size_t axis) {
  return call.result().shape.at(call.result().shape.size() - spatial + axis);
}

PoolAxes sliding_axes(const Call& call, size_t spatial) {
  call.ignore("ceil_mode");
  const std::vector<Expr> given = call.sizes("kernel_size");
  const std::vector<Expr> strides = call.sizes("stride").empty() ? given : call.sizes("stride");
  const bool counts_padding = call.flag("count_include_pad", true);
  PoolAxes axes;
  for (size_t i = 0; i < spatial; ++i) {
    const Expr size = given.at(given.size() == 1 ? 0 : i);
    const Expr stride = strides.at(strides.size() == 1 ? 0 : i);
    const Expr padding = call.integers("padding", spatial, 0)[i];
    const Expr dilation = call.integers("dilation", spatial, 1)[i];
    axes.push_back(
        sliding_axis({size, stride, padding, padding, dilation, counts_padding}, result_size(call, spatial, i)));
  }
  return axes;
}

PoolAxes adaptive_axes(const Call& call, size_t spatial) {
  call.ignore("output_size");
  PoolAxes axes;
  for (size_t i = 0; i < spatial; ++i) {
    axes.push_back(adaptive_axis(call.self().size(call.self().rank() - spatial + i), result_size(call, spatial, i)));
  }
  return axes;
}

Values max_pool_call(const Call& call, const PoolAxes& axes) {
  Values results = {max_pool(call.self(), axes)};
  if (call.results.size() > 1) results.push_back(max_pool_places(call.self(), axes));
  return results;
}

Value average_pool_call(const Call& call, const PoolAxes& axes) {
  return average_pool(call.self(), axes,
                      call.has("divisor_override") ? std::optional(call.size("divisor_override")) : std::nullopt);
}

Value max_unpool_call(const Call& call, size_t spatial) {
  for (const char* name : {"output_size", "stride", "padding"}) call.ignore(name);
  return max_unpool(call.self(), call.tensor("indices"), spatial, call.result().shape);
}

std::vector<Window> patch_windows(const Call& call, const Shape& image) {
  std::vector<Window> along;
  for (size_t i = 0; i < 2; ++i) {
    Window window{call.integers("kernel_size", 2)[i], 0, call.integers("stride", 2)[i], call.integers("padding", 2)[i],
                  call.integers("dilation", 2)[i]};
    const Expr reach = (window.size - 1) * window.dilation + 1;
    window.count = floor_div(image[image.size() - 2 + i] + 2 * window.padding - reach, window.stride) + 1;
    along.push_back(window);
  }
  return along;
}

Value image_to_columns(const Call& call) {
  const Value x = call.self().rank() == 3 ? unsqueeze(call.self(), 0) : call.self();
  return reshape(permute(windows(x, 2, patch_windows(call, x.shape())), {0, 1, 4, 5, 2, 3}), call.result().shape);
}

}  // namespace

void add_pooling_operators(OperatorTable& table) {
  for (const size_t n : {1, 2, 3}) {
    table.add_multiple(fmt::format("max_pool{0}d max_pool{0}d_with_indices", n),
                       [n](const Call& c) { return max_pool_call(c, sliding_axes(c, n)); });
    table.add_multiple(fmt::format("adaptive_max_pool{}d", n),
                       [n](const Call& c) { return max_pool_call(c, adaptive_axes(c, n)); });
    table.add(fmt::format("avg_pool{}d", n), [n](const Call& c) { return average_pool_call(c, sliding_axes(c, n)); });
    const auto adaptive = [n](const Call& c) { return average_pool_call(c, adaptive_axes(c, n)); };
    table.add(fmt::format("adaptive_avg_pool{}d", n), adaptive);
    if (n == 1) continue;
    table.add(fmt::format("_adaptive_avg_pool{}d", n), adaptive);
    table.add(fmt::format("max_unpool{}d", n), [n](const Call& c) { return max_unpool_call(c, n); });
  }
  table.add("im2col", image_to_columns);
  table.add("col2im", [](const Call& c) {
    c.ignore("output_size");
    return columns_to_image(c.self(), patch_windows(c, c.result().shape), c.result().shape);
  });
}

}  // namespace ingot
