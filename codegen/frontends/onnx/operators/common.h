// Pieces that lowerings in several families share.
#pragma once

#include "codegen/frontends/call.h"
#include "codegen/frontends/onnx/operator_table.h"
#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/reductions.h"
#include "codegen/support/error.h"

namespace ingot::onnx {

// [batch, length, heads * width] as [batch, heads, length, width], and back.
Value split_heads(Value x, Expr heads);
Value join_heads(Value x);

// Turns the first features of x[batch, heads, length, width]. Cosines and sines are [batch, length, pairs].
Value rotated(Value x, Value cosines, Value sines, bool interleaved);

struct AttentionTerms {
  std::optional<Value> visible = {};
  std::optional<Value> bias = {};
  double scale = 0;  // 0 for the usual one.
  double soft_cap = 0;

  void restrict_to(Value allowed);
};

// The result, and the scores at each stage: scaled, capped, masked, and as weights. Keys may have fewer heads.
Values attend_in_stages(Value q, Value k, Value v, const AttentionTerms& terms);

}  // namespace ingot::onnx
