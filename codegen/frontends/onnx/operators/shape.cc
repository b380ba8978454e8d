// Constants, sizes, and operators that rearrange elements.
#include <algorithm>

#include "codegen/frontends/onnx/operators/common.h"
#include "codegen/graph/counts.h"
#include "codegen/graph/math/arrange.h"

namespace ingot::onnx {
namespace {

template <class Number>
Tensor listed(DType dtype, const std::vector<Number>& values, bool is_single) {
  const std::vector<int64_t> shape = is_single ? std::vector<int64_t>() : std::vector{std::ssize(values)};
  require(!is_single || values.size() == 1, "its value is malformed");
  return {dtype, shape,
          Bytes(std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Number)))};
}

Value constant_node(const Site& s) {
  require(s.attributes.size() == 1, "it must have one attribute");
  const std::string& name = s.attributes.begin()->first;
  const Attribute& value = s.attribute(name);
  if (value.tensor) return s.model.stored(*value.tensor, true);
  if (name.starts_with("value_int")) return s.model.literal(listed(DType::kI64, value.integers, name == "value_int"));
  require(name.starts_with("value_float"), "strings and sparse tensors are not supported");
  return s.model.literal(
      listed(DType::kF32, std::vector<float>(value.reals.begin(), value.reals.end()), name == "value_float"));
}

// Sizes that come from data may be anything, so each run checks them.
Shape as_shape(const Site& s, Shape sizes) {
  for (Expr& size : sizes) {
    require(!size.is_real() && size.range().low < Range::kUnbounded, "a size must be an integer below 2^62");
    s.graph().require_at_run_time(at_least(size, 0), "a size must not be negative");
    if (s.graph().is_counted(size)) size = max(size, 0);
  }
  return sizes;
}

Value constant_of_shape(const Site& s) {
  const std::optional<Bytes> given = s.has("value") ? s.attribute("value").tensor : std::nullopt;
  const Value value = given ? s.model.stored(*given, true) : constant(s.graph(), DType::kF32, {}, 0.0);
  return broadcast_to(reshape(value, {}), as_shape(s, s.numbers(0)));
}

Value shape_node(const Site& s) {
  const auto rank = static_cast<int64_t>(s[0].rank());
  const auto end_at = [&](int64_t place) { return std::clamp<int64_t>(place < 0 ? place + rank : place, 0, rank); };
  Values sizes = {constant(s.graph(), DType::kI64, {0}, 0.0)};
  const int64_t end = end_at(s.integer("end", rank));
  for (int64_t axis = end_at(s.integer("start", 0)); axis < end; ++axis)
    sizes.push_back(formula(s.graph(), DType::kI64, {1}, s[0].size(axis)));
  return concat(sizes, 0);
}

Value range(const Site& s) {
  s.ignore("stash_type");
  const DType dtype = is_float(s[0].dtype()) ? s.wide().dtype() : DType::kI64;
  const Value start = reshape(cast(s[0], dtype), {});
  const Value step = reshape(cast(s[2], dtype), {});
  const Value span = reshape(cast(s[1], dtype), {}) - start;
  const Value turned = is_float(dtype) ? step : sign(step);
  const Value count = is_float(dtype)
                          ? cast(unary(ScalarOp::ceil, span / step), DType::kI64)
                          : apply(ScalarOp::floor_divide, {span * turned + (abs_of(step) - 1), abs_of(step)});
  const std::optional<Elements>& known = s.model.known.of(count);
  const Expr length = max(known ? known->at(0) : add_count(count, {}, {}), 0);
  return start + cast(positions(s.graph(), {length}, 0), dtype) * step;
}

Value reshape_node(const Site& s) {
  const Value x = s[0];
  Shape shape = s.numbers("shape", 1);
  // Each could be 0 or -1.
  require(
      std::ranges::count_if(shape, [&](Expr size) { return s.graph().is_counted(size) && size.range().low < 0; }) < 2,
      "several of its sizes come from data; make its shape an initializer");
  const bool keeps_zero = s.flag("allowzero");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && !keeps_zero) shape[axis] = x.size(axis);
  }
  if (const auto inferred = std::ranges::find(shape, Expr(-1)); inferred != shape.end()) {
    *inferred = 1;
    const Expr others = element_count(as_shape(s, shape));
    require(others != 0, "it cannot infer a size beside one of 0");
    *inferred = floor_div(element_count(x.shape()), others);
  }
  return reshape(x, as_shape(s, shape));
}

