// Turns a node at an index into code, by inlining everything between it and memory.
#include <algorithm>
#include <cmath>

#include "codegen/graph/evaluate.h"
#include "codegen/kernels/tile/tile_writer.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

std::string literal(const Scalar& value, DType type) {
  const std::string_view spelling = info(type).kernel_type;
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    return *integer == INT64_MIN ? "i64(INT64_MIN)" : fmt::format("{}({})", spelling, *integer);
  }
  const double real = std::get<double>(value);
  if (!std::isfinite(real))
    return fmt::format("{}({})", spelling, std::isnan(real) ? "NAN" : (real < 0 ? "-INFINITY" : "INFINITY"));
  return type == DType::kF32 ? fmt::format("{:#}F", static_cast<float>(real)) : fmt::format("{:#}", real);
}

Index substitute_all(const Index& index, const Substitution& values) {
  Index result;
  for (const Expr& position : index) result.push_back(substitute(position, values));
  return result;
}

bool has_quick_form(ScalarOp op) {
  return op == ScalarOp::exp || op == ScalarOp::sigmoid || op == ScalarOp::tanh || op == ScalarOp::gelu;
}

// Whether the node's value, as its readers get it, is one of its type.
bool fits_its_type(const Lowering& lowering, NodeId id) {
  const Node& node = lowering.graph[id];
  if (!is_half(node.dtype) || lowering.storage.contains(id)) return true;
  if (const auto* known = node.as<op::Constant>()) return convert_scalar(known->value, node.dtype) == known->value;
  return node.is<op::View>() ? fits_its_type(lowering, node.inputs[0]) : !lowering.unrounded.contains(id);
}

// Whether it only picks among values of its own type, or changes their sign.
bool only_selects(const Lowering& lowering, const Node& node) {
  using enum ScalarOp;
  const bool selects = node.is<op::View, op::Concat, op::Gather>() ||
                       std::ranges::any_of(std::array{where, maximum, minimum, neg, abs, copysign},
                                           [&](ScalarOp op) { return node.applies(op); });
  return selects && std::ranges::all_of(node.inputs, [&](NodeId input) {
           const DType type = lowering.graph[input].dtype;
           return !is_float(type) || (type == node.dtype && fits_its_type(lowering, input));
         });
}

}  // namespace

TileWriter::Operand TileWriter::rounded(NodeId id, const Operand& computed) {
  const Lowering& lowering = builder_.lowering();
  const Node& node = graph_[id];
  if (!is_half(node.dtype) || node.is<op::Constant, op::View, op::Cast>() || lowering.unrounded.contains(id) ||
      only_selects(lowering, node)) {
    return computed;
  }
  return {fmt::format("round_as<{}>({})", info(node.dtype).kernel_type, computed.text), computed.varies, computed.type,
          std::pair(node.dtype, computed.text)};
}

void TileWriter::add_member(NodeId id, Expr position, Expr predicate) {
  members_[id] = {position, predicate, std::nullopt};
}
void TileWriter::set_member(NodeId id, const Operand& value) { members_[id].value = value; }

void TileWriter::set_anchor(NodeId id, const std::string& sums, int step) {
  anchor_ = id;
  sums_ = sums;
  anchor_step_ = step;
}

TileWriter::Operand TileWriter::anchor_value(const Index& index) {
  const Node& node = graph_[anchor_.value_or(0)];
  const Expr within = mod(flatten(index, node.shape), anchor_step_);
  ensure(within.constant().has_value(), "an epilogue reads its product out of place");
  const Expr at = lane() * anchor_step_ + within;
  return {fmt::format("{}[{}]", sums_, at), varies_of(at), compute_type(node.dtype)};
}

TileWriter::Operand TileWriter::member_value(NodeId id) {
  Member& member = members_.at(id);
  if (!member.value) member.value = compute(id, unflatten(member.position, graph_[id].shape), member.predicate);
  return *member.value;
}

void TileWriter::store_member(NodeId id, Expr predicate) {
  const auto buffer = builder_.lowering().storage.find(id);
  if (buffer == builder_.lowering().storage.end()) return;
  const Node& node = graph_[id];
  const Member& member = members_.at(id);
  if (const auto* piece = node.as<op::Piece>()) {
    const Expr run = max(piece->run, 1);
    const Expr offset = floor_div(member.position, run) * piece->stride + piece->start + mod(member.position, run);
    return store(buffer->second, offset, predicate, member_value(id));
  }
  // The store does the rounding.
  const bool only_rounds = node.is<op::Cast>() && is_float(node.dtype) && byte_size(node.dtype) <= 2 &&
                           *node.as<op::Cast>() == op::Cast{} &&
                           compute_type(graph_[node.inputs[0]].dtype) == DType::kF32;
  store(
      buffer->second, member.position, predicate,
      only_rounds ? value(node.inputs[0], unflatten(member.position, node.shape), member.predicate) : member_value(id));
}

