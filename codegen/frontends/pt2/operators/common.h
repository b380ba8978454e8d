// Pieces that lowerings in several families share.
#pragma once

#include "codegen/frontends/pt2/operator_table.h"
#include "codegen/graph/combine.h"
#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/reductions.h"
#include "codegen/support/error.h"

namespace ingot {

constexpr const char* kTrainingMode = "the model is in training mode; call model.eval() before exporting";

// An argument in the result's type, and in the type that the result is computed in.
Value operand(const Call& call, size_t position);
Value wide_operand(const Call& call, size_t position);
inline Value wide_self(const Call& call) { return wide_operand(call, 0); }

// x with the elements that `part` selects replaced.
Value with_part_replaced(Value x, const std::function<Value(Value)>& part, Value values);

}  // namespace ingot
