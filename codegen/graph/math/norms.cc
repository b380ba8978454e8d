#include "codegen/graph/math/norms.h"

#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/reductions.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

Normalized standardize(Value x, const Axes& axes, double epsilon) {
  const auto [variance, centre] = variance_and_mean(x, axes, 0, true);
  const Value scale = unary(ScalarOp::rsqrt, variance + epsilon);
  return {(x - centre) * scale, centre, scale};
}

Value apply_affine(Value x, const Affine& affine, bool per_channel) {
  const auto parameter = [&](Value given) {
    const Value value = cast(given, x.dtype());
    return per_channel ? along_axis(value, 1, x.rank()) : value;
  };
  if (affine.weight) x = x * parameter(*affine.weight);
  return affine.bias ? x + parameter(*affine.bias) : x;
}

}  // namespace

Normalized layer_norm(Value x, const Axes& axes, double epsilon, const Affine& affine) {
  const auto [normal, centre, scale] = standardize(x, axes, epsilon);
  return {apply_affine(normal, affine, false), centre, scale};
}

Normalized rms_norm(Value x, const Axes& axes, double epsilon, const Affine& affine) {
  const Value scale = unary(ScalarOp::rsqrt, mean(x * x, axes, true) + epsilon);
  return {apply_affine(x * scale, affine, false), constant_like(scale, 0.0), scale};
}

Normalized channel_norm(Value x, const Axes& axes, double epsilon, const Affine& affine) {
  const auto [normal, centre, scale] = standardize(x, axes, epsilon);
  return {apply_affine(normal, affine, true), centre, scale};
}

Normalized group_norm(Value x, Expr groups, double epsilon, const Affine& affine) {
  Shape grouped = x.shape();
  grouped.at(1) = floor_div(x.size(1), groups);
  grouped.insert(grouped.begin() + 1, groups);
  const Axes axes = trailing_axes(x.rank() - 1, x.rank() + 1);
  const Normalized normal = standardize(reshape(x, grouped), axes, epsilon);
  Normalized result{apply_affine(reshape(normal.result, x.shape()), affine, true),
                    reshape(normal.mean, {x.size(0), groups}), reshape(normal.scale, {x.size(0), groups})};
  if (has_plain_rows(reshape(x, grouped), axes)) return result;
  // A second kernel applies the statistics, and takes one factor and one offset for each channel, as PyTorch's does.
  Shape channels = {x.size(0), x.size(1)};
  channels.resize(x.rank(), 1);
  const auto by_channel = [&](Value of_group) {
    return reshape(broadcast_to(unsqueeze(of_group, 2), {grouped[0], grouped[1], grouped[2]}), channels);
  };
  const Value factor = apply_affine(by_channel(result.scale), {affine.weight, {}}, true);
  result.result = x * factor + apply_affine(-(by_channel(result.mean) * factor), {{}, affine.bias}, true);
  return result;
}

Value batch_norm(Value x, Value mean, Value variance, double epsilon, const Affine& affine) {
  const auto parameter = [&](const std::optional<Value>& given, double fallback) {
    return given ? cast(*given, x.dtype()) : constant(*x.graph, x.dtype(), {}, fallback);
  };
  const Value scale = parameter(affine.weight, 1) / sqrt_of(cast(variance, x.dtype()) + epsilon);
  const Value shift = parameter(affine.bias, 0) - cast(mean, x.dtype()) * scale;
  if (element_count(x.shape()) == 0) return x;
  require(x.rank() >= 2, "its input has no channel axis");
  return x * along_axis(scale, 1, x.rank()) + along_axis(shift, 1, x.rank());
}

Value log_softmax(Value x, size_t axis) {
  if (x.rank() == 0) return reshape(log_softmax(reshape(x, {1}), 0), {});
  if (x.size(axis) == 0) return x;
  const auto [peak, log_sum] = log_sum_exp_parts(x, axis);
  return x - peak - log_sum;
}

}  // namespace ingot