// A size of 1 keeps the input's, also when that is only known at run time.
Value expand(const Site& s) {
  Shape shape = as_shape(s, s.numbers(1));
  for (size_t back = 1; back <= std::min(shape.size(), s[0].rank()); ++back) {
    Expr& wanted = shape[shape.size() - back];
    const Expr own = s[0].size(s[0].rank() - back);
    if (own == 1 || !s.graph().is_counted(wanted)) continue;
    s.graph().require_at_run_time(either(equal(wanted, 1), equal(wanted, own)),
                                  "Expand's sizes must be 1 or its input's");
    wanted = own;
  }
  return broadcast_to(s[0], broadcast_shapes(s.graph(), s[0].shape(), shape));
}

Value flatten_node(const Site& s) {
  const int64_t axis = s.integer("axis", 1);
  const Shape& shape = s[0].shape();
  const auto split = shape.begin() + (axis == std::ssize(shape) ? axis : static_cast<int64_t>(s.axis(shape.size(), 1)));
  return reshape(s[0], {element_count(Shape(shape.begin(), split)), element_count(Shape(split, shape.end()))});
}

Value squeeze(const Site& s) {
  const Value x = s[0];
  const Axes axes = s.axes(1, x.rank());
  Shape shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const bool is_named = std::ranges::count(axes, axis) > 0;
    if (is_named) s.graph().require_at_run_time(equal(x.size(axis), 1), "Squeeze needs axes of size 1");
    if (is_named || (axes.empty() && x.size(axis) == 1)) continue;
    if (axes.empty())
      s.graph().require_at_run_time(negation(equal(x.size(axis), 1)),
                                    "Squeeze would drop an axis whose size varies; fix that with --size");
    shape.push_back(x.size(axis));
  }
  return reshape(x, shape);
}

Value unsqueeze_node(const Site& s) {
  Value x = s[0];
  Axes axes = s.axes(1, x.rank() + s.numbers("axes", 1).size());
  std::ranges::sort(axes);
  for (const size_t axis : axes) x = unsqueeze(x, axis);
  return x;
}

Value transpose_node(const Site& s) {
  Axes order = all_axes(s[0]);
  std::ranges::reverse(order);
  for (size_t i = 0; s.has("perm") && i < order.size(); ++i)
    order[i] = normalize_axis(s.integers("perm", order.size(), 0)[i], order.size());
  s.ignore("perm");
  return permute(s[0], order);
}

Value slice_node(const Site& s) {
  Value x = s[0];
  const Elements starts = s.numbers("starts", 1);
  const Elements ends = s.numbers("ends", 2);
  const Axes axes = s.axes(3, x.rank());
  for (size_t i = 0; i < starts.size(); ++i) {
    const size_t axis = axes.empty() ? i : axes.at(i);
    const int64_t step = std::clamp<int64_t>(s.has(4) ? s.fixed(4).at(i) : 1, -INT32_MAX, INT32_MAX);
    require(step != 0 && !starts[i].is_real() && !ends.at(i).is_real(),
            "its bounds must be integers, and its step not 0");
    // Going down from p is going up from -1 - p in the flipped tensor, but a start before the first element is that
    // element.
    const Expr start = step > 0 || starts[i].range().low >= 0 ? starts[i] : max(starts[i], -x.size(axis));
    x = step > 0 ? slice_by_bounds(x, axis, start, ends[i], step)
                 : slice_by_bounds(flip(x, {axis}), axis, -1 - start, -1 - ends[i], -step);
  }
  return x;
}

Values split_node(const Site& s) {
  const Value x = s[0];
  const size_t axis = s.axis(x.rank(), 0);
  const int64_t count = s.integer("num_outputs", static_cast<int64_t>(s.outputs()));
  require(count > 0 && std::cmp_equal(count, s.outputs()), "it must have an output for each piece");
  const Elements given = as_shape(s, s.numbers("split", 1));
  const Expr each = ceil_div(x.size(axis), count);
  Values parts;
  Expr start = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Expr rest = x.size(axis) - start;
    const Expr length = given.empty() ? (i + 1 == count ? rest : min(each, rest)) : given.at(i);
    parts.push_back(slice(x, axis, start, length));
    start = start + length;
  }
  s.graph().require_at_run_time(equal(start, x.size(axis)), "the pieces of a Split must add up to its axis");
  return parts;
}

