#include "codegen/graph/math/pooling.h"

#include "codegen/graph/combine.h"
#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/reductions.h"

namespace ingot {
namespace {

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

}  // namespace

PoolAxis sliding_axis(const Sliding& window, Expr windows) {
  return {windows, window.size, [=](Expr at, Expr offset, Expr extent) -> PoolAxis::Place {
            const Expr start = at * window.stride - window.padding;
            const Expr position = start + offset * window.dilation;
            const Expr first = window.counts_padding ? -window.padding : 0;
            const Expr end = window.counts_padding ? extent + window.padding_after : extent;
            const auto taps_before = [&](Expr place) {
              return min(max(ceil_div(place - start, window.dilation), 0), window.size);
            };
            const Expr taps = window.dilation == 1 ? min(start + window.size, end) - max(start, first)
                                                   : taps_before(end) - taps_before(first);
            return {position, both(at_least(position, 0), less(position, extent)), taps};
          }};
}

PoolAxis adaptive_axis(Expr in, Expr windows) {
  const Expr out = windows == 0 ? 1 : windows;
  return {windows, ceil_div(in, out) + (provably_divisible(in, out) ? 0 : 1),
          [=](Expr at, Expr offset, Expr) -> PoolAxis::Place {
            const Expr start = floor_div(at * in, out);
            const Expr end = ceil_div((at + 1) * in, out);
            return {start + offset, less(start + offset, end), end - start};
          }};
}

Value max_pool(Value x, const PoolAxes& axes) {
  return channels_last(x, axes.size(), [&](Value image) {
    const Patches patches(image, axes);
    return reduce(Combine::kMax, patches.read(image, Combine::kMax), patches.offsets, false);
  });
}

Value max_pool_places(Value x, const PoolAxes& axes) {
  return channels_last(x, axes.size(), [&](Value image) { return place_of_largest(image, Patches(image, axes)); });
}

Value average_pool(Value x, const PoolAxes& axes, std::optional<Expr> divisor) {
  return channels_last(x, axes.size(), [&](Value image) {
    const Patches patches(image, axes);
    const Value total = sum(patches.read(image, Combine::kSum), patches.offsets);
    const Value count = formula(*x.graph, total.dtype(), total.shape(), divisor.value_or(patches.divisor));
    return apply(is_float(total.dtype()) ? ScalarOp::div : ScalarOp::trunc_div, {total, count});
  });
}

Value max_unpool(Value x, Value places, size_t spatial, const Shape& shape) {
  const auto by_image = [&](const Shape& sizes) {
    const Shape planes = without_last(sizes, spatial);
    return Shape{element_count(planes), element_count(Shape(sizes.begin() + std::ssize(planes), sizes.end()))};
  };
  const Shape given = by_image(x.shape());
  const Value zeros = constant(*x.graph, x.dtype(), by_image(shape), 0.0);
  return reshape(put_along(zeros, 1, reshape(places, given), reshape(x, given), Combine::kReplace), shape);
}

// Each pixel sums the patches that cover it, which needs no atomics.
Value columns_to_image(Value x, const std::vector<Window>& along, const Shape& image) {
  const Expr planes = element_count(without_last(image, 2));
  const Value columns = reshape(x, {planes, along[0].size, along[1].size, along[0].count, along[1].count});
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

}  // namespace ingot
