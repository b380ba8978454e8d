// Operators that copy elements into a new arrangement.
#include "codegen/frontends/pt2/operators/common.h"

namespace ingot {
namespace {

Value cat(const Call& call) {
  const size_t rank = call.result().shape.size();
  Values parts;
  for (const Value& part : call.tensors("tensors")) {
    // PyTorch lets an empty vector join tensors of any rank.
    if (part.rank() == rank) parts.push_back(cast(part, call.result_dtype()));
  }
  const size_t axis = call.axis("dim", std::max<size_t>(rank, element_count(call.result().shape) == 0 ? 64 : 0), 0);
  return axis < rank ? concat(parts, axis) : constant(call.graph(), call.result_dtype(), call.result().shape, 0.0);
}

Value stack(const Call& call) {
  const size_t axis = call.axis("dim", call.result().shape.size(), 0);
  Values parts;
  for (const Value& part : call.tensors("tensors")) parts.push_back(unsqueeze(cast(part, call.result_dtype()), axis));
  return concat(parts, axis);
}

Value repeat(const Call& call) {
  Value x = call.self();
  Shape times = call.sizes(call.has("repeats") ? "repeats" : "dims");
  while (x.rank() < times.size()) x = unsqueeze(x, 0);
  times.insert(times.begin(), x.rank() - times.size(), 1);
  Shape shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) shape.push_back(x.size(axis) * times[axis]);
  Index index = axis_variables(shape);
  for (size_t axis = 0; axis < x.rank(); ++axis) index[axis] = x.size(axis) == 0 ? 0 : mod(index[axis], x.size(axis));
  return view(x, shape, index);
}

Value flip(Value x, const Axes& axes) {
  Index index = axis_variables(x.shape());
  for (const size_t axis : axes) index.at(axis) = x.size(axis) - 1 - index[axis];
  return view(x, x.shape(), index);
}

Value rotate(const Call& call) {
  Value x = call.self();
  const Axes plane = call.has("dims") ? call.axes("dims", x.rank()) : Axes{0, 1};
  for (int64_t turns = call.integer("k", 1) & 3; turns > 0; --turns)
    x = transpose(flip(x, {plane[1]}), plane[0], plane[1]);
  return x;
}

Value roll(const Call& call) {
  const Value x = call.sizes("dims").empty() ? flattened(call.self()) : at_least_vector(call.self());
  const Axes axes = call.axes("dims", x.rank());
  const std::vector<Expr> shifts = call.sizes("shifts");
  if (element_count(x.shape()) == 0) return call.self();
  Index index = axis_variables(x.shape());
  for (size_t i = 0; i < axes.size(); ++i) index[axes[i]] = mod(index[axes[i]] - shifts.at(i), x.size(axes[i]));
  return reshape(view(x, x.shape(), index), call.self().shape());
}

Value repeat_interleave(const Call& call) {
  const Value x = call.has("dim") ? at_least_vector(call.self()) : flattened(call.self());
  const size_t axis = call.axis("dim", x.rank(), 0);
  call.ignore("output_size");
  Shape shape = x.shape();
  if (call.overload == "self_int") {
    const Expr times = call.size("repeats");
    shape[axis] = shape[axis] * times;
    Index index = axis_variables(shape);
    index[axis] = times == 0 ? 0 : floor_div(index[axis], times);
    return view(x, shape, index);
  }
  const Value ends = scan(Combine::kSum, broadcast_to(call.operand("repeats", DType::kI64), {shape[axis]}), 0);
  const Value source = count_below(ends, positions(call.graph(), {call.result().shape.at(axis)}, 0), true);
  return call.has("self") ? take_slices(x, axis, source) : source;
}

// Splits the last three axes into `parts`, and puts those in another order.
Value shuffle(const Call& call, const Shape& parts, const Axes& order) {
  const Shape& given = call.self().shape();
  Shape shape = {element_count(without_last(given, 3))};
  shape.insert(shape.end(), parts.begin(), parts.end());
  return reshape(permute(reshape(call.self(), shape), order), call.result().shape);
}

Value pixel_shuffle(const Call& call) {
  const Expr factor = call.size("upscale_factor");
  const auto size = call.self().shape().end();
  return shuffle(call, {floor_div(size[-3], factor * factor), factor, factor, size[-2], size[-1]}, {0, 1, 4, 2, 5, 3});
}

Value pixel_unshuffle(const Call& call) {
  const Expr factor = call.size("downscale_factor");
  const auto size = call.self().shape().end();
  return shuffle(call, {size[-3], floor_div(size[-2], factor), factor, floor_div(size[-1], factor), factor},
                 {0, 1, 3, 5, 2, 4});
}

Value channel_shuffle(const Call& call) {
  const Value x = call.self();
  const Expr groups = call.size("groups");
  Index index = axis_variables(x.shape());
  index.at(1) = mod(index[1], groups) * floor_div(x.size(1), groups) + floor_div(index[1], groups);
  return view(x, x.shape(), index);
}

// Joins the tensors after giving each at least `rank` axes. The first `leading` new axes go in front.
Value stack_at_rank(const Call& call, size_t rank, size_t leading, size_t axis) {
  Values parts;
  for (Value part : call.tensors("tensors")) {
    while (part.rank() < rank) part = unsqueeze(part, part.rank() < leading ? 0 : part.rank());
    parts.push_back(cast(part, call.result_dtype()));
  }
  return concat(parts, std::min(axis, parts[0].rank() - 1));
}

Value block_diagonal(const Call& call) {
  const Expr width = call.result().shape.at(1);
  Values bands;
  Expr start = 0;
  for (Value block : call.tensors("tensors")) {
    while (block.rank() < 2) block = unsqueeze(block, 0);
    const Index at = axis_variables({block.size(0), width});
    const Expr inside = both(at_least(at[1], start), less(at[1], start + block.size(1)));
    bands.push_back(view(cast(block, call.result_dtype()), {block.size(0), width}, {at[0], at[1] - start}, inside));
    start = start + block.size(1);
  }
  return concat(bands, 0);
}

Values mesh_grid(const Call& call) {
  Values axes = call.tensors("tensors");
  const bool swapped = call.text("indexing", "ij") == "xy" && axes.size() > 1;
  for (size_t i = 0; i < axes.size(); ++i) axes[i] = along_axis(axes[i], swapped && i < 2 ? 1 - i : i, axes.size());
  return broadcast_all(axes);
}

Value cartesian_product(const Call& call) {
  Values columns = mesh_grid(call);
  for (Value& column : columns) column = unsqueeze(flattened(column), 1);
  return columns.size() == 1 ? flattened(columns[0]) : concat(columns, 1);
}

Value pad(const Call& call, const std::string& mode) {
  const Value x = call.self();
  const std::vector<Expr> amounts = call.sizes(call.has("pad") ? "pad" : "padding");
  require(amounts.size() % 2 == 0 && amounts.size() / 2 <= x.rank(), "its padding does not fit the tensor's rank");
  Shape shape = x.shape();
  for (size_t i = 0; i < amounts.size(); ++i) shape[x.rank() - 1 - i / 2] = shape[x.rank() - 1 - i / 2] + amounts[i];
  Index index = axis_variables(shape);
  Expr valid = 1;
  for (size_t i = 0; i < amounts.size(); i += 2) {
    const size_t axis = x.rank() - 1 - i / 2;
    const Expr size = x.size(axis);
    const Expr at = index[axis] - amounts[i];
    if (mode == "constant") {
      index[axis] = at;
      valid = both(valid, both(at_least(at, 0), less(at, size)));
    } else if (mode == "replicate") {
      call.graph().require_at_run_time(at_least(size, 1), "an empty axis cannot be padded with its edge");
      index[axis] = min(max(at, 0), size - 1);
    } else if (mode == "reflect") {
      call.graph().require_at_run_time(less(max(amounts[i], amounts[i + 1]), size),
                                       "reflected padding must be smaller than its axis");
      index[axis] = min(max(at, -at), 2 * (size - 1) - at);
    } else {
      require(mode == "circular", "the padding mode '{}' is unknown", mode);
      const Expr cut = max(-amounts[i], 0);
      index[axis] = cut + mod(at - cut, size - cut - max(-amounts[i + 1], 0));
    }
  }
  const Value inside = view(x, shape, index, valid);
  const Value fill = call.operand("value", x.dtype(), 0);
  return is_constant(fill, 0) ? inside : where(formula(call.graph(), DType::kBool, shape, valid), inside, fill);
}

Value triangle(const Call& call, bool upper) {
  const Value x = call.self();
  require(x.rank() >= 2, "it needs a matrix");
  const Index at = axis_variables(x.shape());
  const Expr above = at[x.rank() - 1] - at[x.rank() - 2] - call.size("diagonal", 0);
  return where(formula(call.graph(), DType::kBool, x.shape(), at_least(upper ? above : -above, 0)), x,
               constant_like(x, 0.0));
}

Value diff(const Call& call) {
  const size_t axis = call.axis("dim", call.self().rank(), -1);
  Values parts;
  for (const char* name : {"prepend", "self", "append"}) {
    if (call.has(name)) parts.push_back(call.operand(name, call.result_dtype()));
  }
  if (call.integer("n", 1) == 0) return call.self();
  Value x = concat(parts, axis);
  for (int64_t round = call.integer("n", 1); round > 0 && x.size(axis) != 0; --round) {
    const Expr length = max(x.size(axis) - 1, 0);
    x = apply(x.dtype() == DType::kBool ? ScalarOp::bit_xor : ScalarOp::sub,
              {slice(x, axis, 1, length), slice(x, axis, 0, length)});
  }
  return x;
}

}  // namespace

