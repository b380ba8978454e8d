// Recurrent layers and their cells.

#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/math/recurrence.h"

namespace ingot {
namespace {

using Cell = op::Recurrence::Cell;

Values first_states(const Call& call, Cell cell) {
  Values states = cell == Cell::kLstm ? call.tensors("hx") : Values{call.tensor("hx")};
  for (Value& state : states) state = cast(state, call.result_dtype());
  return states;
}

Value stacked(Values parts, DType dtype) {
  for (Value& part : parts) part = unsqueeze(cast(part, dtype), 0);
  return concat(parts, 0);
}

// For each layer and direction, the list has two weights, two biases if any, and a projection if any.
Values layers(const Call& call, Cell cell) {
  require(!call.has("batch_sizes"), "packed sequences are not supported; run the padded batch, and mask its results");
  const bool drops = call.real("dropout") != 0;
  require(!call.flag("train") || !drops, kTrainingMode);
  const Values parameters = call.tensors("params");
  const Values first = first_states(call, cell);
  const int64_t count = call.integer("num_layers");
  const int64_t directions = call.flag("bidirectional") ? 2 : 1;
  require(count > 0, "it has no layers");
  const int64_t each = std::ssize(parameters) / count / directions;
  const bool has_biases = call.flag("has_biases");
  const size_t time = call.flag("batch_first") ? 1 : 0;
  Value x = transpose(operand(call, 0), 0, time);
  std::vector<Values> last(first.size());
  for (int64_t layer = 0; layer < count; ++layer) {
    const auto parameter = [&](int64_t position) {
      Values parts;
      for (int64_t i = 0; i < directions; ++i)
        parts.push_back(parameters.at((layer * directions + i) * each + position));
      return stacked(parts, x.dtype());
    };
    RecurrentLayer weights{cell, parameter(0), parameter(1)};
    if (has_biases) weights.input_bias = parameter(2);
    if (has_biases) weights.hidden_bias = parameter(3);
    if (each % 2 == 1) weights.projection = parameter(each - 1);
    RecurrentState state{slice(first[0], 0, layer * directions, directions)};
    if (cell == Cell::kLstm) state.cells = slice(first.at(1), 0, layer * directions, directions);
    const RecurrentResult result = run_recurrent(weights, x, state);
    x = reshape(result.outputs, {x.size(0), x.size(1), directions * result.outputs.size(3)});
    last[0].push_back(result.last.hidden);
    if (cell == Cell::kLstm) last[1].push_back(result.last.cells.value());
  }
  Values results = {transpose(x, 0, time)};
  for (const Values& states : last) results.push_back(concat(states, 0));
  for (size_t i = 1; i < results.size(); ++i) {
    if (call.result(i).shape.size() != results[i].rank()) call.misrecorded.push_back(i);
  }
  return results;
}

Values one_step(const Call& call, Cell cell) {
  const auto parameter = [&](const char* name) { return unsqueeze(call.operand(name, call.result_dtype()), 0); };
  RecurrentLayer weights{cell, parameter("w_ih"), parameter("w_hh")};
  if (call.has("b_ih")) weights.input_bias = parameter("b_ih");
  if (call.has("b_hh")) weights.hidden_bias = parameter("b_hh");
  const Values first = first_states(call, cell);
  RecurrentState state{unsqueeze(first[0], 0)};
  if (cell == Cell::kLstm) state.cells = unsqueeze(first.at(1), 0);
  state = run_recurrent(weights, unsqueeze(operand(call, 0), 0), state).last;
  return {pick(state.hidden, 0, 0), pick(state.cells.value_or(state.hidden), 0, 0)};
}

}  // namespace

void add_recurrent_operators(OperatorTable& table) {
  for (const auto& [name, cell] :
       {std::pair("lstm", Cell::kLstm), {"gru", Cell::kGru}, {"rnn_tanh", Cell::kTanh}, {"rnn_relu", Cell::kRelu}}) {
    table.add_multiple(name, [cell](const Call& c) { return layers(c, cell); });
    table.add_multiple(std::string(name) + "_cell", [cell](const Call& c) { return one_step(c, cell); });
  }
}

}  // namespace ingot
