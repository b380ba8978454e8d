// Shorthand for elementwise work.
#pragma once

#include "codegen/graph/build.h"

namespace ingot {

Value unary(ScalarOp op, Value x);
Value abs_of(Value x);
Value exp_of(Value x);
Value log_of(Value x);
Value sqrt_of(Value x);
Value floor_of(Value x);
Value is_less(Value a, Value b);
Value is_less(Value a, double b);
Value is_less(double a, Value b);
Value is_at_most(Value a, Value b);
Value is_equal(Value a, Value b);
Value is_equal(Value a, double b);
Value is_nan(Value x);
Value is_infinite(Value x);
Value both(Value a, Value b);
Value either(Value a, Value b);
Value larger(Value a, Value b);
Value smaller(Value a, Value b);
Value clamp_below(Value x, double least);
Value clamp_above(Value x, double most);
Value where(Value condition, double if_true, Value if_false);
Value where(Value condition, Value if_true, double if_false);
// x log(y), which is 0 where x is, given the logarithm.
Value times_log(Value x, Value logarithm);
Value log_sigmoid(Value x);
Value log_add_exp(Value a, Value b);
Value sinc(Value x);

Value is_finite(Value x);
Value sign(Value x);
// Exact at both ends.
Value lerp(Value start, Value end, Value weight);
// A size as a number of x's type.
Value number_like(Value x, Expr size);

}  // namespace ingot
