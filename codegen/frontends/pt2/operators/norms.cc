// Norms and softmax.
#include <cfloat>
#include <cmath>

#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/math/norms.h"

namespace ingot {
namespace {

Affine affine_of(const Call& call) { return {call.optional_tensor("weight"), call.optional_tensor("bias")}; }

Axes normalized_axes(const Call& call) {
  return trailing_axes(call.sizes("normalized_shape").size(), call.self().rank());
}

Values layer_norm_call(const Call& call) {
  call.ignore("cudnn_enable");
  const Normalized normal = layer_norm(wide_self(call), normalized_axes(call), call.real("eps", 1e-5), affine_of(call));
  return {normal.result, normal.mean, normal.scale};
}

Values rms_norm_call(const Call& call) {
  const Value x = wide_self(call);
  const double epsilon = call.real("eps", x.dtype() == DType::kF64 ? DBL_EPSILON : FLT_EPSILON);
  const Normalized normal = rms_norm(x, normalized_axes(call), epsilon, affine_of(call));
  return {normal.result, normal.scale};
}

Values group_norm_call(const Call& call) {
  for (const char* name : {"cudnn_enabled", "N", "C", "HxW"}) call.ignore(name);
  const Expr groups = call.size(call.has("group") ? "group" : "num_groups");
  const Normalized normal = group_norm(wide_self(call), groups, call.real("eps", 1e-5), affine_of(call));
  return {normal.result, normal.mean, normal.scale};
}

// A layer that tracks no statistics uses the input's own even in evaluation. One that would update them is training.
Values channel_norm_call(const Call& call, bool own_statistics, bool over_batch) {
  call.ignore("momentum");
  call.ignore("cudnn_enabled");
  if (!own_statistics) {
    Values results = {batch_norm(wide_self(call), call.tensor("running_mean"), call.tensor("running_var"),
                                 call.real("eps"), affine_of(call))};
    for (size_t i = 1; i < call.results.size() && element_count(call.result(i).shape) == 0; ++i) {
      results.push_back(constant(call.graph(), call.result(i).dtype, call.result(i).shape, 0.0));
    }
    return results;
  }
  require(!call.has("running_mean") && !call.has("running_var"), kTrainingMode);
  const Value x = wide_self(call);
  const Axes axes = over_batch ? all_axes_but(x, 1) : trailing_axes(x.rank() - 2, x.rank());
  const Normalized normal = channel_norm(x, axes, call.real("eps"), affine_of(call));
  return {normal.result, flattened(normal.mean), flattened(normal.scale)};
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

}  // namespace

void add_norm_operators(OperatorTable& table) {
  table.add_multiple("layer_norm native_layer_norm", layer_norm_call);
  table.add_multiple("rms_norm _fused_rms_norm", rms_norm_call);
  table.add_multiple("group_norm native_group_norm", group_norm_call);
  table.add_multiple(
      "batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional "
      "_native_batch_norm_legit_no_training _batch_norm_no_update",
      [](const Call& c) { return channel_norm_call(c, c.flag("training"), true); });
  table.add_multiple("instance_norm",
                     [](const Call& c) { return channel_norm_call(c, c.flag("use_input_stats"), false); });
  table.add_multiple("_weight_norm _weight_norm_interface", weight_norm);
  table.add("_safe_softmax", safe_softmax);
  table.add("softmax _softmax special_softmax", softmax_call);
  table.add("log_softmax _log_softmax special_log_softmax", [](const Call& c) {
    c.ignore("half_to_float");
    return log_softmax(wide_self(c), c.axis("dim", c.self().rank()));
  });
}

}  // namespace ingot
