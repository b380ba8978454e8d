#pragma once

// Recurrent layers. Gates are in PyTorch's order: input, forget, cell and output, or reset, update and new.

#include <optional>

#include "codegen/graph/build.h"

namespace ingot {

// Every part has the directions as its first axis. A second direction runs backwards.
struct RecurrentLayer {
  op::Recurrence::Cell cell;
  Value input_weights;
  Value hidden_weights;
  std::optional<Value> input_bias = {};
  std::optional<Value> hidden_bias = {};
  std::optional<Value> projection = {};
  bool resets_first = false;  // A GRU then resets its state before the product, and not the product.
};

struct RecurrentState {
  Value hidden;  // [directions, batch, width]
  std::optional<Value> cells = {};
};

struct RecurrentResult {
  Value outputs;  // [time, batch, directions, width]
  RecurrentState last;
};

// x is [time, batch, features]. Past its length a sequence keeps its state, and gives zeros.
RecurrentResult run_recurrent(const RecurrentLayer& layer, Value x, const RecurrentState& first,
                              std::optional<Value> lengths = {});

// An op::Recurrence as a loop.
Value recurrence_by_steps(Value node);

}  // namespace ingot
