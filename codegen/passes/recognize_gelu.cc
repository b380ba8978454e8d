#include <algorithm>
#include <cmath>
#include <numbers>

#include "codegen/graph/rewrite.h"
#include "codegen/passes/passes.h"

namespace ingot {

namespace {

// To the precision of a 16-bit constant.
bool is_near(Value x, double wanted) {
  return x->is<op::Constant>() &&
         std::abs(as_double(x->as<op::Constant>()->value) / wanted - 1) < (is_half(x.dtype()) ? 4e-3 : 1e-6);
}

std::optional<Value> beside(Value x, ScalarOp op, double number) {
  if (!x->applies(op)) return std::nullopt;
  if (is_near(x.input(1), number)) return x.input(0);
  return op != ScalarOp::div && is_near(x.input(0), number) ? std::optional(x.input(1)) : std::nullopt;
}

// The x of 1 + erf(x / sqrt(2)).
std::optional<Value> argument_of_gate(Value gate) {
  const std::optional<Value> error = beside(gate, ScalarOp::add, 1);
  if (!error || !(*error)->applies(ScalarOp::erf)) return std::nullopt;
  const std::optional<Value> divided = beside(error->input(0), ScalarOp::div, std::numbers::sqrt2);
  return divided ? divided : beside(error->input(0), ScalarOp::mul, 1 / std::numbers::sqrt2);
}

std::optional<Value> match_gelu(Value product) {
  for (const size_t side : {0, 1}) {
    if (!product.input(side)->applies(ScalarOp::mul)) continue;
    const Values factors = {product.input(1 - side), product.input(side).input(0), product.input(side).input(1)};
    for (const Value& gate : factors) {
      const std::optional<Value> x = argument_of_gate(gate);
      if (x && std::ranges::count(factors, *x) == 1 &&
          std::ranges::any_of(factors, [](Value half) { return is_near(half, 0.5); }))
        return cast(apply(ScalarOp::gelu, {to_compute_type(*x)}), product.dtype());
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
