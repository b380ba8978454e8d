// Losses, as a model that scores its own output computes them.
#include <array>
#include <numbers>

#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/losses.h"

namespace ingot {
namespace {

LossReduction reduction_of(const Call& call) {
  constexpr std::array kByCode = {LossReduction::kNone, LossReduction::kMean, LossReduction::kSum};
  return kByCode.at(call.integer("reduction", 1));
}

Value weighted(const Call& call, Value losses) { return losses * call.operand("weight", losses.dtype(), 1); }

Values class_loss_call(const Call& call, Value scores, Value offset) {
  return class_loss(scores, offset, call.tensor("target"),
                    {call.optional_tensor("weight"), call.operand("ignore_index", DType::kI64, -100),
                     call.real("label_smoothing", 0), reduction_of(call)});
}

Values cross_entropy(const Call& call) {
  const Value x = wide_self(call);
  const auto [peak, log_sum] = log_sum_exp_parts(x, x.rank() > 1 ? 1 : 0);
  return class_loss_call(call, x, peak + log_sum);
}

Value error(const Call& call) { return abs_of(wide_self(call) - wide_operand(call, 1)); }

Value smooth_l1(Value gap, double beta) {
  return beta == 0 ? gap : where(is_less(gap, beta), gap * gap * 0.5 / beta, gap - 0.5 * beta);
}

Value binary_cross_entropy(const Call& call) {
  constexpr double kLeastLog = -100;
  const Value x = wide_self(call);
  const Value target = wide_operand(call, 1);
  return weighted(call, (target - 1) * clamp_below(unary(ScalarOp::log1p, -x), kLeastLog) -
                            target * clamp_below(log_of(x), kLeastLog));
}

Value binary_cross_entropy_of_logits(const Call& call) {
  const Value x = wide_self(call);
  const Value target = wide_operand(call, 1);
  const Value emphasis =
      call.has("pos_weight") ? (call.operand("pos_weight", x.dtype()) - 1) * target + 1 : number_like(x, 1);
  return weighted(call, (1 - target) * x - emphasis * log_sigmoid(x));
}

Value divergence(const Call& call) {
  const Value x = wide_self(call);
  const Value target = wide_operand(call, 1);
  return call.flag("log_target") ? exp_of(target) * (target - x) : times_log(target, log_of(target)) - target * x;
}

Value poisson(const Call& call) {
  const Value x = wide_self(call);
  const Value count = wide_operand(call, 1);
  const double epsilon = call.real("eps");
  const Value loss = call.flag("log_input") ? exp_of(x) - count * x : x - count * log_of(x + epsilon);
  const Value stirling = count * log_of(count) - count + log_of(count * (2 * std::numbers::pi)) * 0.5;
  return call.flag("full") ? loss + where(is_less(1, count), stirling, 0) : loss;
}

Value hinge_embedding(const Call& call) {
  const Value x = wide_self(call);
  const Value target = wide_operand(call, 1);
  return where(is_equal(target, 1), 0, clamp_below(call.real("margin", 1) - x, 0)) + where(is_equal(target, -1), 0, x);
}

Value cosine_embedding(const Call& call) {
  constexpr double kEpsilon = 1e-12;
  const Value a = wide_self(call);
  const Value b = wide_operand(call, 1);
  const Value target = wide_operand(call, 2);
  const Axes axis = {target.rank()};
  const Value cosine = sum(a * b, axis) / sqrt_of((sum(a * a, axis) + kEpsilon) * (sum(b * b, axis) + kEpsilon));
  return where(is_equal(target, 1), 1 - cosine, 0) +
         where(is_equal(target, -1), clamp_below(cosine - call.real("margin", 0), 0), 0);
}

// The operands' own type, in which integers wrap.
Value promoted(const Call& call, size_t position) {
  return call.as_tensor(call.at(position), Call::common_type({call.at(0), call.at(1), call.at(2)}));
}

Value margin_ranking(const Call& call) {
  const Value lead =
      cast(promoted(call, 2) * (promoted(call, 1) - promoted(call, 0)), compute_type(call.result_dtype()));
  return clamp_below(lead + call.real("margin", 0), 0);
}

Value triplet(const Call& call) {
  const auto distance = [&](size_t a, size_t b) {
    const Value gap =
        cast(promoted(call, a) - promoted(call, b), compute_type(call.result_dtype())) + call.real("eps", 1e-6);
    return vector_norm(gap, call.real("p", 2), trailing_axes(1, gap.rank()));
  };
  const Value apart = call.flag("swap") ? smaller(distance(0, 2), distance(1, 2)) : distance(0, 2);
  return clamp_below(distance(0, 1) + call.real("margin", 1) - apart, 0);
}

Value multi_margin(const Call& call) {
  const Value given = at_least_vector(wide_self(call));
  const Value x = given.rank() == 1 ? unsqueeze(given, 0) : given;
  const Value target = reshape(call.tensor("target"), {x.size(0), 1});
  Value excess = clamp_below(x - take_along(x, 1, target) + call.real("margin", 1), 0);
  if (call.real("p", 1) == 2) excess = excess * excess;
  if (call.has("weight")) excess = excess * take_slices(flattened(call.operand("weight", x.dtype())), 0, target);
  const Value loss = mean(where(is_equal(positions(call.graph(), x.shape(), 1), target), 0, excess), {1});
  return reduction_of(call) == LossReduction::kNone ? reshape(loss, call.result().shape) : loss;
}

}  // namespace

void add_loss_operators(OperatorTable& table) {
  table.add_multiple("cross_entropy_loss", cross_entropy);
  table.add_multiple("nll_loss nll_loss_nd nll_loss2d nll_loss_forward nll_loss2d_forward",
                     [](const Call& c) { return class_loss_call(c, wide_self(c), number_like(wide_self(c), 0)); });
  const auto add = [&](const char* names, Value (*of_each)(const Call&)) {
    table.add(names, [of_each](const Call& c) { return reduce_losses(of_each(c), reduction_of(c)); });
  };
  add("l1_loss", error);
  add("mse_loss", [](const Call& c) { return error(c) * error(c); });
  add("smooth_l1_loss", [](const Call& c) { return smooth_l1(error(c), c.real("beta", 1)); });
  add("huber_loss", [](const Call& c) { return smooth_l1(error(c), c.real("delta", 1)) * c.real("delta", 1); });
  add("binary_cross_entropy", binary_cross_entropy);
  add("binary_cross_entropy_with_logits", binary_cross_entropy_of_logits);
  add("kl_div", divergence);
  add("poisson_nll_loss", poisson);
  add("soft_margin_loss", [](const Call& c) { return -log_sigmoid(wide_self(c) * wide_operand(c, 1)); });
  add("margin_ranking_loss", margin_ranking);
  add("hinge_embedding_loss", hinge_embedding);
  add("cosine_embedding_loss", cosine_embedding);
  add("triplet_margin_loss", triplet);
  add("multi_margin_loss", multi_margin);
}

}  // namespace ingot
