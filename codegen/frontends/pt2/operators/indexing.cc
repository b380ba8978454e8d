// Operators that read or write at positions held in tensors.
#include <algorithm>

#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/math/compaction.h"
#include "codegen/graph/math/indexing.h"

namespace ingot {
namespace {

bool is_mask(Value index) { return index.dtype() == DType::kBool || index.dtype() == DType::kU8; }

// A mask stands for the coordinates of its true elements, and one with no axes for an axis of its own.
std::pair<Value, Selection> selected(Value x, const OptionalValues& given) {
  OptionalValues indices;
  for (const std::optional<Value>& index : given) {
    if (!index || !is_mask(*index)) {
      indices.push_back(index);
      continue;
    }
    if (index->rank() == 0) x = unsqueeze(x, indices.size());
    for (const Value& coordinate : true_coordinates(at_least_vector(*index))) indices.emplace_back(coordinate);
  }
  return {x, select_by_tensors(x, indices, true)};
}

// Assigning through a mask leaves the shape alone, so it need not count the mask's elements.
Value put_by_mask(Value x, size_t axis, Value mask, Value values, bool accumulate) {
  const size_t after = x.rank() - axis - mask.rank();
  while (values.rank() > axis + 1 + after) values = pick(values, 0, 0);
  while (values.rank() < axis + 1 + after) values = unsqueeze(values, 0);
  if (values.size(axis) == 0) return x;
  if (values.size(axis) == 1) {
    for (size_t i = 1; i < mask.rank(); ++i) values = unsqueeze(values, axis);
    if (mask.rank() == 0) values = pick(values, axis, 0);
  } else {
    values = spread_by_mask(mask, move_axis(values, axis, 0));
    for (size_t i = 0; i < axis; ++i) values = move_axis(values, mask.rank() + i, i);
  }
  for (size_t i = 0; i < after; ++i) mask = unsqueeze(mask, mask.rank());
  return where(mask, accumulate ? x + values : values, x);
}

Value index_put(const Call& call) {
  call.ignore("unsafe");
  const Value x = call.self();
  const OptionalValues indices = call.optional_tensors("indices");
  const Value values = call.operand("values", x.dtype());
  const bool accumulate = call.flag("accumulate");
  const auto is_given = [](const std::optional<Value>& index) { return index.has_value(); };
  const auto first = std::ranges::find_if(indices, is_given);
  const bool has_counted_values = call.graph().is_counted(element_count(values.shape()));
  if (std::ranges::count_if(indices, is_given) == 1 && is_mask(**first) && !has_counted_values) {
    return put_by_mask(x, first - indices.begin(), cast(**first, DType::kBool), values, accumulate);
  }
  const auto [whole, selection] = selected(x, indices);
  return reshape(put(whole, selection, values, accumulate ? Combine::kSum : Combine::kReplace), x.shape());
}

Value masked_scatter(const Call& call) {
  const Values x = broadcast_all({call.self(), call.operand("mask", DType::kBool)});
  const Value source = flattened(call.tensor("source"));
  return source.size(0) == 0 ? x[0] : where(x[1], spread_by_mask(x[1], source), x[0]);
}

// Writes `values` into a tensor at the places that a call names.
using Writer = Value (*)(const Call& call, Value x, Value values, Combine combine);

Value write_slices(const Call& call, Value x, Value values, Combine combine) {
  const Value whole = at_least_vector(x);
  // Of the operators that write slices, only index_fill counts from the end.
  const Selection selection =
      select_slices(whole, call.axis("dim", x.rank()), at_least_vector(call.tensor("index")), call.has("value"));
  return reshape(put(whole, selection, values, combine), x.shape());
}

Value write_elements(const Call& call, Value x, Value values, Combine combine) {
  const Value index = at_least_vector(call.tensor("index"));
  const size_t axis = call.axis("dim", x.rank());
  if (element_count(index.shape()) == 0) return x;
  for (size_t other = 0; other < values.rank(); ++other) values = slice(values, other, 0, index.size(other));
  return reshape(put_along(at_least_vector(x), axis, index, cast(values, x.dtype()), combine), x.shape());
}

Value write_reduced(const Call& call, Writer write, Value values, const std::string& fallback = "") {
  static const std::map<std::string, Combine> kByName = {
      {"", Combine::kReplace},     {"sum", Combine::kSum},          {"add", Combine::kSum},  {"mean", Combine::kSum},
      {"prod", Combine::kProduct}, {"multiply", Combine::kProduct}, {"amax", Combine::kMax}, {"amin", Combine::kMin}};
  const std::string name = call.text("reduce", fallback);
  require(kByName.contains(name), "the reduction '{}' is unknown", name);
  const Combine combine = kByName.at(name);
  // Sums of 16-bit floats would otherwise be rounded at each step.
  Value x = combine == Combine::kReplace ? call.self() : to_compute_type(call.self());
  const auto number = [&](Scalar value) { return constant(call.graph(), x.dtype(), {}, value); };
  const bool includes_self = call.flag("include_self", true);
  if (!includes_self) x = write(call, x, number(identity_of(combine, x.dtype())), Combine::kReplace);
  x = write(call, x, values, combine);
  if (name != "mean") return x;
  const Value count = write(call, constant_like(x, includes_self ? 1.0 : 0.0), number(1.0), Combine::kSum);
  return apply(is_float(x.dtype()) ? ScalarOp::div : ScalarOp::floor_divide, {x, clamp_below(count, 1)});
}

Value take_along_dim(const Call& call) {
  Value x = call.has("dim") ? at_least_vector(call.self()) : flattened(call.self());
  Value index = call.has("dim") ? at_least_vector(call.tensor("indices")) : flattened(call.tensor("indices"));
  const size_t axis = call.axis("dim", x.rank(), 0);
  Shape shape = call.has("dim") && call.self().rank() > 0 ? call.result().shape : index.shape();
  index = broadcast_to(index, shape);
  shape[axis] = x.size(axis);
  x = broadcast_to(x, shape);
  return reshape(take(x, select_along(x, axis, index, true)), call.result().shape);
}

}  // namespace

void add_indexing_operators(OperatorTable& table) {
  table.add("index _unsafe_index", [](const Call& c) {
    const auto [x, selection] = selected(c.self(), c.optional_tensors("indices"));
    return take(x, selection);
  });
  table.add("take", [](const Call& c) {
    return take(flattened(c.self()), select_by_tensors(flattened(c.self()), {c.tensor("index")}, true));
  });
  table.add("take_along_dim", take_along_dim);
  table.add("index_select", [](const Call& c) {
    const Value x = at_least_vector(c.self());
    return reshape(take_slices(x, c.axis("dim", x.rank()), at_least_vector(c.tensor("index"))), c.result().shape);
  });
  table.add("gather", [](const Call& c) {
    c.ignore("sparse_grad");
    const size_t axis = c.axis("dim", c.self().rank());
    return element_count(c.tensor("index").shape()) == 0 ? c.tensor("index")
                                                         : take_along(c.self(), axis, c.tensor("index"));
  });
  table.add("index_put _unsafe_index_put _index_put_impl", index_put);
  table.add("put", [](const Call& c) {
    const Value x = flattened(c.self());
    return reshape(put(x, select_by_tensors(x, {flattened(c.tensor("index"))}, true), flattened(c.tensor("source")),
                       c.flag("accumulate") ? Combine::kSum : Combine::kReplace),
                   c.self().shape());
  });
  table.add("masked_scatter", masked_scatter);
  table.add("index_copy index_reduce index_fill",
            [](const Call& c) { return write_reduced(c, write_slices, operand(c, 3)); });
  table.add("index_add", [](const Call& c) {
    return write_reduced(c, write_slices, operand(c, 3) * c.operand("alpha", c.result_dtype(), 1), "sum");
  });
  table.add("scatter scatter_reduce", [](const Call& c) { return write_reduced(c, write_elements, operand(c, 3)); });
  table.add("scatter_add", [](const Call& c) { return write_reduced(c, write_elements, operand(c, 3), "sum"); });
}

}  // namespace ingot
