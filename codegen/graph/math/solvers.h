// Linear algebra on batches of small square matrices.
#pragma once

#include "codegen/graph/build.h"

namespace ingot {

struct Solution {
  Value x;
  Value pivots;  // [..., n], which multiply to the determinant. A zero means that there is no solution.
};

// Of a x = b, for b[..., n, columns]. A triangular matrix needs no exchange of rows.
Solution solve(Value a, Value b, bool exchanges_rows = true);
Value identity_like(Value matrices);
// The lower factor. Its diagonal has NaN where a matrix is not positive definite.
Value cholesky(Value a);

}  // namespace ingot
