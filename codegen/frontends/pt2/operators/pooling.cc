// Pooling, and the operators that cut an image into patches or put it back together.
#include "codegen/frontends/pt2/operators/common.h"

namespace ingot {
namespace {

// One axis of a pooling. `locate` says what the element at `offset` of window `at` reads.
struct PoolAxis {
  struct Place {
    Expr position;
    Expr valid;
    Expr divisor;  // The window's share of an average's count.
  };
  Expr windows;
  Expr size;
  std::function<Place(Expr at, Expr offset, Expr extent)> locate;
};
using PoolAxes = std::vector<PoolAxis>;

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
    axes.push_back({result_size(call, spatial, i), size, [=](Expr at, Expr offset, Expr extent) -> PoolAxis::Place {
                      const Expr start = at * stride - padding;
                      const Expr position = start + offset * dilation;
                      const Expr margin = counts_padding ? padding : 0;
                      return {position, both(at_least(position, 0), less(position, extent)),
                              min(start + size, extent + margin) - max(start, -margin)};
                    }});
  }
  return axes;
}

PoolAxes adaptive_axes(const Call& call, size_t spatial) {
  call.ignore("output_size");
  PoolAxes axes;
  for (size_t i = 0; i < spatial; ++i) {
    const Expr in = call.self().size(call.self().rank() - spatial + i);
    const Expr windows = result_size(call, spatial, i);
    const Expr out = windows == 0 ? 1 : windows;
    axes.push_back({windows, ceil_div(in, out) + (provably_divisible(in, out) ? 0 : 1),
                    [=](Expr at, Expr offset, Expr) -> PoolAxis::Place {
                      const Expr start = floor_div(at * in, out);
                      const Expr end = ceil_div((at + 1) * in, out);
                      return {start + offset, less(start + offset, end), end - start};
                    }});
  }
  return axes;
}

// The windows of a channels-last tensor, as [batch, windows..., channels, offsets...].
struct Patches {
  Shape shape;
  Index index;
  Expr valid = 1;
  Expr divisor = 1;
  Axes offsets;

  Patches(Value x, const PoolAxes& axes)
      : shape(x.shape()), offsets(trailing_axes(axes.size(), x.rank() + axes.size())) {
    for (size_t i = 0; i < axes.size(); ++i) {
      shape[1 + i] = axes[i].windows;
      shape.push_back(axes[i].size);
    }
    const Index at = axis_variables(shape);
    index.assign(at.begin(), at.begin() + static_cast<int>(x.rank()));
    for (size_t i = 0; i < axes.size(); ++i) {
      const PoolAxis::Place place = axes[i].locate(at[1 + i], at[offsets[i]], x.size(1 + i));
      index[1 + i] = place.position;
      valid = both(valid, place.valid);
      divisor = divisor * place.divisor;
    }
  }

  Value read(Value x, Combine combine) const {
    return padded_view(x, shape, index, valid, identity_of(combine, x.dtype()));
  }
};

// Where in its image the first largest element of each window lies.
Value place_of_largest(Value x, const Patches& patches) {
  const Value elements = patches.read(x, Combine::kMax);
  const Value wins =
      either(is_equal(elements, reduce(Combine::kMax, elements, patches.offsets, true)), is_nan(elements));
  const Shape image(x.shape().begin() + 1, x.shape().end() - 1);
  const Expr place = flatten(Index(patches.index.begin() + 1, patches.index.end() - 1), image);
  const Value inside = formula(*x.graph, DType::kBool, patches.shape, patches.valid);
  const Value places = formula(*x.graph, DType::kI64, patches.shape, place);
  return reduce(Combine::kMin, where(both(wins, inside), places, number_like(places, element_count(image))),
                patches.offsets, false);
}

Values max_pool(const Call& call, const PoolAxes& axes) {
  Values results = {channels_last(call.self(), axes.size(), [&](Value x) {
    const Patches patches(x, axes);
    return reduce(Combine::kMax, patches.read(x, Combine::kMax), patches.offsets, false);
  })};
  if (call.results.size() > 1) {
    results.push_back(
        channels_last(call.self(), axes.size(), [&](Value x) { return place_of_largest(x, Patches(x, axes)); }));
  }
  return results;
}

Value average_pool(const Call& call, const PoolAxes& axes) {
  return channels_last(call.self(), axes.size(), [&](Value x) {
    const Patches patches(x, axes);
    const Value total = sum(patches.read(x, Combine::kSum), patches.offsets);
    const Value count =
        formula(call.graph(), total.dtype(), total.shape(), call.size("divisor_override", patches.divisor));
    return apply(is_float(total.dtype()) ? ScalarOp::div : ScalarOp::trunc_div, {total, count});
  });
}

Value max_unpool(const Call& call, size_t spatial) {
  for (const char* name : {"output_size", "stride", "padding"}) call.ignore(name);
  const auto by_image = [&](const Shape& shape) {
    require_axes(shape, spatial);
    const auto split = shape.end() - static_cast<int>(spatial);
    return Shape{element_count(Shape(shape.begin(), split)), element_count(Shape(split, shape.end()))};
  };
  const Shape given = by_image(call.self().shape());
  const Value zeros = constant(call.graph(), call.result_dtype(), by_image(call.result().shape), 0.0);
  return reshape(
      put_along(zeros, 1, reshape(call.tensor("indices"), given), reshape(call.self(), given), Combine::kReplace),
      call.result().shape);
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

// Each pixel sums the patches that cover it, which needs no atomics.
Value columns_to_image(const Call& call) {
  call.ignore("output_size");
  const Shape& image = call.result().shape;
  const std::vector<Window> along = patch_windows(call, image);
  const Expr planes = element_count(without_last(image, 2));
  const Value columns = reshape(call.self(), {planes, along[0].size, along[1].size, along[0].count, along[1].count});
  const Shape shape = {planes, image[image.size() - 2], image.back(), along[0].size, along[1].size};
  const Index at = axis_variables(shape);
  Index index = {at[0], at[3], at[4]};
  Expr valid = 1;
  for (size_t i = 0; i < 2; ++i) {
    const Expr start = at[1 + i] + along[i].padding - at[3 + i] * along[i].dilation;
    index.push_back(floor_div(start, along[i].stride));
    valid = valid * at_least(start, 0) * less(index.back(), along[i].count) * equal(mod(start, along[i].stride), 0);
  }
  return reshape(sum(view(columns, shape, index, valid), {3, 4}), image);
}

}  // namespace

void add_pooling_operators(OperatorTable& table) {
  for (const size_t n : {1, 2, 3}) {
    table.add_multiple(fmt::format("max_pool{0}d max_pool{0}d_with_indices", n),
                       [n](const Call& c) { return max_pool(c, sliding_axes(c, n)); });
    table.add_multiple(fmt::format("adaptive_max_pool{}d", n),
                       [n](const Call& c) { return max_pool(c, adaptive_axes(c, n)); });
    table.add(fmt::format("avg_pool{}d", n), [n](const Call& c) { return average_pool(c, sliding_axes(c, n)); });
    const auto adaptive = [n](const Call& c) { return average_pool(c, adaptive_axes(c, n)); };
    table.add(fmt::format("adaptive_avg_pool{}d", n), adaptive);
    if (n == 1) continue;
    table.add(fmt::format("_adaptive_avg_pool{}d", n), adaptive);
    table.add(fmt::format("max_unpool{}d", n), [n](const Call& c) { return max_unpool(c, n); });
  }
  table.add("im2col", image_to_columns);
  table.add("col2im", columns_to_image);
}

}  // namespace ingot