std::optional<Expr> TileWriter::unswapped(Expr offset, Expr predicate) const {
  if (options_.lanes < 2 || window_ || !mentions(offset, "e") || mentions(predicate, "e")) return std::nullopt;
  if (const std::optional<Linear> line = linear_in(offset, "e"); line && line->slope != -1) return std::nullopt;
  const Expr start = substitute(offset, {{"e", 1}});
  for (int e = 0; e < options_.lanes; ++e) {
    if (!provably_equal(substitute(offset, {{"e", e}}), start + (e ^ 1))) return std::nullopt;
  }
  return start + lane();
}

TileWriter::Operand TileWriter::value(NodeId id, const Index& index, Expr predicate) {
  const Node& node = graph_[id];
  if (predicate == 0)
    return {fmt::format("{}(0)", info(compute_type(node.dtype)).kernel_type), kUniform, compute_type(node.dtype)};
  const bool is_at_hand = id == anchor_ || members_.contains(id) || builder_.lowering().storage.contains(id);
  if (const std::optional<Expr> own =
          is_at_hand && !index.empty() ? unswapped(flatten(index, node.shape), predicate) : std::nullopt) {
    Operand lanes = value(id, unflatten(*own, node.shape), predicate);
    return {lanes_of(lanes) + "[e ^ 1]", lanes.varies | kByLane, lanes.type};
  }
  if (id == anchor_) return rounded(id, anchor_value(index));
  if (members_.contains(id)) return rounded(id, member_value(id));
  if (options_.supplies && predicate == 1 && std::ranges::all_of(index, [&](Expr e) { return is_known_early(e); })) {
    if (const std::optional<Operand> given = options_.supplies(id, index)) return *given;
  }
  const Storage& storage = builder_.lowering().storage;
  if (const auto buffer = storage.find(id); buffer != storage.end())
    return load(buffer->second, flatten(index, node.shape), predicate);
  const std::tuple key(id, index, predicate);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  const Operand result = rounded(id, compute(id, index, predicate));
  return known_[key] = result;
}

TileWriter::Operand TileWriter::exact_value(NodeId id, const Index& index, Expr predicate) {
  Operand result = value(id, index, predicate);
  if (!fits_its_type(builder_.lowering(), id)) {
    result.text = fmt::format("round_as<{}>({})", info(graph_[id].dtype).kernel_type, result.text);
  }
  return result;
}

TileWriter::Operand TileWriter::zero_unless(Expr valid, NodeId source, const Operand& value) {
  const bool was_loaded =
      builder_.lowering().storage.contains(source) && !members_.contains(source) && source != anchor_;
  if (valid.constant() || was_loaded) return value;
  return define(value.type,
                fmt::format("{} ? {} : {}(0)", builder_.text(valid, true), value.text, info(value.type).kernel_type),
                value.varies | varies_of(valid));
}

TileWriter::Operand TileWriter::compute(NodeId id, const Index& index, Expr predicate) {
  const Node& node = graph_[id];
  const DType type = compute_type(node.dtype);
  const Substitution at = at_index(index);
  if (const auto* known = node.as<op::Constant>()) return {literal(known->value, type), kUniform, type};
  if (const auto* known = node.as<op::Formula>()) {
    const Expr element = substitute(known->value, at);
    return define(type, fmt::format("convert<{}>({})", info(type).kernel_type, builder_.text(element, true)),
                  varies_of(element));
  }
  if (const auto* each = node.as<op::Elementwise>()) return compute_elementwise(node, each->op, index, predicate);
  if (node.is<op::Piece, op::Carried, op::Next>()) return value(node.inputs[0], index, predicate);
  if (const auto* parts = node.as<op::Concat>()) return compute_concat(node, parts->axis, index, predicate);
  if (const auto* change = node.as<op::Cast>()) {
    if (change->bits_of) {
      const Operand from = value(node.inputs[0], index, predicate);
      return define(type,
                    fmt::format("widen(bit_cast<{}>(convert<{}>({})))", info(node.dtype).kernel_type,
                                info(*change->bits_of).kernel_type, from.text),
                    from.varies);
    }
    Operand from =
        is_float(node.dtype) ? value(node.inputs[0], index, predicate) : exact_value(node.inputs[0], index, predicate);
    if (from.type == node.dtype) return from;
    return define(type,
                  fmt::format("{}<{}>({})", change->saturate ? "saturate_as" : "round_as", info(node.dtype).kernel_type,
                              from.text),
                  from.varies);
  }
  if (const auto* seen = node.as<op::View>()) {
    const Expr valid = substitute(seen->valid, at);
    return zero_unless(valid, node.inputs[0],
                       value(node.inputs[0], substitute_all(seen->index, at), both(predicate, valid)));
  }
  const auto* lookup = node.as<op::Gather>();
  if (lookup == nullptr) bug("{} cannot be computed inside another kernel", describe(node.op));
  const auto [source_index, found] = resolve(node, *lookup, index, predicate);
  return zero_unless(found, node.inputs[0], value(node.inputs[0], source_index, found));
}