Value pad_node(const Site& s) {
  const Elements pads = s.numbers("pads", 1);
  const Axes axes = s.has(3) ? s.axes(3, s[0].rank()) : all_axes(s[0]);
  require(pads.size() == 2 * axes.size(), "it needs two amounts for each axis");
  std::vector<Padding> amounts;
  for (size_t i = 0; i < axes.size(); ++i) {
    as_shape(s, {s[0].size(axes[i]) + pads[i] + pads[axes.size() + i]});
    if (pads[i] != 0 || pads[axes.size() + i] != 0) amounts.push_back({axes[i], pads[i], pads[axes.size() + i]});
  }
  const Value fill = reshape(s.or_number(2, s[0].dtype(), s.real("value", 0)), {});
  return pad(s[0], amounts, static_cast<PadMode>(s.choice("mode", "constant edge reflect wrap")), fill);
}

Value centre_crop_pad(const Site& s) {
  const Axes axes = s.has("axes") ? s.axes(SIZE_MAX, s[0].rank()) : all_axes(s[0]);
  const Shape sizes = as_shape(s, s.numbers(1));
  std::vector<Padding> amounts;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr more = sizes.at(i) - s[0].size(axes[i]);
    const Expr before = floor_div(max(more, 0), 2) - floor_div(max(-more, 0), 2);
    amounts.push_back({axes[i], before, more - before});
  }
  return pad(s[0], amounts, PadMode::kConstant, number_like(s[0], 0));
}

// PyTorch's shuffles have a channel's block together. The default here has the channels of one place together.
Value regrouped(Value x, Expr outer) {
  const Value split = reshape(x, {x.size(0), outer, floor_div(x.size(1), outer), x.size(2), x.size(3)});
  return reshape(transpose(split, 1, 2), x.shape());
}

Value shuffled(const Site& s, bool to_space) {
  const int64_t block = s.integer("blocksize");
  require(block > 0, "its block size must be positive");
  const bool regroups = s.choice("mode", "DCR CRD") == 0;
  if (to_space) return depth_to_space(regroups ? regrouped(s[0], block * block) : s[0], block);
  const Value deep = space_to_depth(s[0], block);
  return regroups ? regrouped(deep, max(s[0].size(1), 1)) : deep;
}

}  // namespace

void add_shape_operators(OperatorTable& table) {
  table.add_typed("Constant", constant_node);
  table.add_typed("ConstantOfShape", constant_of_shape);
  table.add_typed("Shape", shape_node);
  table.add_typed("Size",
                  [](const Site& s) { return formula(s.graph(), DType::kI64, {}, element_count(s[0].shape())); });
  table.add("Range", range);
  table.add_typed("EyeLike", [](const Site& s) {
    const Index at = axis_variables(s[0].shape());
    return formula(s.graph(), s.type("dtype", s[0].dtype()), s[0].shape(),
                   equal(at.at(0) + s.integer("k", 0), at.at(1)));
  });
  table.add("Reshape", reshape_node);
  table.add("Flatten", flatten_node);
  table.add("Squeeze", squeeze);
  table.add("Unsqueeze", unsqueeze_node);
  table.add("Transpose", transpose_node);
  table.add("Expand", expand);
  table.add("Tile", [](const Site& s) { return tile(s[0], as_shape(s, s.numbers(1))); });
  table.add("Slice", slice_node);
  table.add_multiple("Split", split_node);
  table.add("Concat", [](const Site& s) { return concat(s.tensors(), s.axis(s[0].rank(), {})); });
  table.add("Pad", pad_node);
  table.add("CenterCropPad", centre_crop_pad);
  table.add("Trilu", [](const Site& s) { return triangle(s[0], s.has(1) ? s.number(1) : 0, s.flag("upper", true)); });
  table.add("DepthToSpace", [](const Site& s) { return shuffled(s, true); });
  table.add("SpaceToDepth", [](const Site& s) { return shuffled(s, false); });
}

}  // namespace ingot::onnx
