// Norms and softmax. Fusion turns each into a single pass over its rows.
#include <cfloat>
#include <cmath>

#include "codegen/frontends/pt2/operators/common.h"

namespace ingot {
namespace {

Value affine(const Call& call, Value x, bool per_channel) {
  const auto parameter = [&](const char* name) {
    const Value value = call.operand(name, x.dtype());
    return per_channel ? along_axis(value, 1, x.rank()) : value;
  };
  if (call.has("weight")) x = x * parameter("weight");
  return call.has("bias") ? x + parameter("bias") : x;
}

Values layer_norm(const Call& call) {
  call.ignore("cudnn_enable");
  const Value x = wide_self(call);
  Values results =
      standardize(x, trailing_axes(call.sizes("normalized_shape").size(), x.rank()), call.real("eps", 1e-5));
  results[0] = affine(call, results[0], false);
  return results;
}

Values rms_norm(const Call& call) {
  const Value x = wide_self(call);
  const Axes axes = trailing_axes(call.sizes("normalized_shape").size(), x.rank());
  const double epsilon = call.real("eps", x.dtype() == DType::kF64 ? DBL_EPSILON : FLT_EPSILON);
  const Value scale = unary(ScalarOp::rsqrt, mean(x * x, axes, true) + epsilon);
  return {affine(call, x * scale, false), scale};
}

Values group_norm(const Call& call) {
  for (const char* name : {"cudnn_enabled", "N", "C", "HxW"}) call.ignore(name);
  const Value x = wide_self(call);
  const Expr groups = call.size(call.has("group") ? "group" : "num_groups");
  Shape grouped = x.shape();
  grouped.at(1) = floor_div(x.size(1), groups);
  grouped.insert(grouped.begin() + 1, groups);
  const Values parts =
      standardize(reshape(x, grouped), trailing_axes(x.rank() - 1, x.rank() + 1), call.real("eps", 1e-5));
  return {affine(call, reshape(parts[0], x.shape()), true), reshape(parts[1], {x.size(0), groups}),
          reshape(parts[2], {x.size(0), groups})};
}

Value with_running_statistics(const Call& call) {
  const Value x = wide_self(call);
  const DType type = x.dtype();
  const Value scale = call.operand("weight", type, 1) / sqrt_of(call.operand("running_var", type) + call.real("eps"));
  const Value shift = call.operand("bias", type, 0) - call.operand("running_mean", type) * scale;
  if (element_count(x.shape()) == 0) return x;
  require(x.rank() >= 2, "its input has no channel axis");
  return x * along_axis(scale, 1, x.rank()) + along_axis(shift, 1, x.rank());
}

// A layer that tracks no statistics uses the input's own even in evaluation. One that would update them is training.
Values channel_norm(const Call& call, bool own_statistics, bool over_batch) {
  call.ignore("momentum");
  call.ignore("cudnn_enabled");
  if (!own_statistics) {
    Values results = {with_running_statistics(call)};
    for (size_t i = 1; i < call.results.size() && element_count(call.result(i).shape) == 0; ++i) {
      results.push_back(constant(call.graph(), call.result(i).dtype, call.result(i).shape, 0.0));
    }
    return results;
  }
  require(!call.has("running_mean") && !call.has("running_var"), kTrainingMode);
  const Value x = wide_self(call);
  const Values parts =
      standardize(x, over_batch ? all_axes_but(x, 1) : trailing_axes(x.rank() - 2, x.rank()), call.real("eps"));
  return {affine(call, parts[0], true), flattened(parts[1]), flattened(parts[2])};
}

Values weight_norm(const Call& call) {
  const Value direction = wide_self(call);
  const bool whole = call.integer("dim", 0) == -1;
  const Axes axes = whole ? all_axes(direction) : all_axes_but(direction, call.axis("dim", direction.rank(), 0));
  const Value norm = vector_norm(direction, 2, axes, true);
  return {direction * (wide_operand(call, 1) / norm), norm};
}

Value softmax_call(const Call& call) {
  call.ignore("half_to_float");
  return softmax(cast(call.self(), call.result_dtype()), call.axis("dim", call.self().rank()));
}

// A row that is wholly masked gives zeros.
Value safe_softmax(const Call& call) {
  const Value x = operand(call, 0);
  return where(reduce(Combine::kProduct, is_equal(x, -INFINITY), call.axes("dim", x.rank()), true), 0,
               softmax_call(call));
}

Value log_softmax(Value x, size_t axis) {
  if (x.rank() == 0) return reshape(log_softmax(reshape(x, {1}), 0), {});
  if (x.size(axis) == 0) return x;
  const auto [peak, log_sum] = log_sum_exp_parts(x, axis);
  return x - peak - log_sum;
}

}  // namespace

Values standardize(Value x, const Axes& axes, double epsilon) {
  const Value centre = mean(x, axes, true);
  const Value centred = x - centre;
  const Value scale = unary(ScalarOp::rsqrt, mean(centred * centred, axes, true) + epsilon);
  return {centred * scale, centre, scale};
}

std::pair<Value, Value> log_sum_exp_parts(Value x, size_t axis) {
  const Value peak = reduce(Combine::kMax, x, {axis}, true);
  return {peak, log_of(sum(exp_of(x - peak), {axis}, true))};
}

void add_norm_operators(OperatorTable& table) {
  table.add_multiple("layer_norm native_layer_norm", layer_norm);
  table.add_multiple("rms_norm _fused_rms_norm", rms_norm);
  table.add_multiple("group_norm native_group_norm", group_norm);
  table.add_multiple(
      "batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional "
      "_native_batch_norm_legit_no_training _batch_norm_no_update",
      [](const Call& c) { return channel_norm(c, c.flag("training"), true); });
  table.add_multiple("instance_norm", [](const Call& c) { return channel_norm(c, c.flag("use_input_stats"), false); });
  table.add_multiple("_weight_norm _weight_norm_interface", weight_norm);
  table.add("_safe_softmax", safe_softmax);
  table.add("softmax _softmax special_softmax", softmax_call);
  table.add("log_softmax _log_softmax special_log_softmax", [](const Call& c) {
    c.ignore("half_to_float");
    return log_softmax(wide_self(c), c.axis("dim", c.self().rank()));
  });
}

}  // namespace ingot
