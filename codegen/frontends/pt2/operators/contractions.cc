// Matrix products. Operands take the result's type, which is also what autocast does.
#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/products.h"
#include "codegen/graph/math/solvers.h"

namespace ingot {
namespace {

Value linear_call(const Call& call) {
  const Value weight = operand(call, 1);
  const std::optional<Value> bias =
      call.has("bias") ? std::optional(call.operand("bias", call.result_dtype())) : std::nullopt;
  const Value x = operand(call, 0);
  const Value result = weight.rank() == 1 ? matrix_product(x, weight) : linear(x, weight, bias);
  return bias && (weight.rank() == 1 || bias->rank() > 1) ? result + *bias : result;
}

Value add_to_self(const Call& call, Value result) {
  const Value addend = operand(call, 0);
  const Value beta = call.operand("beta", result.dtype(), 1);
  result = result * call.operand("alpha", result.dtype(), 1);
  // With beta 0 the addend is not read, so a NaN in it does not spread.
  return is_constant(beta, 0) ? broadcast_all({result, addend})[0] : result + addend * beta;
}

Value add_product(const Call& call) { return add_to_self(call, matrix_product(operand(call, 1), operand(call, 2))); }

Value add_summed_products(const Call& call) {
  const Value a = transpose(operand(call, 1), 0, 1);
  const Value b = operand(call, 2);
  const Expr depth = b.size(0) * b.size(1);
  return add_to_self(call, matrix_product(reshape(a, {a.size(0), depth}), reshape(b, {depth, b.size(2)})));
}

// A mixture of experts: each stretch of rows has its own weight. Rows past the last stretch give zeros.
Value grouped_product(const Call& call) {
  const Value weights = operand(call, 1);
  require(call.self().rank() == 2 && weights.rank() == 3, "it needs a matrix and a stack of weights");
  call.ignore("out_dtype");
  const Value ends = call.operand("offs", DType::kI32);
  const Value product = grouped_matmul(operand(call, 0), transpose(weights, 1, 2), ends);
  const Value row = cast(positions(call.graph(), {product.size(0), 1}, 0), DType::kI32);
  return where(is_less(row, pick(ends, 0, ends.size(0) - 1)), product, 0);
}

Value chain(const Values& factors) {
  Value total = factors[0];
  for (size_t i = 1; i < factors.size(); ++i) total = matrix_product(total, factors[i]);
  return total;
}

Value matrix_power(const Call& call) {
  Value square = call.self();
  int64_t exponent = call.integer("n");
  if (exponent < 0) square = cast(solve(square, identity_like(square)).x, square.dtype());
  exponent = std::abs(exponent);
  Values factors;
  for (; exponent > 0; exponent /= 2, square = matrix_product(square, square)) {
    if (exponent % 2 == 1) factors.push_back(square);
  }
  const Index at = axis_variables(square.shape());
  return factors.empty() ? formula(call.graph(), square.dtype(), square.shape(), equal(at.back(), at.at(at.size() - 2)))
                         : chain(factors);
}

Value kronecker(const Call& call) {
  const size_t rank = call.result().shape.size();
  Value a = operand(call, 0);
  Value b = operand(call, 1);
  while (a.rank() < rank) a = unsqueeze(a, 0);
  while (b.rank() < rank) b = unsqueeze(b, 0);
  for (size_t axis = 0; axis < rank; ++axis) {
    a = unsqueeze(a, 2 * axis + 1);
    b = unsqueeze(b, 2 * axis);
  }
  return reshape(a * b, call.result().shape);
}

Value cross(const Call& call, int64_t default_axis) {
  const Values x = broadcast_all({wide_self(call), wide_operand(call, 1)});
  const size_t axis = call.axis("dim", x[0].rank(), default_axis);
  const auto turned = [&](size_t which, int by) {
    Index index = axis_variables(x[0].shape());
    index[axis] = mod(index[axis] + by, 3);
    return view(x[which], x[0].shape(), index);
  };
  return turned(0, 1) * turned(1, 2) - turned(0, 2) * turned(1, 1);
}

}  // namespace

void add_contraction_operators(OperatorTable& table) {
  table.add("linear", linear_call);
  table.add("matmul linalg_matmul mm bmm mv dot vdot _int_mm",
            [](const Call& c) { return matrix_product(operand(c, 0), operand(c, 1)); });
  table.add("addmm addmv baddbmm", add_product);
  table.add("_addmm_activation", [](const Call& c) {
    return c.flag("use_gelu") ? unary(ScalarOp::gelu, add_product(c)) : clamp_below(add_product(c), 0);
  });
  table.add("_grouped_mm transformers.grouped_mm_fallback", grouped_product);
  table.add("addbmm", add_summed_products);
  table.add("outer ger", [](const Call& c) { return unsqueeze(operand(c, 0), 1) * operand(c, 1); });
  table.add("addr", [](const Call& c) { return add_to_self(c, unsqueeze(operand(c, 1), 1) * operand(c, 2)); });
  table.add("linalg_multi_dot", [](const Call& c) { return chain(c.tensors("tensors")); });
  table.add("chain_matmul", [](const Call& c) { return chain(c.tensors("matrices")); });
  table.add("matrix_power linalg_matrix_power", matrix_power);
  table.add("kron", kronecker);
  table.add("linalg_cross", [](const Call& c) { return cross(c, -1); });
  table.add("cross", [](const Call& c) {
    const Shape& shape = c.self().shape();
    return cross(c, std::ranges::find(shape, Expr(3)) - shape.begin());
  });
  table.add("linalg_vecdot", [](const Call& c) {
    const Value products = wide_self(c) * wide_operand(c, 1);
    return sum(at_least_vector(products), {c.axis("dim", products.rank(), -1)});
  });
}

}  // namespace ingot
