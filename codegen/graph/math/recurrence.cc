#include "codegen/graph/math/recurrence.h"

#include "codegen/graph/control.h"
#include "codegen/graph/math/activations.h"
#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/products.h"

namespace ingot {

namespace {

using Cell = op::Recurrence::Cell;

// The operands of an op::Recurrence, and what that does not cover.
struct Steps {
  Cell cell;
  Value gates;
  Value weights;
  Value hidden;
  Value extra;
  std::optional<Value> projection = {};
  std::optional<Value> lengths = {};
  bool resets_first = false;
};

// The new state and cells, from the input's and the state's shares of the gates.
std::pair<Value, Value> advance(Cell cell, Value from_input, Value from_state, Value hidden, Value extra) {
  const Expr width = extra.size(2);
  const auto part = [&](Value x, int gate) { return to_compute_type(slice(x, 2, width * gate, width)); };
  const auto gate = [&](int position) { return part(from_input, position) + part(from_state, position); };
  const auto tanh = [](Value x) { return unary(ScalarOp::tanh, x); };
  if (cell == Cell::kTanh || cell == Cell::kRelu) return {cell == Cell::kTanh ? tanh(gate(0)) : relu(gate(0)), extra};
  if (cell == Cell::kGru) {
    const Value fresh = tanh(part(from_input, 2) + sigmoid(gate(0)) * (part(from_state, 2) + extra));
    return {fresh + sigmoid(gate(1)) * (to_compute_type(hidden) - fresh), extra};
  }
  const Value cells = sigmoid(gate(1)) * extra + sigmoid(gate(0)) * tanh(gate(2));
  return {sigmoid(gate(3)) * tanh(cells), cells};
}

// The state's share of the gates. `advance` resets the third, so one that is reset already is passed as the input's.
std::pair<Value, Value> shares_of(const Steps& steps, Value from_input, Value hidden) {
  const Value from_state = matmul(hidden, steps.weights);
  if (!steps.resets_first) return {from_input, from_state};
  const Expr width = hidden.size(2);
  const Value reset = sigmoid(slice(from_input + from_state, 2, 0, width));
  const Value third = matmul(cast(reset * hidden, hidden.dtype()), slice(steps.weights, 1, 2 * width, width));
  const Value given = concat({slice(from_input, 2, 0, 2 * width), slice(from_input, 2, 2 * width, width) + third}, 2);
  return {given, concat({slice(from_state, 2, 0, 2 * width), constant_like(third, 0.0)}, 2)};
}

RecurrentResult by_steps(const Steps& steps) {
  Graph& graph = *steps.gates.graph;
  const DType dtype = steps.weights.dtype();
  const Expr length = steps.gates.size(0);
  const Shape& state = steps.hidden.shape();
  const Value extra = to_compute_type(steps.extra);
  Values initial = {constant(graph, dtype, {length, state[1], state[0], state[2]}, 0.0), cast(steps.hidden, dtype)};
  if (steps.cell == Cell::kLstm) initial.push_back(extra);
  const Values last = repeat(graph, length, initial, [&](Expr step, const Values& carried) {
    const auto place_in = [&](const Shape& shape) -> Index {
      const Index at = axis_variables(shape);
      return {select(at[0], length - 1 - step, step), at[1], at[0], at[2]};
    };
    const Shape all_gates = {state[0], state[1], steps.gates.size(3)};
    const auto [from_input, from_state] =
        shares_of(steps, view(steps.gates, all_gates, place_in(all_gates)), carried[1]);
    auto [hidden, cells] =
        advance(steps.cell, from_input, from_state, carried[1], carried.size() > 2 ? carried[2] : extra);
    hidden = steps.projection ? matmul(cast(hidden, dtype), *steps.projection) : cast(hidden, dtype);
    Value output = hidden;
    if (steps.lengths) {
      const Value time = formula(graph, DType::kI64, {state[0], 1, 1}, place_in({state[0], 1, 1})[0]);
      const Value is_within = is_less(time, along_axis(cast(*steps.lengths, DType::kI64), 1, 3));
      output = where(is_within, hidden, 0);
      hidden = where(is_within, hidden, carried[1]);
      if (carried.size() > 2) cells = where(is_within, cells, carried[2]);
    }
    Values left = {scatter(carried[0], output, {place_in(state)}, {}), hidden, cells};
    left.resize(carried.size());
    return left;
  });
  return {last[0], {last[1], last.size() > 2 ? std::optional(cast(last[2], dtype)) : std::nullopt}};
}

}  // namespace

RecurrentResult run_recurrent(const RecurrentLayer& layer, Value x, const RecurrentState& first,
                              std::optional<Value> lengths) {
  Graph& graph = *x.graph;
  const op::Recurrence operation{layer.cell};
  const Expr directions = layer.input_weights.size(0);
  const Expr all_gates = layer.input_weights.size(1);
  const Expr width = floor_div(all_gates, operation.gates());
  const Shape cells = {directions, x.size(1), width};
  const Value no_bias = constant(graph, x.dtype(), {directions, all_gates}, 0.0);
  Value hidden_bias = layer.hidden_bias.value_or(no_bias);
  Value extra = first.cells ? assume_shape(*first.cells, cells) : constant(graph, x.dtype(), cells, 0.0);
  if (layer.cell == Cell::kGru && !layer.resets_first) {
    extra = broadcast_to(unsqueeze(slice(hidden_bias, 1, 2 * width, width), 1), cells);
    hidden_bias = concat({slice(hidden_bias, 1, 0, 2 * width), slice(no_bias, 1, 0, width)}, 1);
  }
  const Value gates = linear(x, reshape(layer.input_weights, {directions * all_gates, x.size(2)}),
                             flattened(layer.input_bias.value_or(no_bias) + hidden_bias));
  const Steps steps{layer.cell,
                    reshape(gates, {x.size(0), x.size(1), directions, all_gates}),
                    layer.hidden_weights,
                    assume_shape(first.hidden, {directions, x.size(1), layer.hidden_weights.size(2)}),
                    extra,
                    layer.projection,
                    lengths,
                    layer.resets_first};
  const Expr length = x.size(0);
  if (layer.projection || layer.resets_first || lengths || graph.is_counted(length) || length.range().high <= 1)
    return by_steps(steps);
  graph.require_at_run_time(at_least(length, 1), "a recurrent layer needs at least one step");
  const Value all = add_node(graph, operation, {steps.gates, steps.weights, steps.hidden, extra}, x.dtype(),
                             {length + 1, x.size(1), directions, width});
  const Index at = axis_variables(cells);
  const Value hidden = view(all, cells, {select(at[0], 0, length - 1), at[1], at[0], at[2]});
  return {slice(all, 0, 0, length), {hidden, view(all, cells, {length, at[1], at[0], at[2]})}};
}

Value recurrence_by_steps(Value node) {
  const auto [outputs, last] =
      by_steps({node->as<op::Recurrence>()->cell, node.input(0), node.input(1), node.input(2), node.input(3)});
  return cast(concat({outputs, unsqueeze(transpose(last.cells.value_or(last.hidden), 0, 1), 0)}, 0), node.dtype());
}

}  // namespace ingot
