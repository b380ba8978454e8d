// Operators whose result may share its argument's storage.
#include <algorithm>

#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/counts.h"
#include "codegen/graph/math/arrange.h"

namespace ingot {
namespace {

Value reshape_to(Value x, Shape shape, const Shape& recorded) {
  const auto inferred = std::ranges::find(shape, Expr(-1));
  if (inferred != shape.end()) {
    const Expr known = -element_count(shape);
    const bool exact = provably_divisible(element_count(x.shape()), known);
    *inferred = exact ? floor_div(element_count(x.shape()), known) : recorded.at(inferred - shape.begin());
  }
  return reshape(x, shape);
}

Value reshape_call(const Call& call) {
  if (call.overload == "dtype") {
    const DType dtype = std::get<DType>(call.at("dtype"));
    if (dtype == call.first_argument_type.value().dtype) return call.self();
    require(call.self().dtype() == call.first_argument_type.value().dtype,
            "it writes through a view of another type; write to a clone of the view");
    return reinterpreted(call.self(), dtype);
  }
  const Shape shape =
      call.has("other") ? call.tensor("other").shape() : call.sizes(call.has("size") ? "size" : "shape");
  return reshape_to(call.self(), shape, call.result().shape);
}

// Replaces `count` axes from `first` on with the given sizes.
Value reshape_axes(const Call& call, size_t first, size_t count, const Shape& sizes) {
  Shape shape = call.self().shape();
  require_axes(shape, first + count);
  const auto at = shape.begin() + static_cast<int>(first);
  shape.insert(shape.erase(at, at + static_cast<int>(count)), sizes.begin(), sizes.end());
  return reshape_to(call.self(), shape, call.result().shape);
}

Value flatten_call(const Call& call) {
  const Value x = call.self();
  const size_t first = call.axis("start_dim", x.rank(), 0);
  const size_t last = call.axis("end_dim", x.rank(), -1);
  if (x.rank() == 0) return reshape(x, {1});
  Expr size = 1;
  for (size_t axis = first; axis <= last; ++axis) size = size * x.size(axis);
  return reshape_axes(call, first, last - first + 1, {size});
}

Value squeeze(const Call& call) {
  const Value x = call.self();
  const Axes axes = call.has("dim") && call.sizes("dim").empty() ? Axes{} : call.axes("dim", x.rank());
  Shape shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const bool may_go = std::ranges::count(axes, axis) > 0;
    if (may_go && x.size(axis) == 1) continue;
    shape.push_back(x.size(axis));
    if (may_go) {
      call.graph().require_at_run_time(
          negation(equal(x.size(axis), 1)),
          fmt::format(
              "squeeze in {} would drop a dynamic axis of size 1, and the export has it kept; give squeeze the axes to "
              "drop",
              call.graph().current_origin.layer.empty() ? "the top module" : call.graph().current_origin.layer));
    }
  }
  return reshape(x, shape);
}

Value expand(const Call& call) {
  call.ignore("implicit");
  const Value x = call.self();
  Shape shape = call.has("other") ? call.tensor("other").shape() : call.sizes("size");
  require(shape.size() >= x.rank(), "it has fewer sizes than its argument has axes");
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    Expr& size = shape[shape.size() - x.rank() + axis];
    if (size == -1) size = x.size(axis);
  }
  return broadcast_to(x, shape);
}

Value permute_call(const Call& call) { return permute(call.self(), call.axes("dims", call.self().rank())); }

Value reverse_axes(const Call& call) {
  Axes order;
  for (size_t axis = call.self().rank(); axis-- > 0;) order.push_back(axis);
  return permute(call.self(), order);
}

Value move_axes(const Call& call) {
  const size_t rank = call.self().rank();
  const Axes from = call.axes("source", rank);
  const Axes to = call.axes("destination", rank);
  Axes order(rank, rank);
  for (size_t i = 0; i < from.size(); ++i) order.at(to.at(i)) = from[i];
  for (size_t axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(from, axis) == 0) *std::ranges::find(order, rank) = axis;
  }
  return permute(call.self(), order);
}

// Consecutive pieces, with the sizes that the export recorded. The pieces must still cover the axis at run time.
Values pieces(const Call& call) {
  for (const char* name : {"split_size", "split_sizes", "chunks", "sections"}) call.ignore(name);
  const Value x = call.self();
  const size_t axis = call.axis("dim", x.rank(), 0);
  Values parts;
  Expr start = 0;
  for (size_t i = 0; i < call.results.size(); ++i) {
    const Expr length = call.result(i).shape.at(axis);
    bound_count(call.graph(), length, x.size(axis));
    call.graph().require_at_run_time(at_least(length, 0), "a split must give as many pieces as it did at export");
    parts.push_back(slice(x, axis, start, length));
    start = start + length;
  }
  call.graph().require_at_run_time(equal(start, x.size(axis)), "a split must give as many pieces as it did at export");
  return parts;
}

// Cuts at the given positions, or into nearly equal sections.
Values tensor_split(const Call& call, size_t axis) {
  const Value x = call.self();
  const Expr size = x.size(axis);
  std::vector<Expr> cuts = call.sizes("indices");
  if (const std::optional<Value> places = call.optional_tensor("tensor_indices_or_sections")) {
    require(places->rank() == 1, "the number of pieces must not depend on data");
    for (int64_t i = 1; i < std::ssize(call.results); ++i) cuts.push_back(add_count(pick(*places, 0, i - 1), {}, {}));
  }
  for (int64_t sections = call.integer("sections", 1), i = 1; i < sections; ++i) {
    cuts.push_back(floor_div(size, sections) * i + min(mod(size, sections), i));
  }
  cuts.push_back(size);
  Values parts;
  for (size_t i = 0; i < cuts.size(); ++i) parts.push_back(slice_by_bounds(x, axis, i == 0 ? 0 : cuts[i - 1], cuts[i]));
  return parts;
}

