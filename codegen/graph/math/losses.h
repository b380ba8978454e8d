// The loss of a classifier.
#pragma once

#include <optional>

#include "codegen/graph/build.h"

namespace ingot {

enum class LossReduction : uint8_t { kNone, kMean, kSum };

Value reduce_losses(Value losses, LossReduction reduction);

struct ClassLoss {
  std::optional<Value> weights;  // One for each class.
  Value ignored_class;
  double smoothing;
  LossReduction reduction;
};

// The loss of scores[batch, classes, ...], and the total weight of its samples. The target holds classes or their
// shares. `offset` is subtracted from the scores of each sample, which spares cross entropy from storing
// log-probabilities.
Values class_loss(Value scores, Value offset, Value target, const ClassLoss& options);

}  // namespace ingot
