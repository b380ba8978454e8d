// Operators whose result has a size that depends on data.

#include "codegen/graph/math/compaction.h"
#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/math/indexing.h"

namespace ingot {
namespace {

Value nonzero(const Call& call) {
  if (call.self().rank() == 0)
    return constant(call.graph(), DType::kI64, {true_places(flattened(call.self())).size(0), 0}, 0.0);
  Values columns = true_coordinates(call.self());
  for (Value& column : columns) column = unsqueeze(column, 1);
  return concat(columns, 1);
}

Value masked_select(const Call& call) {
  const Values x = broadcast_all({call.self(), call.tensor("mask")});
  return take_slices(flattened(x[0]), 0, true_places(flattened(x[1])));
}

Values unique(const Call& call, bool only_neighbours) {
  call.ignore("sorted");
  const Value x = call.self();
  const size_t axis = call.axis("dim", x.rank(), 0);
  const Distinct found = distinct_slices(call.has("dim") ? move_axis(x, axis, 0) : flattened(x), only_neighbours);
  // What was not asked for may be recorded as empty.
  const auto if_wanted = [&](size_t result, const char* flag, Value value) {
    const bool is_left_out = !call.flag(flag) && result < call.results.size() && call.result(result).shape == Shape{0};
    return is_left_out ? constant(call.graph(), DType::kI64, {0}, 0.0) : value;
  };
  for (size_t i = 1; i < call.results.size(); ++i) {
    if (call.result(i).dtype != DType::kI64) call.misrecorded.push_back(i);
  }
  return {move_axis(found.slices, 0, axis),
          if_wanted(1, "return_inverse", call.has("dim") ? found.inverse : reshape(found.inverse, x.shape())),
          if_wanted(2, "return_counts", found.counts)};
}

}  // namespace

void add_compaction_operators(OperatorTable& table) {
  table.add("nonzero argwhere", nonzero);
  table.add_multiple("nonzero_numpy", [](const Call& c) { return true_coordinates(at_least_vector(c.self())); });
  table.add("masked_select", masked_select);
  table.add_multiple("_unique _unique2 unique_dim", [](const Call& c) { return unique(c, false); });
  table.add_multiple("unique_consecutive unique_dim_consecutive", [](const Call& c) { return unique(c, true); });
  table.add("bincount", [](const Call& c) {
    require(!c.has("weights") || is_float(c.result_dtype()),
            "this PyTorch records weighted counts as integers; export with a later one, or use index_add");
    return count_by_value(c.self(), c.operand("weights", c.has("weights") ? DType::kF64 : DType::kI64, 1),
                          c.size("minlength", 0));
  });
}

}  // namespace ingot