TileWriter::Operand TileWriter::compute_elementwise(const Node& node, ScalarOp op, const Index& index, Expr predicate) {
  const bool exact = info(op).behaviour == ScalarOpInfo::kComparison || info(op).behaviour == ScalarOpInfo::kStepped;
  std::vector<std::string> operands;
  unsigned varies = kUniform;
  for (const NodeId input : node.inputs) {
    // PyTorch rounds a number that it compares with, but not one that it divides by.
    const bool as_stored =
        exact && (info(op).behaviour == ScalarOpInfo::kComparison || !graph_[input].is<op::Constant>());
    const Operand operand = as_stored ? exact_value(input, index, predicate) : value(input, index, predicate);
    operands.push_back(operand.text);
    varies |= operand.varies;
  }
  const DType type = compute_type(node.dtype);
  const bool divides = op == ScalarOp::div || op == ScalarOp::sqrt || op == ScalarOp::rsqrt;
  const bool quick =
      type == DType::kF32 && (divides ? options_.is_inexact && std::ranges::any_of(node.inputs, options_.is_inexact)
                                      : options_.quick_math && has_quick_form(op));
  return define(type, fmt::format("{}::{}({})", quick ? "quick" : "op", info(op).name, join(operands)), varies);
}

TileWriter::Operand TileWriter::compute_concat(const Node& node, size_t axis, const Index& index, Expr predicate) {
  Index within = index;
  std::vector<std::pair<Expr, Operand>> candidates;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Expr size = graph_[node.inputs[i]].shape[axis];
    const Expr inside =
        both(i == 0 ? 1 : at_least(within[axis], 0), i + 1 == node.inputs.size() ? 1 : less(within[axis], size));
    if (inside != 0) candidates.emplace_back(inside, value(node.inputs[i], within, both(predicate, inside)));
    within[axis] = within[axis] - size;
  }
  if (candidates.empty()) return value(node.inputs[0], index, 0);
  Operand result = candidates.back().second;
  candidates.pop_back();
  for (const auto& [inside, part] : candidates) {
    result = define(result.type, fmt::format("{} ? {} : {}", builder_.text(inside, true), part.text, result.text),
                    varies_of(inside) | part.varies | result.varies);
  }
  return result;
}

std::pair<Index, Expr> TileWriter::resolve(const Node& node, const op::Lookup& lookup, const Index& index,
                                           Expr predicate) {
  const std::vector<NodeId> positions(node.inputs.end() - std::ssize(lookup.bounds), node.inputs.end());
  const auto late_variable = [&](const Operand& defined, Expr extent) {
    variables_[defined.text] = {defined.varies, false};
    return Expr::index(defined.text, extent);
  };
  Substitution values = at_index(index);
  Expr found = predicate;
  for (size_t i = 0; i < positions.size(); ++i) {
    const Operand given = value(positions[i], index, predicate);
    const std::string bound = builder_.text(lookup.bounds[i]);
    const Operand inside =
        define(DType::kBool,
               fmt::format("check_position<{}>({}, {}, {}, {})", lookup.negative_wraps,
                           builder_.text(found, true) +
                               (lookup.may_be_absent ? fmt::format(" && {} != INT64_MIN", given.text) : ""),
                           given.text, bound, builder_.fault_flag(node.origin, lookup.complaint)),
               given.varies | varies_of(found));
    const std::string wrapped =
        lookup.negative_wraps ? fmt::format("{0} < 0 ? {0} + {1} : {0}", given.text, bound) : given.text;
    const DType type = magnitude(lookup.bounds[i]) <= INT32_MAX ? DType::kI32 : DType::kI64;
    Operand position =
        define(type, fmt::format("{}({} ? ({}) : 0)", info(type).kernel_type, inside.text, wrapped), inside.varies);
    position.text = "Index(" + position.text + ")";
    values["g" + std::to_string(i)] = late_variable(position, lookup.bounds[i]);
    found = late_variable(inside, 2);
  }
  return {substitute_all(lookup.index, values), found};
}

}  // namespace ingot