void add_assembly_operators(OperatorTable& table) {
  table.add("cat concat concatenate", cat);
  table.add("stack", stack);
  table.add("repeat tile", repeat);
  table.add("hstack", [](const Call& c) { return stack_at_rank(c, 1, 1, 1); });
  table.add("vstack row_stack", [](const Call& c) { return stack_at_rank(c, 2, 2, 0); });
  table.add("dstack", [](const Call& c) { return stack_at_rank(c, 3, 2, 2); });
  table.add("column_stack", [](const Call& c) { return stack_at_rank(c, 2, 1, 1); });
  table.add("block_diag", block_diagonal);
  table.add("cartesian_prod", cartesian_product);
  table.add_multiple("meshgrid", mesh_grid);
  table.add_multiple("broadcast_tensors", [](const Call& c) { return broadcast_all(c.tensors("tensors")); });
  table.add("repeat_interleave", repeat_interleave);
  table.add("flip", [](const Call& c) {
    return c.sizes("dims").empty() ? c.self() : flip(c.self(), c.axes("dims", c.self().rank()));
  });
  table.add("flipud", [](const Call& c) { return flip(c.self(), {0}); });
  table.add("fliplr", [](const Call& c) { return flip(c.self(), {1}); });
  table.add("rot90", rotate);
  table.add("roll", roll);
  table.add("pixel_shuffle", pixel_shuffle);
  table.add("pixel_unshuffle", pixel_unshuffle);
  table.add("channel_shuffle native_channel_shuffle", channel_shuffle);
  table.add("_pad_circular", [](const Call& c) { return pad(c, "circular"); });
  table.add("pad", [](const Call& c) { return pad(c, c.text("mode", "constant")); });
  table.add("constant_pad_nd", [](const Call& c) { return pad(c, "constant"); });
  table.add("reflection_pad1d reflection_pad2d reflection_pad3d", [](const Call& c) { return pad(c, "reflect"); });
  table.add("replication_pad1d replication_pad2d replication_pad3d", [](const Call& c) { return pad(c, "replicate"); });
  table.add("triu", [](const Call& c) { return triangle(c, true); });
  table.add("tril", [](const Call& c) { return triangle(c, false); });
  table.add("diff", diff);
}

}  // namespace ingot
