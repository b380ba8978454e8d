// Norms, softmax and losses.

#include "codegen/frontends/onnx/operators/common.h"
#include "codegen/graph/math/losses.h"
#include "codegen/graph/math/norms.h"

namespace ingot::onnx {
namespace {

// Before opset 13 these work on all the axes from the given one on.
Value along_rows(const Site& s, Value (*function)(Value, size_t)) {
  const Value x = s[0];
  const size_t axis = s.axis(x.rank(), s.opset < 13 ? 1 : -1);
  if (s.opset >= 13 || axis + 1 == x.rank()) return function(x, axis);
  Shape rows = without_last(x.shape(), x.rank() - axis);
  rows.push_back(element_count(Shape(x.shape().begin() + std::ssize(rows), x.shape().end())));
  return reshape(function(reshape(x, rows), axis), x.shape());
}

// ONNX asks that a probability near 1 keep the digits of its logarithm, which log(1 + small) would lose.
Value log_of_exponentials(Value shifted, size_t axis) {
  const Value is_peak = is_equal(shifted, 0);
  const Value ties = sum(cast(is_peak, shifted.dtype()), {axis}, true) - 1;
  return unary(ScalarOp::log1p, sum(where(is_peak, 0, exp_of(shifted)), {axis}, true) + ties);
}

Value log_softmax_to_the_last_digit(Value given, size_t axis) {
  const Value x = to_compute_type(given);
  const Value shifted = x - reduce(Combine::kMax, x, {axis}, true);
  return shifted - log_of_exponentials(shifted, axis);
}

Value beneath_views_and_casts(Value x) {
  while (x->is<op::View, op::Cast>()) x = x.input(0);
  return x;
}

// It asks the same of a LogSoftmax that is spelt out, whose logarithm is of sum(exp(x - max(x))).
Value logarithm(const Site& s) {
  const Value total = beneath_views_and_casts(s[0]);
  const Value terms = total->is<op::Reduce>() ? beneath_views_and_casts(total.input(0)) : total;
  if (!terms->applies(ScalarOp::exp) || !terms.input(0)->applies(ScalarOp::sub)) return log_of(s[0]);
  const Value shifted = terms.input(0);
  const auto along = [&](Combine combine, Value x, size_t axis) {
    return cast(reduce(combine, to_compute_type(x), {axis}, true), x.dtype());
  };
  for (size_t axis = 0; axis < terms.rank(); ++axis) {
    if (terms.size(axis).range().low > 0 && s[0] == along(Combine::kSum, terms, axis) &&
        shifted == shifted.input(0) - along(Combine::kMax, shifted.input(0), axis))
      return log_of_exponentials(to_compute_type(shifted), axis);
  }
  return log_of(s[0]);
}

Value hardmax(Value x, size_t axis) {
  const Value best = reduce(Combine::kArgMax, x, {axis}, true);
  return is_equal(best, positions(*x.graph, x.shape(), axis));
}

Axes normalised_axes(const Site& s) {
  s.ignore("stash_type");
  return trailing_axes(s[0].rank() - s.axis(s[0].rank(), -1), s[0].rank());
}

Values batch_normalization(const Site& s) {
  const double epsilon = s.real("epsilon", 1e-5F);
  const double momentum = s.real("momentum", 0.9F);
  require(s.flag("spatial", true), "statistics for each pixel are not supported");
  if (!s.flag("training_mode")) return {cast(batch_norm(s.wide(), s[3], s[4], epsilon, {s[1], s[2]}), s[0].dtype())};
  const auto [variance, centre] = variance_and_mean(s.wide(), all_axes_but(s[0], 1), 0, false);
  const auto updated = [&](Value old, Value fresh) {
    const Value kept = old * momentum;
    return cast(kept + cast(fresh, old.dtype()) * (1 - momentum), old.dtype());
  };
  return {cast(batch_norm(s.wide(), centre, variance, epsilon, {s[1], s[2]}), s[0].dtype()), updated(s[3], centre),
          updated(s[4], variance)};
}

Value group_normalization(const Site& s) {
  s.ignore("stash_type");
  const int64_t groups = s.integer("num_groups");
  require(groups > 0 && s[1].size(0) == s[0].size(1), "it needs a scale for each channel, as from opset 21 on");
  return group_norm(s.wide(), groups, s.real("epsilon", 1e-5F), {s[1], s[2]}).result;
}

Value local_response(const Site& s) {
  const Value x = s.wide();
  const int64_t size = s.integer("size");
  require(size > 0, "its size must be positive");
  const Value energy = sum(windows(x * x, 1, {{size, x.size(1), 1, (size - 1) / 2}}), {x.rank()});
  const Value base = energy * (s.real("alpha", 1e-4F) / static_cast<double>(size)) + s.real("bias", 1);
  return x / apply(ScalarOp::pow, {base, constant_like(base, s.real("beta", 0.75))});
}

Value mean_variance(const Site& s) {
  const Axes axes = s.has("axes") ? s.axes(SIZE_MAX, s[0].rank()) : Axes{0, 2, 3};
  require(s.has("axes") || s[0].rank() == 4, "it needs its axes");
  const auto [variance, centre] = variance_and_mean(s.wide(), axes, 0, true);
  const Value deviation = sqrt_of(variance) + s.real("epsilon", 1e-9);
  return (s.wide() - centre) / deviation;
}

Value loss(const Site& s, Value log_probabilities) {
  constexpr LossReduction kByName[] = {LossReduction::kMean, LossReduction::kSum, LossReduction::kNone};
  const Value ignored = constant(s.graph(), DType::kI64, {},
                                 s.has("ignore_index") ? s.attribute("ignore_index").integers.at(0) : INT64_MIN);
  const ClassLoss options{s.optional(2), ignored, 0, kByName[s.choice("reduction", "mean sum none")]};
  return cast(class_loss(log_probabilities, number_like(log_probabilities, 0), s[1], options)[0], s[0].dtype());
}

}  // namespace

void add_norm_operators(OperatorTable& table) {
  table.add("Softmax", [](const Site& s) { return along_rows(s, softmax); });
  table.add("LogSoftmax", [](const Site& s) { return along_rows(s, log_softmax_to_the_last_digit); });
  table.add("Hardmax", [](const Site& s) { return along_rows(s, hardmax); });
  table.add_multiple("LayerNormalization", [](const Site& s) {
    const Normalized normal = layer_norm(s.wide(), normalised_axes(s), s.real("epsilon", 1e-5F), {s[1], s.optional(2)});
    return Values{cast(normal.result, s[0].dtype()), cast(normal.mean, DType::kF32), cast(normal.scale, DType::kF32)};
  });
  table.add_typed("RMSNormalization SimplifiedLayerNormalization", [](const Site& s) {
    return cast(rms_norm(s.wide(), normalised_axes(s), s.real("epsilon", 1e-5F), {s[1], {}}).result, s[1].dtype());
  });
  table.add_multiple("BatchNormalization", batch_normalization);
  table.add("InstanceNormalization", [](const Site& s) {
    require_axes(s[0].shape(), 3);
    return channel_norm(s.wide(), trailing_axes(s[0].rank() - 2, s[0].rank()), s.real("epsilon", 1e-5F), {s[1], s[2]})
        .result;
  });
  table.add("GroupNormalization", group_normalization);
  table.add("Log", logarithm);
  table.add("LRN", local_response);
  table.add("MeanVarianceNormalization", mean_variance);
  table.add("LpNormalization", [](const Site& s) {
    const Value length = vector_norm(s.wide(), static_cast<double>(s.integer("p", 2)), {s.axis(s[0].rank(), -1)}, true);
    const Value unit = s.wide() / length;
    return where(is_equal(length, 0), 0, unit);
  });
  table.add("NegativeLogLikelihoodLoss", [](const Site& s) { return loss(s, s.wide()); });
  table.add_multiple("SoftmaxCrossEntropyLoss", [](const Site& s) {
    const Value log_probabilities = log_softmax_to_the_last_digit(s[0], 1);
    return Values{loss(s, log_probabilities), cast(log_probabilities, s[0].dtype())};
  });
}

}  // namespace ingot::onnx
