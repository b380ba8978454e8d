#include "codegen/graph/packed.h"

#include <algorithm>

#include "codegen/support/error.h"

namespace ingot {
namespace {

constexpr std::array<std::string_view, 5> kCodeNames = {"u4", "e2m1", "u8", "i8", "e4m3"};

Shape with_last(Shape shape, Expr size) {
  shape.back() = size;
  return shape;
}

Values inputs_of(Value x) {
  Values inputs;
  for (size_t i = 0; i < x->inputs.size(); ++i) inputs.push_back(x.input(i));
  return inputs;
}

Value float_values(Value bytes, Code code, const Shape& shape) {
  if (code == Code::kU8) return cast(bytes, DType::kF32);
  if (bits_of(code) == 8) return cast(bit_cast(bytes, code == Code::kI8 ? DType::kI8 : DType::kF8E4M3), DType::kF32);
  Index index = axis_variables(shape);
  const Expr k = index.back();
  index.back() = floor_div(k, 32) * 16 + mod(floor_div(k, 2), 4) * 4 + mod(k, 2) * 2 + mod(floor_div(k, 16), 2);
  const Value shift = formula(*bytes.graph, DType::kI32, shape, mod(floor_div(k, 8), 2) * 4);
  const Value shifted = apply(ScalarOp::shift_right, {cast(view(bytes, shape, index), DType::kI32), shift});
  const auto field = [&](int64_t mask, int64_t up) {
    return apply(ScalarOp::shift_left,
                 {apply(ScalarOp::bit_and, {shifted, constant_like(shifted, mask)}), constant_like(shifted, up)});
  };
  if (code == Code::kU4) return cast(field(15, 0), DType::kF32);
  return bit_cast(field(8, 28) + field(7, 22), DType::kF32) * 0x1p126;
}

}  // namespace

std::string_view name_of(Code code) { return kCodeNames.at(static_cast<size_t>(code)); }

Code parse_code(const std::string& name) {
  const auto* found = std::ranges::find(kCodeNames, name);
  require(found != kCodeNames.end(), "the code '{}' is unknown", name);
  return static_cast<Code>(found - kCodeNames.begin());
}

int bits_of(Code code) { return code == Code::kU4 || code == Code::kE2M1 ? 4 : 8; }
Expr row_bytes(Code code, Expr depth) { return bits_of(code) == 4 ? ceil_div(depth, 32) * 16 : depth; }

std::optional<std::pair<DType, Shape>> coding_type(const op::Coding& how, const std::vector<const Node*>& inputs) {
  using enum op::Coding::Kind;
  if (inputs.empty() || inputs[0]->shape.empty()) return std::nullopt;
  const Node& x = *inputs[0];
  const Expr depth = x.shape.back();
  const auto giving = [&](bool fits, DType dtype, Expr size) {
    return fits ? std::optional(std::pair(dtype, with_last(x.shape, size))) : std::nullopt;
  };
  const bool has_bytes = x.dtype == DType::kU8;
  if (how.kind == kBytes) return giving(inputs.size() == 1, DType::kU8, depth * byte_size(x.dtype));
  if (how.kind == kSplit) return giving(inputs.size() == 1 && has_bytes, DType::kU8, depth * 2);
  if (how.kind == kJoin) return giving(inputs.size() == 1 && has_bytes, DType::kU8, row_bytes(Code::kU4, depth));
  if (how.kind == kOrder)
    return giving(inputs.size() == 1 && x.shape.size() == 1 && !is_float(x.dtype) && how.group >= 0, DType::kI32,
                  depth);
  if (how.kind == kSort) {
    const auto* order = inputs.size() == 2 ? inputs[1]->as<op::Coding>() : nullptr;
    return giving(has_bytes && order != nullptr && order->kind == kOrder && inputs[1]->shape == Shape{depth},
                  DType::kU8, depth);
  }
  if (how.kind == kBound) return giving(inputs.size() == 1 && is_float(x.dtype), DType::kF32, 1);
  if (how.folds()) {
    const bool fits = inputs.size() == 2 && is_float(x.dtype) && inputs[1]->shape == Shape{depth};
    return how.kind == kDot ? giving(fits, DType::kF32, 1) : giving(fits, x.dtype, depth);
  }
  if (how.group < 1 || !is_float(x.dtype) || how.code == Code::kE2M1 || how.code == Code::kU8) return std::nullopt;
  const Expr groups = ceil_div(depth, how.group);
  const size_t count = how.kind == kScales ? 1 : (how.kind == kCodes && how.code == Code::kU4 ? 3 : 2);
  const auto is_factor = [&](const Node* node) { return node->shape == with_last(x.shape, groups); };
  const bool fits = inputs.size() == count && std::all_of(inputs.begin() + 1, inputs.end(), is_factor);
  if (how.kind == kScales)
    return giving(fits, how.code == Code::kU4 && is_half(x.dtype) ? x.dtype : DType::kF32, groups);
  return giving(fits, DType::kU8, how.kind == kZeros ? groups : depth);
}

Value coding(const op::Coding& how, const Values& inputs) {
  std::vector<const Node*> nodes;
  for (const Value& input : inputs) nodes.push_back(&input.node());
  const auto type = coding_type(how, nodes);
  if (!type) fail("packed weights have parts whose types or shapes do not agree");
  return add_node(*inputs[0].graph, how, inputs, type->first, type->second);
}

Value packed_weight(op::Packed how, Value codes, Value scales, std::optional<Value> zeros, DType dtype) {
  const Shape& shape = codes.shape();
  how.group = std::min(how.group, example_value(shape.back(), {}));
  require(how.group > 0, "a packed weight has no columns, or groups of none");
  const Shape factors = with_last(shape, ceil_div(shape.back(), how.group));
  const bool is_usual = is_half(scales.dtype()) || scales.dtype() == DType::kF32;
  Values inputs = {bits_of(how.code) == 4 ? coding({op::Coding::kJoin}, {codes}) : codes,
                   broadcast_to(is_usual ? scales : cast(scales, DType::kF32), factors)};
  if (zeros) inputs.push_back(broadcast_to(zeros->dtype() == DType::kU8 ? *zeros : cast(*zeros, DType::kF32), factors));
  return add_node(*codes.graph, how, inputs, dtype, shape);
}

Value quantized(Value weight, op::Packed how) {
  const Code code = how.code;
  Values parts = {weight};
  parts.push_back(coding({op::Coding::kScales, code, how.group}, parts));
  if (code == Code::kU4) parts.push_back(coding({op::Coding::kZeros, code, how.group}, parts));
  return packed_weight(how, coding({op::Coding::kCodes, code, how.group}, parts), parts[1],
                       code == Code::kU4 ? std::optional(parts[2]) : std::nullopt, weight.dtype());
}

Value packed_by_groups(const op::Packed& how, Value codes, Value scales, std::optional<Value> zeros, Value groups,
                       DType dtype) {
  const Value order = coding({.kind = op::Coding::kOrder, .group = how.group}, {groups});
  const Value sorted = packed_weight(how, coding({op::Coding::kSort}, {codes, order}), scales, zeros, dtype);
  const Shape& shape = sorted.shape();
  const op::Lookup lookup{with_last(axis_variables(shape), lookup_variable(0, shape.back())), {shape.back()}};
  return gather(sorted, shape, lookup, {coding({op::Coding::kOrder}, {order})});
}

std::optional<std::pair<Value, Value>> sorted_columns(Value weight) {
  const auto* lookup = weight->as<op::Gather>();
  if (lookup == nullptr || weight->inputs.size() != 2 || weight.rank() != 2) return std::nullopt;
  const Value sorted = weight.input(0);
  const Index at = axis_variables(weight.shape());
  const auto is_order = [](Value x) { return x->is<op::Coding>() && x->as<op::Coding>()->kind == op::Coding::kOrder; };
  if (!sorted->is<op::Packed>() || sorted.shape() != weight.shape() || lookup->index[0] != at[0] ||
      !weight.input(1)->is<op::View>())
    return std::nullopt;
  const Value places = weight.input(1).input(0);
  if (!is_order(places) || !is_order(places.input(0)) || weight.input(1) != broadcast_to(places, weight.shape()))
    return std::nullopt;
  return std::pair(sorted, places.input(0));
}

bool has_plain_bytes(const Node& node) {
  const auto* how = node.as<op::Packed>();
  return how != nullptr && (how->code == Code::kI8 || how->code == Code::kE4M3) && how->zero == 0 &&
         node.inputs.size() == 2;
}

bool are_packed_alike(const Graph& graph, NodeId a, NodeId b) {
  if (!graph[a].is<op::Packed>()) return !graph[b].is<op::Packed>();
  const auto type_of = [&](NodeId id) { return graph[id].dtype; };
  return graph[a].op == graph[b].op && graph[a].dtype == graph[b].dtype &&
         std::ranges::equal(graph[a].inputs, graph[b].inputs, {}, type_of, type_of);
}

std::optional<Value> packed_view(Value x, const Shape& shape, const Index& index) {
  if (shape.size() < 2 || shape.back() != x.shape().back() || index.back() != axis_variables(shape).back() ||
      !static_sizes(shape))
    return std::nullopt;
  bool moves_only_rows = true;
  for (size_t axis = 0; axis + 1 < index.size(); ++axis) {
    for_each_variable(index[axis], [&](const Atom& atom) {
      moves_only_rows &= atom.kind == AtomKind::kIndex && atom.name != axis_name(shape.size() - 1);
    });
  }
  if (!moves_only_rows) return std::nullopt;
  Values parts = inputs_of(x);
  for (Value& part : parts) {
    const Shape own = with_last(shape, part.shape().back());
    part = view(part, own, with_last(index, axis_variables(own).back()));
  }
  return add_node(*x.graph, x->op, parts, x.dtype(), shape);
}

std::optional<Value> packed_cast(Value x, DType dtype) {
  const Value whole = x->is<op::View>() ? x.input(0) : x;
  if (!whole->is<op::Packed>() || !is_float(x.dtype()) || (!is_half(dtype) && dtype != DType::kF32))
    return std::nullopt;
  const Value changed = add_node(*x.graph, whole->op, inputs_of(whole), dtype, whole.shape());
  return whole == x ? changed : rebuild(*x.graph, x.node(), {changed});
}

std::optional<Value> packed_concat(const Values& parts, size_t axis) {
  const Value first = parts[0];
  const auto is_alike = [&](Value part) { return are_packed_alike(*first.graph, first.id, part.id); };
  if (!first->is<op::Packed>() || axis + 1 == first.rank() || !std::ranges::all_of(parts, is_alike))
    return std::nullopt;
  Values inputs;
  for (size_t i = 0; i < first->inputs.size(); ++i) {
    Values own;
    for (const Value& part : parts) own.push_back(part.input(i));
    inputs.push_back(concat(own, axis));
  }
  return add_node(*first.graph, first->op, inputs, first.dtype(), with_last(inputs[0].shape(), first.shape().back()));
}

Value spelt_out(Value x) {
  const op::Packed how = *x->as<op::Packed>();
  const Index at = axis_variables(x.shape());
  const auto factor = [&](size_t i) {
    return cast(view(x.input(i), x.shape(), with_last(at, floor_div(at.back(), how.group))), DType::kF32);
  };
  const Value values = float_values(x.input(0), how.code, x.shape());
  return cast((x->inputs.size() > 2 ? values - factor(2) : values - static_cast<double>(how.zero)) * factor(1),
              x.dtype());
}

}  // namespace ingot
