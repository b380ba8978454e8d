#include "codegen/graph/math/solvers.h"

#include "codegen/graph/math/arrange.h"
#include "codegen/support/error.h"

namespace ingot {

namespace {

Value factorised(op::Routine routine, Value x) {
  require(!x.graph->is_counted(x.shape().back()), "the size of its matrices depends on data");
  x.graph->current_origin.precision = Origin::kFloat;
  return add_node(*x.graph, std::move(routine), {to_compute_type(x)}, compute_type(x.dtype()), x.shape());
}

}  // namespace

Solution solve(Value a, Value b, bool exchanges_rows) {
  const Expr size = a.shape().back();
  const Expr columns = b.shape().back();
  Shape shape = broadcast_shapes(*a.graph, without_last(a.shape(), 2), without_last(b.shape(), 2));
  shape.insert(shape.end(), {size, size});
  a = broadcast_to(a, shape);
  shape.back() = columns;
  const size_t last = shape.size() - 1;
  const Value both =
      factorised({op::Routine::kEliminate, {exchanges_rows ? 1.0 : 0.0}}, concat({a, broadcast_to(b, shape)}, last));
  return {slice(both, last, size, columns), diagonal(slice(both, last, 0, size), 0, last - 1, last)};
}

Value identity_like(Value matrices) {
  const Shape shape(2, matrices.shape().back());
  const Index at = axis_variables(shape);
  return formula(*matrices.graph, matrices.dtype(), shape, equal(at[0], at[1]));
}

Value cholesky(Value a) { return factorised({op::Routine::kCholesky}, a); }

}  // namespace ingot
