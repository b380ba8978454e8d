// Inverses, factorisations and linear systems. What PyTorch would raise is reported.
#include <cmath>

#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/counts.h"
#include "codegen/graph/math/arrange.h"
#include "codegen/graph/math/solvers.h"

namespace ingot {
namespace {

Value transposed(Value x) {
  require_axes(x.shape(), 2);
  return transpose(x, x.rank() - 2, x.rank() - 1);
}

// The result, and LAPACK's status: the first pivot that failed, counting from 1. The `_ex` forms leave that to the
// model.
Values with_status(const Call& call, Value result, Value has_failed, const char* complaint) {
  const size_t last = has_failed.rank() - 1;
  const Value any = sum(has_failed, {last});
  const Value status = where(any, reduce_last(Combine::kArgMax, cast(has_failed, DType::kI32)) + 1, 0);
  if (!call.flag("check_errors", call.results.size() == 1)) return {result, status};
  Value zero = cast(checked_zero(logical_not(any), complaint), result.dtype());
  while (zero.rank() < result.rank()) zero = unsqueeze(zero, zero.rank());
  return {result - zero, status};
}

Values solved(const Call& call, Value a, Value b) {
  const Solution solution = solve(a, b);
  return with_status(call, solution.x, is_equal(solution.pivots, 0), "a matrix is singular");
}

Values solve_call(const Call& call) {
  const Value a = wide_self(call);
  const Value b = wide_operand(call, 1);
  const bool is_vector = b.rank() == 1 || b.shape() == without_last(a.shape(), 1);
  const bool is_left = call.flag("left", true);
  Values results =
      solved(call, is_left ? a : transposed(a), is_vector ? unsqueeze(b, b.rank()) : (is_left ? b : transposed(b)));
  Value& x = results[0];
  x = is_vector ? pick(x, x.rank() - 1, 0) : (is_left ? x : transposed(x));
  return results;
}

Value triangular_part(const Call& call, Value a, bool upper) {
  return call.flag("unitriangular") ? triangle(a, upper ? 1 : -1, upper) + identity_like(a) : triangle(a, 0, upper);
}

Value solve_triangular(const Call& call) {
  const Value a = triangular_part(call, wide_self(call), call.flag("upper"));
  const Value b = wide_operand(call, 1);
  if (call.flag("left", true)) return solve(a, b, false).x;
  const Value flipped = transposed(a);
  return transposed(solve(flipped, transposed(b), false).x);
}

Values triangular_solve(const Call& call) {
  const Value given = wide_operand(call, 1);
  Value a = triangular_part(call, given, call.flag("upper", true));
  if (call.flag("transpose")) a = transposed(a);
  return {solve(a, wide_self(call), false).x, broadcast_to(given, call.result(1).shape)};
}

Values cholesky_call(const Call& call) {
  const bool upper = call.flag("upper");
  const Value factor = cholesky(upper ? transposed(call.self()) : call.self());
  const Value has_failed = is_nan(diagonal(factor, 0, factor.rank() - 2, factor.rank() - 1));
  return with_status(call, upper ? transposed(factor) : factor, has_failed, "a matrix is not positive definite");
}

Value solve_by_factor(const Call& call, Value factor, Value b) {
  const Value lower = triangle(call.flag("upper") ? transposed(factor) : factor, 0, false);
  const Value half_way = solve(lower, b, false).x;
  return solve(transposed(lower), half_way, false).x;
}

Value pivots_of(const Call& call) {
  const Value a = wide_self(call);
  return solve(a, constant(call.graph(), a.dtype(), {a.shape().at(a.rank() - 1), 0}, 0.0)).pivots;
}

Values signed_log_determinant(const Call& call) {
  const Value pivots = pivots_of(call);
  return {reduce_last(Combine::kProduct, sign(pivots)), reduce_last(Combine::kSum, log_of(abs_of(pivots)))};
}

}  // namespace

void add_solver_operators(OperatorTable& table) {
  table.add_multiple("linalg_inv linalg_inv_ex inverse",
                     [](const Call& c) { return solved(c, c.self(), identity_like(c.self())); });
  table.add_multiple("linalg_solve linalg_solve_ex", solve_call);
  table.add_multiple("_linalg_solve_ex", [](const Call& c) {
    const Values results = solve_call(c);
    return Values{results[0], {}, {}, results[1]};
  });
  table.add_multiple("_linalg_check_errors", [](const Call& c) {
    c.ignore("is_matrix");
    const Value has_failed = sum(cast(flattened(c.self()), DType::kBool), {0});
    require_of_data(logical_not(has_failed),
                    std::get<std::string>(c.at(1)) + " met a matrix that is singular, or not positive definite");
    return Values();
  });
  table.add("linalg_solve_triangular", solve_triangular);
  table.add_multiple("triangular_solve", triangular_solve);
  table.add_multiple("linalg_cholesky linalg_cholesky_ex cholesky", cholesky_call);
  table.add("cholesky_solve", [](const Call& c) { return solve_by_factor(c, c.tensor("input2"), c.self()); });
  table.add("cholesky_inverse", [](const Call& c) { return solve_by_factor(c, c.self(), identity_like(c.self())); });
  table.add("linalg_det det _linalg_det", [](const Call& c) { return reduce_last(Combine::kProduct, pivots_of(c)); });
  table.add_multiple("linalg_slogdet slogdet _linalg_slogdet", signed_log_determinant);
  table.add("logdet", [](const Call& c) {
    const Values parts = signed_log_determinant(c);
    return where(is_less(parts[0], 0), NAN, parts[1]);
  });
}

}  // namespace ingot