Value broadcast_in_dim(const Call& call) {
  const Shape shape = call.sizes("shape");
  Shape sparse(shape.size(), 1);
  size_t axis = 0;
  for (const int64_t place : call.integers("broadcast_dimensions")) sparse.at(place) = call.self().size(axis++);
  return broadcast_to(reshape(call.self(), sparse), shape);
}

Values unbind(const Call& call) {
  const size_t axis = call.axis("dim", call.self().rank(), 0);
  Values parts;
  call.graph().require_at_run_time(equal(call.self().size(axis), std::ssize(call.results)),
                                   "unbind must give as many pieces as it did at export");
  for (int64_t i = 0; i < std::ssize(call.results); ++i) parts.push_back(pick(call.self(), axis, i));
  return parts;
}

Value unfold(const Call& call) {
  const Value x = call.self();
  const size_t axis = call.axis("dimension", x.rank());
  const Expr size = call.size("size");
  const int64_t step = call.integer("step");
  if (x.rank() == 0) return broadcast_to(x, {size});
  call.graph().require_at_run_time(at_least(x.size(axis), size), "a window must fit in its axis");
  return windows(x, axis, {{size, floor_div(x.size(axis) - size, step) + 1, step}});
}

}  // namespace

void add_view_operators(OperatorTable& table) {
  const auto add_view = [&](const char* names, Value (*lower)(const Call&)) {
    table.add(names, lower, Aliasing::kAlways);
  };
  add_view("view _unsafe_view view_as", reshape_call);
  table.add("reshape reshape_as", reshape_call, Aliasing::kIfViewable);
  table.add("flatten ravel", flatten_call, Aliasing::kIfViewable);
  add_view("unflatten",
           [](const Call& c) { return reshape_axes(c, c.axis("dim", c.self().rank()), 1, c.sizes("sizes")); });
  add_view("squeeze", squeeze);
  add_view("unsqueeze", [](const Call& c) { return unsqueeze(c.self(), c.axis("dim", c.self().rank() + 1)); });
  add_view("expand expand_as broadcast_to", expand);
  add_view("permute", permute_call);
  add_view("t numpy_T matrix_H", reverse_axes);
  add_view("mT mH adjoint", [](const Call& c) {
    return transpose(c.self(), normalize_axis(-2, c.self().rank()), normalize_axis(-1, c.self().rank()));
  });
  add_view("transpose swapdims", [](const Call& c) {
    return transpose(c.self(), c.axis("dim0", c.self().rank()), c.axis("dim1", c.self().rank()));
  });
  add_view("swapaxes", [](const Call& c) {
    return transpose(c.self(), c.axis("axis0", c.self().rank()), c.axis("axis1", c.self().rank()));
  });
  add_view("prims.broadcast_in_dim", broadcast_in_dim);
  add_view("_reshape_alias", [](const Call& c) {
    c.ignore("stride");
    return reshape_call(c);
  });
  add_view("movedim moveaxis", move_axes);
  add_view("slice", [](const Call& c) {
    return slice_by_bounds(c.self(), c.axis("dim", c.self().rank(), 0), c.size("start", 0),
                           c.size("end", Range::kUnbounded), c.size("step", 1));
  });
  add_view("narrow", [](const Call& c) {
    const size_t axis = c.axis("dim", c.self().rank());
    const Expr start = from_end(c.size("start"), c.self().size(axis));
    if (c.graph().is_counted(start)) return slice(c.self(), axis, start, c.size("length"));
    return slice_by_bounds(c.self(), axis, start, start + c.size("length"));
  });
  add_view("select", [](const Call& c) {
    const size_t axis = c.axis("dim", c.self().rank());
    return pick(c.self(), axis, from_end(c.size("index"), c.self().size(axis)));
  });
  add_view("unfold", unfold);
  table.add_multiple("split split_with_sizes unsafe_split unsafe_split_with_sizes chunk unsafe_chunk", pieces,
                     Aliasing::kAlways);
  const auto add_split = [&](const char* name, size_t (*axis)(const Call&)) {
    table.add_multiple(name, [axis](const Call& c) { return tensor_split(c, axis(c)); }, Aliasing::kAlways);
  };
  add_split("tensor_split", [](const Call& c) { return c.axis("dim", c.self().rank(), 0); });
  add_split("vsplit", [](const Call&) -> size_t { return 0; });
  add_split("hsplit", [](const Call& c) -> size_t { return c.self().rank() > 1 ? 1 : 0; });
  add_split("dsplit", [](const Call&) -> size_t { return 2; });
  table.add_multiple(
      "atleast_1d atleast_2d atleast_3d",
      [](const Call& c) {
        Values parts = c.has("tensors") ? c.tensors("tensors") : Values{c.self()};
        for (size_t i = 0; i < parts.size(); ++i) parts[i] = reshape(parts[i], c.result(i).shape);
        return parts;
      },
      Aliasing::kEachTensor);
  table.add_multiple("unbind", unbind, Aliasing::kAlways);
}

}  // namespace ingot
