#include "codegen/frontends/onnx/operators/sliding.h"

#include <algorithm>

#include "codegen/graph/math/arrange.h"
#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/support/error.h"

namespace ingot::onnx {

Windows::Windows(const Site& site, std::vector<int64_t> window, const Shape& extents)
    : sizes(std::move(window)),
      strides(site.integers("strides", extents.size(), 1)),
      dilations(site.integers("dilations", extents.size(), 1)),
      mode(static_cast<AutoPad>(site.choice("auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER"))) {
  require(sizes.size() == extents.size(), "its window does not have its image's axes");
  const std::vector<int64_t> pads = site.integers("pads", 2 * sizes.size(), 0);
  for (size_t i = 0; i < sizes.size(); ++i) {
    require(std::min({sizes[i], strides[i], dilations[i]}) > 0 && sizes[i] <= INT32_MAX,
            "its window, strides and dilations must be positive");
    before.emplace_back(mode == AutoPad::kNotSet ? pads[i] : 0);
    after.emplace_back(mode == AutoPad::kNotSet ? pads[sizes.size() + i] : 0);
    if (mode >= AutoPad::kSameUpper)
      pad_by(i, max((ceil_div(extents[i], strides[i]) - 1) * strides[i] + reach(i) - extents[i], 0));
  }
}

void Windows::pad_by(size_t axis, Expr total) {
  before[axis] = mode == AutoPad::kSameUpper ? floor_div(total, 2) : total - floor_div(total, 2);
  after[axis] = total - before[axis];
}

Shape spatial_sizes(Value x) {
  require_axes(x.shape(), 3);
  return {x.shape().begin() + 2, x.shape().end()};
}

Value convolve(const Site& site, Value x, Value weight, std::optional<Value> bias) {
  site.ignore("kernel_shape");
  std::vector<int64_t> window;
  for (const Expr& size : spatial_sizes(weight)) window.push_back(fixed_number(size));
  const Windows along(site, window, spatial_sizes(x));
  op::Conv options{along.strides, {}, along.dilations, site.integer("group", 1)};
  require(options.groups > 0 && provably_divisible(weight.size(0), options.groups),
          "its groups must divide its filters");
  std::vector<Padding> uneven;
  for (size_t i = 0; i < window.size(); ++i) {
    options.padding.push_back(std::max<int64_t>(min(along.before[i], along.after[i]).constant().value_or(0), 0));
    uneven.push_back({1 + i, along.before[i] - options.padding[i], along.after[i] - options.padding[i]});
  }
  return channels_last(x, window.size(), [&](Value image) {
    const Value padded = pad(image, uneven, PadMode::kConstant, number_like(image, 0));
    const Value result = conv(padded, move_axis(weight, 1, window.size() + 1), options);
    return bias ? result + *bias : result;
  });
}

}  // namespace ingot::onnx
