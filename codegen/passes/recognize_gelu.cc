#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "codegen/graph/math/activations.h"
#include "codegen/graph/rewrite.h"
#include "codegen/passes/passes.h"

namespace ingot {

namespace {

// To the precision of the type's constants.
bool is_near(double got, double wanted, DType dtype) {
  return std::abs(got - wanted) <= wanted * (is_half(dtype) ? 4e-3 : 1e-6);
}

bool is_near(Value x, double wanted) {
  return x->is<op::Constant>() && is_near(as_double(x->as<op::Constant>()->value), wanted, x.dtype());
}

std::optional<Value> beside_one(Value sum) {
  if (!sum->applies(ScalarOp::add)) return std::nullopt;
  if (is_near(sum.input(1), 1)) return sum.input(0);
  return is_near(sum.input(0), 1) ? std::optional(sum.input(1)) : std::nullopt;
}

// The multiples of x's powers, up to the third, that add up to a value.
using Cubic = std::array<double, 4>;

std::optional<Cubic> cubic_in(Value x, Value y, int steps = 6) {
  if (y == x) return Cubic{0, 1};
  if (const auto* known = y->as<op::Constant>()) return Cubic{as_double(known->value)};
  const bool adds = y->applies(ScalarOp::add);
  if (steps == 0 || !(adds || y->applies(ScalarOp::mul) || y->applies(ScalarOp::div))) return std::nullopt;
  const std::optional<Cubic> a = cubic_in(x, y.input(0), steps - 1);
  std::optional<Cubic> b = cubic_in(x, y.input(1), steps - 1);
  if (!a || !b || (y->applies(ScalarOp::div) && !y.input(1)->is<op::Constant>())) return std::nullopt;
  if (y->applies(ScalarOp::div)) b = Cubic{1 / (*b)[0]};
  Cubic result{};
  for (size_t i = 0; i < result.size(); ++i) {
    if (adds) result[i] = (*a)[i] + (*b)[i];
    for (size_t j = 0; !adds && j < result.size(); ++j) {
      const double term = (*a)[i] * (*b)[j];
      if (i + j < result.size()) result[i + j] += term;
      if (i + j >= result.size() && term != 0) return std::nullopt;
    }
  }
  return result;
}

// If the gate is 1 + erf(x / sqrt(2)), or its approximation by tanh, x times half of it.
std::optional<Value> gated(Value x, Value gate) {
  const std::optional<Value> curve = beside_one(gate);
  if (!curve || !((*curve)->applies(ScalarOp::erf) || (*curve)->applies(ScalarOp::tanh))) return std::nullopt;
  const bool is_exact = (*curve)->applies(ScalarOp::erf);
  const double slope = std::sqrt(is_exact ? 0.5 : 2 / std::numbers::pi);
  const std::optional<Cubic> found = cubic_in(x, curve->input(0));
  const auto agree = [&](double got, double wanted) { return is_near(got, wanted, x.dtype()); };
  if (!found || !std::ranges::equal(*found, Cubic{0, slope, 0, is_exact ? 0 : 0.044715 * slope}, agree))
    return std::nullopt;
  return (is_exact ? gelu : gelu_by_tanh)(to_compute_type(x));
}

std::optional<Value> match_gelu(Value product) {
  for (const size_t side : {0, 1}) {
    if (!product.input(side)->applies(ScalarOp::mul)) continue;
    Values factors = {product.input(1 - side), product.input(side).input(0), product.input(side).input(1)};
    if (std::erase_if(factors, [](Value half) { return is_near(half, 0.5); }) != 1) continue;
    for (const size_t gate : {0, 1}) {
      if (const std::optional<Value> whole = gated(factors[1 - gate], factors[gate]))
        return cast(*whole, product.dtype());
    }
  }
  return std::nullopt;
}

}  // namespace

Graph recognize_gelu(const Graph& graph) {
  return Rewriter::run(graph, [&](Rewriter& rewriter, NodeId id) -> std::optional<Value> {
    if (!graph[id].applies(ScalarOp::mul)) return std::nullopt;
    const Value product = rewriter.kept(id);
    return product->applies(ScalarOp::mul) ? match_gelu(product) : std::nullopt;
  });
}

}  // namespace ingot
