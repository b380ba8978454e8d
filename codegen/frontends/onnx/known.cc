#include "codegen/frontends/onnx/known.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "codegen/graph/evaluate.h"
#include "codegen/support/text.h"

namespace ingot::onnx {

namespace {

constexpr int64_t kMostElements = 256;
// Larger numbers stand for "no limit", and take part in no arithmetic.
constexpr int64_t kLargestOperand = int64_t{1} << 31;

using Known = std::optional<Expr>;

Known of_scalar(const Scalar& number, DType dtype) {
  if (is_float(dtype)) return std::isfinite(as_double(number)) ? Known(Expr::real(as_double(number))) : std::nullopt;
  const int64_t value = std::get<int64_t>(number);
  return value < 0 && !is_signed(dtype) ? std::nullopt : Known(value);
}

bool is_huge(Expr e) { return e.constant() && (*e.constant() > kLargestOperand || *e.constant() < -kLargestOperand); }

// A size that is computed in float32 must round as the model does.
Known stored_as(Known value, DType dtype) {
  if (!value || dtype == DType::kI64 || dtype == DType::kBool) return value;
  if (dtype == DType::kF64 || dtype == DType::kF32) return call(dtype == DType::kF32 ? "single" : "float", {*value});
  if (is_float(dtype)) return std::nullopt;
  const auto largest = static_cast<int64_t>(std::min(info(dtype).largest, 1e18));
  const Range range = value->range();
  const bool is_a_size = !value->constant() && dtype == DType::kI32;
  return is_a_size || (range.high <= largest && range.low >= (is_signed(dtype) ? -largest : 0)) ? value : std::nullopt;
}

Known converted(Expr value, DType dtype) {
  if (dtype == DType::kBool) return negation(equal(value, 0));
  return stored_as(value.is_real() && !is_float(dtype) ? call("trunc", {value}) : value, dtype);
}

Known applied(ScalarOp op, const Elements& a, bool on_bools) {
  using enum ScalarOp;
  if (op == where) {
    if (a[0].constant()) return a[0] != 0 ? a[1] : a[2];
    if (a[1].is_real() || a[2].is_real()) return std::nullopt;
  }
  if (std::ranges::any_of(a, is_huge)) return std::nullopt;
  const bool is_real = a[0].is_real();
  const bool divides = a.size() == 2 && !is_real && a[1].range().low >= 0 && a[1] != 0;
  switch (op) {
    case where: return select(a[0], a[1], a[2]);
    case add: return on_bools ? either(a[0], a[1]) : a[0] + a[1];
    case sub: return a[0] - a[1];
    case mul: return a[0] * a[1];
    case div: return call("divide", a);
    case neg: return is_real ? a[0] * Expr::real(-1) : -a[0];
    case abs: return max(a[0], -a[0]);
    case maximum: return max(a[0], a[1]);
    case minimum: return min(a[0], a[1]);
    case equal: return ingot::equal(a[0], a[1]);
    case not_equal: return negation(ingot::equal(a[0], a[1]));
    case less: return ingot::less(a[0], a[1]);
    case less_equal: return at_least(a[1], a[0]);
    case bit_and: return on_bools ? Known(both(a[0], a[1])) : std::nullopt;
    case bit_or: return on_bools ? Known(either(a[0], a[1])) : std::nullopt;
    case bit_xor: return on_bools ? Known(negation(ingot::equal(a[0], a[1]))) : std::nullopt;
    case floor: return call("floor", a);
    case ceil: return call("ceil", a);
    case round: return call("round", a);
    case sqrt: return call("sqrt", a);
    case pow: return is_real ? Known(call("pow", a)) : std::nullopt;
    case remainder: return divides ? Known(mod(a[0], a[1])) : std::nullopt;
    case floor_divide: return divides ? Known(floor_div(a[0], a[1])) : std::nullopt;
    case trunc_div:
      return divides ? Known(select(at_least(a[0], 0), floor_div(a[0], a[1]), -floor_div(-a[0], a[1]))) : std::nullopt;
    default: return std::nullopt;
  }
}

std::optional<Elements> stored_elements(const Tensor& tensor) {
  Elements elements;
  const auto width = static_cast<size_t>(byte_size(tensor.dtype));
  for (size_t at = 0; at < tensor.bytes.size(); at += width) {
    const Known one = of_scalar(first_element({tensor.dtype, {}, tensor.bytes.slice(at, width)}), tensor.dtype);
    if (!one) return std::nullopt;
    elements.push_back(*one);
  }
  return elements;
}

// What is worked out from trained weights must change when they are replaced.
bool follows_parameters(Value x) {
  std::set<NodeId> seen = {x.id};
  for (std::vector<NodeId> pending = {x.id}; !pending.empty();) {
    const Node& node = (*x.graph)[pending.back()];
    pending.pop_back();
    if (node.is<op::Weight>() && x.graph->stored.at(node.as<op::Weight>()->name).is_parameter) return true;
    std::ranges::copy_if(node.inputs, std::back_inserter(pending),
                         [&](NodeId input) { return seen.insert(input).second; });
  }
  return false;
}

Index substituted(Index index, const Substitution& values) {
  for (Expr& position : index) position = substitute(position, values);
  return index;
}

}  // namespace

const std::optional<Elements>& KnownElements::of(Value x) {
  const auto found = known_.find(x.id);
  return found != known_.end() ? found->second : known_[x.id] = work_out(x);
}

Value KnownElements::simplified(Value x) {
  const std::optional<Elements>& elements = of(x);
  if (!elements || elements->size() != 1 || x->is<op::Constant>() || follows_parameters(x)) return x;
  return formula(*x.graph, x.dtype(), x.shape(), elements->front());
}

std::optional<Elements> KnownElements::work_out(Value x) {
  const int64_t count = element_count(x.shape()).constant().value_or(-1);
  if (count < 0 || count > kMostElements) return std::nullopt;
  if (const auto* weight = x->as<op::Weight>()) return stored_elements(x.graph->stored.at(weight->name).tensor);
  Elements elements;
  for (int64_t offset = 0; offset < count; ++offset) {
    const Known one = element(x, unflatten(offset, x.shape()));
    if (!one) return std::nullopt;
    elements.push_back(*one);
  }
  return elements;
}

Known KnownElements::element_of_input(Value x, size_t input, const Index& at) {
  const std::optional<Elements>& all = of(x.input(input));
  const int64_t offset = all ? flatten(at, x.input(input).shape()).constant().value_or(-1) : -1;
  return all && offset >= 0 && offset < std::ssize(*all) ? Known((*all)[offset]) : std::nullopt;
}

Known KnownElements::reduced(Value x, Index at) {
  static const std::map<Combine, ScalarOp> kSteps = {{Combine::kSum, ScalarOp::add},
                                                     {Combine::kProduct, ScalarOp::mul},
                                                     {Combine::kMax, ScalarOp::maximum},
                                                     {Combine::kMin, ScalarOp::minimum}};
  const Combine combine = x->as<op::Reduce>()->combine;
  if (is_float(x.dtype()) || !kSteps.contains(combine)) return std::nullopt;
  at.emplace_back(0);
  Known total = element_of_input(x, 0, at);
  for (int64_t i = 1; total && i < x.input(0).shape().back().constant().value_or(0); ++i) {
    at.back() = i;
    const Known next = element_of_input(x, 0, at);
    total = next ? applied(kSteps.at(combine), {*total, *next}, x.dtype() == DType::kBool) : std::nullopt;
  }
  return stored_as(total, x.dtype());
}

Known KnownElements::gathered(Value x, const Index& at) {
  const op::Gather& lookup = *x->as<op::Gather>();
  Substitution values = at_index(at);
  for (size_t i = 0; i < lookup.bounds.size(); ++i) {
    const Known given = element_of_input(x, i + 1, at);
    if (!given || is_huge(*given)) return std::nullopt;
    const Expr position = *given + (lookup.negative_wraps ? less(*given, 0) * lookup.bounds[i] : 0);
    if (both(at_least(position, 0), less(position, lookup.bounds[i])) != 1) return std::nullopt;
    values[fmt::format("g{}", i)] = position;
  }
  return element_of_input(x, 0, substituted(lookup.index, values));
}

Known KnownElements::element(Value x, const Index& at) {
  if (const auto* number = x->as<op::Constant>()) return of_scalar(number->value, x.dtype());
  if (const auto* known = x->as<op::Formula>()) return converted(substitute(known->value, at_index(at)), x.dtype());
  if (const auto* seen = x->as<op::View>()) {
    const Expr valid = substitute(seen->valid, at_index(at));
    if (valid == 0) return converted(0, x.dtype());
    return valid == 1 ? element_of_input(x, 0, substituted(seen->index, at_index(at))) : std::nullopt;
  }
  if (const auto* parts = x->as<op::Concat>()) {
    Index within = at;
    size_t part = 0;
    for (; at_least(within[parts->axis], x.input(part).size(parts->axis)) == 1; ++part)
      within[parts->axis] = within[parts->axis] - x.input(part).size(parts->axis);
    return element_of_input(x, part, within);
  }
  if (x->is<op::Reduce>()) return reduced(x, at);
  if (x->is<op::Gather>()) return gathered(x, at);
  if (!x->is<op::Elementwise, op::Cast>()) return std::nullopt;
  Elements operands;
  for (size_t i = 0; i < x->inputs.size(); ++i) {
    const Known one = element_of_input(x, i, at);
    if (!one) return std::nullopt;
    operands.push_back(*one);
  }
  if (const auto* change = x->as<op::Cast>()) return change->bits_of ? std::nullopt : converted(operands[0], x.dtype());
  return stored_as(
      applied(x->as<op::Elementwise>()->op, operands, x.input(operands.size() - 1).dtype() == DType::kBool), x.dtype());
}

}  // namespace ingot::onnx
