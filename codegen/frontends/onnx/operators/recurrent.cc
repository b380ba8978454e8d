// LSTM, GRU and RNN.
#include <algorithm>

#include "codegen/frontends/onnx/operators/common.h"
#include "codegen/graph/math/arrange.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/recurrence.h"
#include "codegen/support/text.h"

namespace ingot::onnx {
namespace {

using Cell = op::Recurrence::Cell;

// From ONNX's order of gates to the shared one.
Value reordered(Value x, Cell cell) {
  const std::vector<int64_t> order =
      cell == Cell::kLstm ? std::vector<int64_t>{0, 2, 3, 1}
                          : (cell == Cell::kGru ? std::vector<int64_t>{1, 0, 2} : std::vector<int64_t>{0});
  const Expr width = floor_div(x.size(1), std::ssize(order));
  Values gates;
  for (const int64_t gate : order) gates.push_back(slice(x, 1, width * gate, width));
  return assume_shape(concat(gates, 1), x.shape());
}

Cell cell_of(const Site& s, Cell usual) {
  const std::vector<std::string> expected =
      split(usual == Cell::kLstm ? "Sigmoid Tanh Tanh" : (usual == Cell::kGru ? "Sigmoid Tanh" : "Tanh"), ' ');
  const std::vector<std::string> given = s.has("activations") ? s.attribute("activations").texts : expected;
  if (usual == Cell::kTanh && !given.empty() && std::ranges::count(given, "Relu") == std::ssize(given))
    return Cell::kRelu;
  for (size_t i = 0; i < given.size(); ++i)
    require(given[i] == expected[i % expected.size()], "the activation {} is not supported there", given[i]);
  return usual;
}

// Each sequence backwards, within its own length.
Value reversed(Value x, std::optional<Value> lengths) {
  if (!lengths) return flip(x, {0});
  const Value at = positions(*x.graph, x.shape(), 0);
  const Value mirrored = along_axis(cast(*lengths, DType::kI64), 1, x.rank()) - 1 - at;
  return take_along(x, 0, where(is_less(mirrored, 0), at, mirrored));
}

Values layer(const Site& s, Cell usual) {
  s.ignore("hidden_size");
  require(!s.has(7) && !s.flag("input_forget"), "peepholes and coupled gates are not supported");
  require(s[0].rank() == 3 && s[1].rank() == 3 && s[2].rank() == 3, "its input and weights need three axes");
  const Cell cell = cell_of(s, usual);
  const size_t time = s.flag("layout") ? 1 : 0;
  const bool is_reversed = s.choice("direction", "forward reverse bidirectional") == 1;
  Value x = transpose(s[0], 0, time);
  std::optional<Value> lengths = s.optional(4);
  if (lengths && integer_formula(cast(*lengths, DType::kI64)) == x.size(0)) lengths.reset();
  if (is_reversed) x = reversed(x, lengths);
  RecurrentLayer weights{cell, reordered(s[1], cell), reordered(s[2], cell)};
  weights.resets_first = cell == Cell::kGru && !s.flag("linear_before_reset");
  if (s.has(3)) {
    const Value biases = assume_shape(s[3], {s[1].size(0), 2 * s[1].size(1)});
    weights.input_bias = reordered(slice(biases, 1, 0, s[1].size(1)), cell);
    weights.hidden_bias = reordered(slice(biases, 1, s[1].size(1), s[1].size(1)), cell);
  }
  const auto first = [&](size_t input) {
    return s.has(input) ? transpose(s[input], 0, time)
                        : constant(s.graph(), x.dtype(), {s[2].size(0), x.size(1), s[2].size(2)}, 0.0);
  };
  const RecurrentResult result =
      run_recurrent(weights, x, {first(5), cell == Cell::kLstm ? std::optional(first(6)) : std::nullopt}, lengths);
  const Value outputs = is_reversed ? reversed(result.outputs, lengths) : result.outputs;
  return {time == 0 ? transpose(outputs, 1, 2) : transpose(outputs, 0, 1), transpose(result.last.hidden, 0, time),
          transpose(result.last.cells.value_or(result.last.hidden), 0, time)};
}

}  // namespace

void add_recurrent_operators(OperatorTable& table) {
  for (const auto& [name, cell] : {std::pair("LSTM", Cell::kLstm), {"GRU", Cell::kGru}, {"RNN", Cell::kTanh}})
    table.add_multiple(name, [cell](const Site& s) { return layer(s, cell); });
}

}  // namespace ingot::onnx
