// Pieces that lowerings in several families share.
#pragma once

#include "codegen/frontends/pt2/operator_table.h"
#include "codegen/graph/combine.h"
#include "codegen/support/error.h"

namespace ingot {

constexpr const char* kTrainingMode = "the model is in training mode; call model.eval() before exporting";

// Elementwise shorthand.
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

// An argument in the result's type, and in the type that the result is computed in.
Value operand(const Call& call, size_t position);
Value wide_operand(const Call& call, size_t position);
inline Value wide_self(const Call& call) { return wide_operand(call, 0); }

// A size as a number of x's type.
Value number_like(Value x, Expr size);
// The position along one axis, as a tensor of the given shape.
Value positions(Graph& graph, const Shape& shape, size_t axis);
// A vector as a tensor that broadcasts along `axis` at the given rank.
Value along_axis(Value vector, size_t axis, size_t rank);
Value flattened(Value x);
Value at_least_vector(Value x);
Axes trailing_axes(size_t count, size_t rank);
Axes all_axes(Value x);
Axes all_axes_but(Value x, size_t kept);
// The powers of two up to the largest value of `size`, for what takes a step for each.
std::vector<int64_t> powers_of_two_within(Graph& graph, Expr size);

// Views.
Expr from_end(Expr position, Expr size);
Value slice_by_bounds(Value x, size_t axis, Expr from, Expr to, Expr step = 1);
Value diagonal(Value x, Expr offset, size_t first, size_t second);
// x with the elements that `part` selects replaced.
Value with_part_replaced(Value x, const std::function<Value(Value)>& part, Value values);
// Runs `body` on [batch, spatial..., channels].
Value channels_last(Value x, size_t spatial, const std::function<Value(Value)>& body);

// Reductions and norms.
Value sum(Value x, const Axes& axes, bool keep_axes = false);
Value mean(Value x, const Axes& axes, bool keep_axes = false);
Value vector_norm(Value x, double order, const Axes& axes, bool keep_axes = false);
// The largest element, and the log of the sum of exponentials measured from it.
std::pair<Value, Value> log_sum_exp_parts(Value x, size_t axis);
// The normalised tensor, the mean and the reciprocal of the standard deviation.
Values standardize(Value x, const Axes& axes, double epsilon);

// torch.gather.
Value take_along(Value x, size_t axis, Value index);
// torch.index_select, for an index of any rank.
Value take_slices(Value x, size_t axis, Value index);
// x[indices], and x[indices] = values, for indices that are not negative.
Value take_at(Value x, const OptionalValues& indices);
Value put_at(Value x, const OptionalValues& indices, Value values, Combine combine);
// torch.scatter.
Value put_along(Value x, size_t axis, Value index, Value values, Combine combine);
// For each value, how many elements of the last axis of `sorted` are below it, or with `or_equal` not above it.
Value count_below(Value sorted, Value values, bool or_equal);
// torch.triu_indices or tril_indices, of which there are `count`.
Value triangle_indices(Graph& graph, Expr rows, Expr columns, Expr offset, bool upper, Expr count);

// x[..., k] times weight[n, k], as one matrix product over all rows.
Value linear(Value x, Value weight, std::optional<Value> bias);
// torch.matmul.
Value matrix_product(Value a, Value b);

}  // namespace ingot
