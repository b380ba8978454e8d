// Norms and softmax. Fusion turns each into a single pass over its rows.
#pragma once

#include <optional>

#include "codegen/graph/build.h"

namespace ingot {

// What follows a norm. Each part takes the normalised tensor's type.
struct Affine {
  std::optional<Value> weight;
  std::optional<Value> bias;
};

struct Normalized {
  Value result;
  Value mean;
  Value scale;  // The reciprocal of the standard deviation, or of the root mean square.
};

// The statistics keep the reduced axes, as ones.
Normalized layer_norm(Value x, const Axes& axes, double epsilon, const Affine& affine);
Normalized rms_norm(Value x, const Axes& axes, double epsilon, const Affine& affine);

// These take [batch, channels, ...], and a weight and a bias for each channel.
Normalized channel_norm(Value x, const Axes& axes, double epsilon, const Affine& affine);
// Its statistics are [batch, groups].
Normalized group_norm(Value x, Expr groups, double epsilon, const Affine& affine);
// With statistics that are given, as in evaluation.
Value batch_norm(Value x, Value mean, Value variance, double epsilon, const Affine& affine);

Value log_softmax(Value x, size_t axis);

}  // namespace ingot
