#include "codegen/graph/math/products.h"

#include "codegen/support/error.h"

namespace ingot {

Value linear(Value x, Value weight, std::optional<Value> bias) {
  Shape shape = without_last(x.shape(), 1);
  const Value product = matmul(reshape(x, {element_count(shape), x.shape().back()}), weight);
  shape.push_back(weight.size(0));
  return reshape(bias && bias->rank() <= 1 ? product + *bias : product, shape);
}

Value matrix_product(Value a, Value b) {
  require(a.rank() > 0 && b.rank() > 0, "a matrix product needs operands with axes");
  if (b.rank() == 1) return pick(matrix_product(a, unsqueeze(b, 1)), a.rank() - 1, 0);
  if (b.rank() == 2) return linear(a, transpose(b, 0, 1), std::nullopt);
  if (a.rank() == 1) return pick(matrix_product(unsqueeze(a, 0), b), b.rank() - 2, 0);
  return matmul(a, transpose(b, b.rank() - 2, b.rank() - 1));
}

}  // namespace ingot
