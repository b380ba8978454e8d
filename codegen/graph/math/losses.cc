#include "codegen/graph/math/losses.h"

#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/reductions.h"

namespace ingot {

Value reduce_losses(Value losses, LossReduction reduction) {
  if (reduction == LossReduction::kNone) return losses;
  return reduction == LossReduction::kMean ? mean(losses, all_axes(losses)) : sum(losses, all_axes(losses));
}

Values class_loss(Value scores, Value offset, Value target, const ClassLoss& options) {
  const size_t axis = scores.rank() > 1 ? 1 : 0;
  const double smoothing = options.smoothing;
  const Value class_weights = broadcast_to(
      options.weights ? cast(*options.weights, scores.dtype()) : number_like(scores, 1), {scores.size(axis)});
  const Value of_class = (offset - scores) * along_axis(class_weights, axis, scores.rank());
  if (is_float(target.dtype())) {
    const Value shares =
        cast(target, scores.dtype()) * (1 - smoothing) + smoothing / number_like(scores, scores.size(axis));
    return {reduce_losses(sum(of_class * shares, {axis}), options.reduction)};
  }
  target = cast(scores.rank() == 1 ? reshape(target, {}) : target, DType::kI64);
  const Value ignored = is_equal(target, options.ignored_class);
  const Value safe_target = where(ignored, 0, target);
  const Value weight =
      where(ignored, 0, options.weights ? take_slices(class_weights, 0, safe_target) : number_like(scores, 1));
  Value loss = pick(offset - take_along(scores, axis, unsqueeze(safe_target, axis)), axis, 0) * weight;
  if (smoothing != 0) loss = loss * (1 - smoothing) + mean(of_class, {axis}) * smoothing;
  loss = where(ignored, 0, loss);
  const Value total_weight = sum(weight, all_axes(weight));
  const LossReduction reduction = options.reduction;
  if (reduction == LossReduction::kNone) return {loss, scores.rank() > 1 ? number_like(scores, 0) : total_weight};
  return {reduction == LossReduction::kMean ? sum(loss, all_axes(loss)) / total_weight : sum(loss, all_axes(loss)),
          total_weight};
}

}  // namespace ingot
