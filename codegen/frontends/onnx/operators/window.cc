// Convolution, pooling, and the operators of detectors.
#include <algorithm>
#include <utility>

#include "codegen/frontends/onnx/operators/common.h"
#include "codegen/frontends/onnx/operators/sliding.h"
#include "codegen/graph/control.h"
#include "codegen/graph/math/activations.h"
#include "codegen/graph/math/arrange.h"
#include "codegen/graph/math/compaction.h"
#include "codegen/graph/math/convolution.h"
#include "codegen/graph/math/detection.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/pooling.h"

namespace ingot::onnx {
namespace {

Value conv_transpose(const Site& s) {
  s.ignore("kernel_shape");
  const Shape extents = spatial_sizes(s[0]);
  const size_t count = extents.size();
  std::vector<int64_t> window;
  for (const Expr& size : spatial_sizes(s[1])) window.push_back(fixed_number(size));
  Windows along(s, window, extents);
  std::vector<int64_t> extra = s.integers("output_padding", count, 0);
  op::Conv options{along.strides, {}, along.dilations, s.integer("group", 1)};
  require(options.groups > 0 && provably_divisible(s[1].size(0), options.groups),
          "its groups must divide its channels");
  std::vector<Padding> uneven;
  for (size_t i = 0; i < count; ++i) {
    const Expr full = (extents[i] - 1) * along.strides[i] + along.reach(i) + extra[i];
    if (s.has("output_shape")) along.pad_by(i, full - s.integers("output_shape", count, 0)[i]);
    if (s.has("output_shape") && along.before[i].range().high < 0)
      along.after[i] = along.after[i] + std::exchange(along.before[i], 0);
    if (!s.has("output_shape") && along.mode >= AutoPad::kSameUpper)
      along.pad_by(i, full - extents[i] * along.strides[i]);
    options.padding.push_back(std::max<int64_t>(min(along.before[i], along.after[i]).constant().value_or(0), 0));
    uneven.push_back({1 + i, options.padding[i] - along.before[i], options.padding[i] - along.after[i]});
  }
  return channels_last(s[0], count, [&](Value image) {
    const Value result =
        pad(transposed_conv(image, s[1], options, extra), uneven, PadMode::kConstant, number_like(image, 0));
    return s.has(2) ? result + s[2] : result;
  });
}

Values causal_conv(const Site& s) {
  const int64_t dilation = s.integer("dilation", 1);
  const Expr kept = (s[1].size(2) - 1) * dilation;
  require(dilation > 0 && kept.range().low >= 0, "its window and dilation must be positive");
  const Value past = broadcast_to(s.or_number(3, s[0].dtype(), 0), {s[0].size(0), s[0].size(1), kept});
  const Value all = concat({past, s[0]}, 2);
  const Value taps = to_compute_type(windows(all, 2, {{s[1].size(2), s[0].size(2), 1, 0, dilation}}));
  const Value filtered = sum(taps * s.wide(1), {3});
  const Value result = s.has(2) ? filtered + unsqueeze(s.wide(2), 1) : filtered;
  return {cast(s.choice("activation", "none silu swish") == 0 ? result : silu(result), s[0].dtype()),
          slice(all, 2, s[0].size(2), kept)};
}

PoolAxes pool_axes(const Site& s, bool counts_padding) {
  const Shape extents = spatial_sizes(s[0]);
  const Windows along(s, s.integers("kernel_shape", extents.size(), 0), extents);
  const bool rounds_up = s.flag("ceil_mode") && along.mode == AutoPad::kNotSet;
  PoolAxes axes;
  for (size_t i = 0; i < extents.size(); ++i) {
    const Expr slack = extents[i] + along.before[i] + along.after[i] - along.reach(i);
    require(!rounds_up || !counts_padding || along.dilations[i] == 1,
            "the standard's tests and onnxruntime count a dilated window's overhang differently");
    Expr count = (rounds_up ? ceil_div : floor_div)(slack, along.strides[i]) + 1;
    // A last window that starts in the padding is dropped.
    if (rounds_up) count = min(count, ceil_div(extents[i] + along.before[i], along.strides[i]));
    s.graph().require_at_run_time(at_least(count, 0), "a pooling's window must fit in its padded input");
    axes.push_back(sliding_axis(
        {along.sizes[i], along.strides[i], along.before[i], along.after[i], along.dilations[i], counts_padding},
        count));
  }
  return axes;
}

Values max_pool_node(const Site& s) {
  const Value x = s[0];
  const PoolAxes axes = pool_axes(s, false);
  const bool by_columns = s.flag("storage_order");
  if (!s.wants(1)) return {max_pool(x, axes)};
  const Shape image = spatial_sizes(x);
  Value places = max_pool_places(x, axes);
  if (by_columns) {
    Index at = unflatten(axis_variables({element_count(image)})[0], image);
    const Expr transposed = flatten({at.rbegin(), at.rend()}, {image.rbegin(), image.rend()});
    places = take_slices(formula(s.graph(), DType::kI64, {element_count(image)}, transposed), 0, places);
  }
  const Index at = axis_variables(places.shape());
  return {max_pool(x, axes),
          places + formula(s.graph(), DType::kI64, places.shape(), (at[0] * x.size(1) + at[1]) * element_count(image))};
}

Value max_unpool_node(const Site& s) {
  const Shape extents = spatial_sizes(s[0]);
  const Windows along(s, s.integers("kernel_shape", extents.size(), 0), extents);
  Shape shape = s[0].shape();
  for (size_t i = 0; i < extents.size(); ++i)
    shape[2 + i] = (extents[i] - 1) * along.strides[i] + along.sizes[i] - along.before[i] - along.after[i];
  if (s.has(2)) shape = s.numbers(2);
  for (const Expr& size : shape) {
    require(!s.graph().is_counted(size), "its result's sizes must not depend on data");
    s.graph().require_at_run_time(at_least(size, 0), "MaxUnpool's padding must fit its result");
  }
  const Value zeros = constant(s.graph(), s[0].dtype(), {element_count(shape)}, 0.0);
  return reshape(put_at(zeros, {flattened(s[1])}, flattened(s[0]), Combine::kReplace), shape);
}

Value raised(Value x, double power) { return apply(ScalarOp::pow, {x, constant_like(x, power)}); }
Axes image_axes(Value x) { return trailing_axes(spatial_sizes(x).size(), x.rank()); }

Value columns_to_image_node(const Site& s) {
  const Shape image = s.numbers(1);
  require(image.size() == 2 && image[0].range().low >= 0 && image[1].range().low >= 0, "it needs an image of two axes");
  const Windows along(s, s.fixed(2), image);
  std::vector<Window> sliding;
  for (size_t i = 0; i < 2; ++i) {
    const Expr count = floor_div(image[i] + along.before[i] + along.after[i] - along.reach(i), along.strides[i]) + 1;
    sliding.push_back({along.sizes[i], count, along.strides[i], fixed_number(along.before[i]), along.dilations[i]});
  }
  return columns_to_image(s.wide(), sliding,
                          {s[0].size(0), floor_div(s[0].size(1), along.sizes[0] * along.sizes[1]), image[0], image[1]});
}

Value deform_conv(const Site& s) {
  for (const char* implied : {"kernel_shape", "offset_group"}) s.ignore(implied);
  require(s[0].rank() == 4 && s.integer("group", 1) > 0, "it needs an image of two axes, and at least one group");
  const op::Conv options{s.integers("strides", 2, 1), s.integers("pads", 4, 0), s.integers("dilations", 2, 1),
                         s.integer("group", 1)};
  const Value result = deformable_conv(s[0], s[1], s[2], s.optional(4), options);
  return s.has(3) ? result + along_axis(s[3], 1, 4) : result;
}

Value roi_align(const Site& s) {
  s.choice("mode", "avg");
  const bool half_pixel =
      s.choice("coordinate_transformation_mode", "half_pixel output_half_pixel") == 0 && s.opset >= 16;
  const Value corners = assume_shape(s.wide(1), {s[2].size(0), 4});
  const Value regions = concat({unsqueeze(cast(s[2], corners.dtype()), 1), corners}, 1);
  return align_regions(s[0], regions,
                       {max(s.integer("output_height", 1), 0), max(s.integer("output_width", 1), 0),
                        s.real("spatial_scale", 1), s.integer("sampling_ratio", 0), half_pixel});
}

Value corners_of(Value boxes, bool has_centres) {
  const Value first = slice(boxes, 1, 0, 2);
  const Value second = slice(boxes, 1, 2, 2);
  if (has_centres) return concat({first - second / 2, first + second / 2}, 1);
  return concat({smaller(first, second), larger(first, second)}, 1);
}

// Each image and class has a turn of its own, and fills its share of the result. The unused rows are then dropped.
Value non_max_suppression(const Site& s) {
  const Value scores = s[1];
  const Value boxes = assume_shape(s[0], {scores.size(0), scores.size(2), 4});
  const Expr classes = scores.size(1);
  const Expr limit = max(s.has(2) ? s.number(2) : 0, 0);
  const Expr most = limit.range().low >= INT32_MAX ? scores.size(2) : min(limit, scores.size(2));
  const double threshold =
      s.has(3) ? evaluate_real(s.number(3), [](const Atom&) -> int64_t { fail("its threshold must be fixed"); }) : 0;
  const bool has_centres = s.flag("center_point_box");
  const Value by_class = reshape(scores, {scores.size(0) * classes, scores.size(2)});
  const Value none = constant(s.graph(), DType::kI64, {by_class.size(0), most}, -1.0);
  const Value chosen = flattened(repeat(s.graph(), by_class.size(0), {none}, [&](Expr step, const Values& carried) {
    const Value own = at_step(by_class, step);
    Value kept = suppress_overlaps(corners_of(at_step(boxes, floor_div(step, classes)), has_centres), own, threshold);
    if (s.has(4)) kept = where(is_less(reshape(s[4], {}), take_slices(own, 0, kept)), kept, -1);
    const Expr at = axis_variables({most})[0];
    return Values{with_step(carried[0], step, padded_view(kept, {most}, {at}, less(at, kept.size(0)), -1.0))};
  })[0]);
  const Index place = unflatten(axis_variables(chosen.shape())[0], {scores.size(0), classes, most});
  const auto column = [&](Expr value) { return unsqueeze(formula(s.graph(), DType::kI64, chosen.shape(), value), 1); };
  const Value rows = concat({column(place[0]), column(place[1]), unsqueeze(chosen, 1)}, 1);
  return take_slices(rows, 0, true_places(is_less(-1, chosen)));
}

}  // namespace

void add_window_operators(OperatorTable& table) {
  table.add("Conv", [](const Site& s) { return convolve(s, s[0], s[1], s.optional(2)); });
  table.add("ConvTranspose", conv_transpose);
  table.add_multiple("CausalConvWithState", causal_conv);
  table.add_multiple("MaxPool", max_pool_node);
  table.add("MaxUnpool", max_unpool_node);
  table.add("AveragePool",
            [](const Site& s) { return average_pool(s.wide(), pool_axes(s, s.flag("count_include_pad"))); });
  table.add("LpPool", [](const Site& s) {
    const auto power = static_cast<double>(s.integer("p", 2));
    return raised(average_pool(raised(abs_of(s.wide()), power), pool_axes(s, false), 1), 1 / power);
  });
  table.add("GlobalAveragePool", [](const Site& s) { return mean(s.wide(), image_axes(s[0]), true); });
  table.add("GlobalMaxPool", [](const Site& s) { return reduce(Combine::kMax, s[0], image_axes(s[0]), true); });
  table.add("GlobalLpPool", [](const Site& s) {
    return vector_norm(s.wide(), static_cast<double>(s.integer("p", 2)), image_axes(s[0]), true);
  });
  table.add("Col2Im", columns_to_image_node);
  table.add("DeformConv", deform_conv);
  table.add("RoiAlign", roi_align);
  table.add_typed("NonMaxSuppression", non_max_suppression);
}

}  // namespace ingot::onnx
