// Matrix products and determinants.
#include <cmath>

#include "codegen/frontends/onnx/operators/common.h"
#include "codegen/graph/math/einsum.h"
#include "codegen/graph/math/products.h"
#include "codegen/graph/math/solvers.h"

namespace ingot::onnx {
namespace {

Value flipped_if(bool flips, Value x) {
  if (flips) require_axes(x.shape(), 2);
  return flips ? transpose(x, x.rank() - 2, x.rank() - 1) : x;
}

Value scaled_product(const Site& s) {
  const Value a = flipped_if(s.flag("transA"), s[0]);
  return matrix_product(a, flipped_if(s.flag("transB"), s[1])) * s.real("alpha", 1);
}

Value gemm(const Site& s) {
  s.ignore("broadcast");
  const double beta = s.real("beta", 1);
  require(is_float(s[0].dtype()) || (s.real("alpha", 1) == std::trunc(s.real("alpha", 1)) && beta == std::trunc(beta)),
          "integers need whole factors");
  const Value product = scaled_product(s);
  return s.has(2) && beta != 0 ? product + s[2] * beta : product;
}

}  // namespace

void add_product_operators(OperatorTable& table) {
  table.add("MatMul", [](const Site& s) { return matrix_product(s[0], s[1]); });
  table.add("Gemm", gemm);
  table.add("com.microsoft.FusedMatMul", [](const Site& s) {
    require(!s.flag("transBatchA") && !s.flag("transBatchB"), "moving its batch axes is not supported");
    return scaled_product(s);
  });
  table.add("Einsum", [](const Site& s) { return einsum(s.attribute("equation").texts.at(0), s.tensors()); });
  table.add("Det", [](const Site& s) {
    require_axes(s[0].shape(), 2);
    return reduce_last(Combine::kProduct,
                       solve(s[0], constant(s.graph(), s[0].dtype(), {s[0].shape().back(), 0}, 0.0)).pivots);
  });
}

}  // namespace ingot::onnx
