// Diagonals, as_strided, and the operators that write through a view of a copy.
#include <algorithm>

#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/math/arrange.h"

namespace ingot {
namespace {

// The axes of a dense tensor from the outermost in memory to the innermost.
Axes memory_order(const TensorType& type, const Graph& graph) {
  Axes order = trailing_axes(type.shape.size(), type.shape.size());
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t axis) { return example_value(type.strides[axis], graph.sizes); });
  TensorType sorted{type.dtype};
  for (const size_t axis : order) {
    sorted.shape.push_back(type.shape[axis]);
    sorted.strides.push_back(type.strides[axis]);
  }
  require(sorted.is_contiguous(), "its argument has gaps or overlaps in memory; call contiguous() on it first");
  return order;
}

// Strides count in the layout that the export recorded, whatever the layout is here.
Value strided_view(const Call& call, Value x) {
  const TensorType& type = call.first_argument_type.value();
  const Shape shape = call.sizes("size");
  const std::vector<Expr> strides = call.sizes("stride");
  const Expr start = call.size("storage_offset", type.offset) - type.offset;
  if (element_count(shape) == 0) return constant(call.graph(), x.dtype(), shape, 0.0);
  const Value memory = flattened(permute(x, memory_order(type, call.graph())));
  const Index at = axis_variables(shape);
  Expr offset = start;
  Expr last = start;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    offset = offset + at[axis] * strides.at(axis);
    last = last + (shape[axis] - 1) * strides[axis];
  }
  call.graph().require_at_run_time(
      either(equal(element_count(shape), 0), both(at_least(start, 0), less(last, memory.size(0)))),
      "as_strided must stay within its argument");
  return view(memory, shape, {offset});
}

Value diagonal_call(const Call& call, Value x, int64_t first, int64_t second) {
  return diagonal(x, call.size("offset", 0), call.axis("dim1", x.rank(), first), call.axis("dim2", x.rank(), second));
}

}  // namespace

void add_strided_operators(OperatorTable& table) {
  table.add("as_strided", [](const Call& c) { return strided_view(c, c.self()); }, Aliasing::kAlways);
  table.add("diagonal", [](const Call& c) { return diagonal_call(c, c.self(), 0, 1); }, Aliasing::kAlways);
  table.add("linalg_diagonal", [](const Call& c) { return diagonal_call(c, c.self(), -2, -1); }, Aliasing::kAlways);
  table.add("diag_embed", [](const Call& c) {
    const size_t rank = c.self().rank() + 1;
    return embed_diagonal(c.self(), c.size("offset", 0), c.axis("dim1", rank, -2), c.axis("dim2", rank, -1));
  });
  table.add("diagflat", [](const Call& c) { return embed_diagonal(flattened(c.self()), c.size("offset", 0), 0, 1); });
  table.add("diag", [](const Call& c) {
    return (c.self().rank() == 1 ? embed_diagonal : diagonal)(c.self(), c.size("diagonal", 0), 0, 1);
  });
  table.add("fill_diagonal", [](const Call& c) {
    const Value x = c.self();
    const Index at = axis_variables(x.shape());
    const bool wraps = c.flag("wrap") && x.rank() == 2;
    Expr chosen = 1;
    for (size_t axis = 1; axis < x.rank(); ++axis)
      chosen = both(chosen, equal(wraps ? mod(at[0], x.size(1) + 1) : at[0], at[axis]));
    return where(formula(c.graph(), DType::kBool, x.shape(), chosen), operand(c, 1), x);
  });

  const auto add_scatter = [&](const char* names, Value (*part)(const Call&, Value)) {
    table.add(names, [part](const Call& c) {
      return with_part_replaced(c.self(), [&](Value x) { return part(c, x); }, c.tensor("src"));
    });
  };
  add_scatter("as_strided_scatter prims.as_strided_scatter", strided_view);
  add_scatter("diagonal_scatter", [](const Call& c, Value x) { return diagonal_call(c, x, 0, 1); });
  add_scatter("select_scatter", [](const Call& c, Value x) {
    const size_t axis = c.axis("dim", x.rank());
    return pick(x, axis, from_end(c.size("index"), x.size(axis)));
  });
  add_scatter("slice_scatter", [](const Call& c, Value x) {
    return slice_by_bounds(x, c.axis("dim", x.rank(), 0), c.size("start", 0), c.size("end", Range::kUnbounded),
                           c.size("step", 1));
  });
}

}  // namespace ingot
