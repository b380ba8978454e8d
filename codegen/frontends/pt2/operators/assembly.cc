// Operators that copy elements into a new arrangement.
#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/counts.h"
#include "codegen/graph/math/arrange.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/ordering.h"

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

Value rotate(const Call& call) {
  Value x = call.self();
  const Axes plane = call.has("dims") ? call.axes("dims", x.rank()) : Axes{0, 1};
  for (int64_t turns = call.integer("k", 1) & 3; turns > 0; --turns)
    x = transpose(flip(x, {plane[1]}), plane[0], plane[1]);
  return x;
}

Value roll_call(const Call& call) {
  const Value x = call.sizes("dims").empty() ? flattened(call.self()) : at_least_vector(call.self());
  return reshape(roll(x, call.axes("dims", x.rank()), call.sizes("shifts")), call.self().shape());
}

Value repeat_interleave(const Call& call) {
  const Value x = call.has("dim") ? at_least_vector(call.self()) : flattened(call.self());
  const size_t axis = call.axis("dim", x.rank(), 0);
  call.ignore("output_size");
  if (call.overload == "self_int") return repeat_each(x, axis, call.size("repeats"));
  Value repeats = broadcast_to(call.operand("repeats", DType::kI64), {x.size(axis)});
  repeats = repeats + checked_zero(is_less(-1, repeats), "repeat_interleave is given a negative count");
  const Value ends = scan(Combine::kSum, repeats, 0);
  const Expr total =
      call.has("output_size") ? call.size("output_size") : add_count(reduce_last(Combine::kSum, repeats), {});
  const Value source = count_below(ends, positions(call.graph(), {total}, 0), true);
  return call.has("self") ? take_slices(x, axis, source) : source;
}

Value pad_sequence(const Call& call) {
  Values parts = call.tensors("sequences");
  Expr longest = 0;
  for (const Value& part : parts) longest = max(longest, part.size(0));
  const Value fill = call.operand("padding_value", call.result_dtype(), 0);
  const size_t axis = call.flag("batch_first") ? 0 : 1;
  for (Value& part : parts) {
    const Expr missing = longest - part.size(0);
    const Expr before = call.text("padding_side", "right") == "left" ? missing : 0;
    part = unsqueeze(pad(cast(part, fill.dtype()), {{0, before, missing - before}}, PadMode::kConstant, fill), axis);
  }
  return concat(parts, axis);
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

Value pad_call(const Call& call, const std::string& mode) {
  static const std::map<std::string, PadMode> kModes = {{"constant", PadMode::kConstant},
                                                        {"replicate", PadMode::kEdge},
                                                        {"reflect", PadMode::kReflect},
                                                        {"circular", PadMode::kWrap}};
  require(kModes.contains(mode), "the padding mode '{}' is unknown", mode);
  const Value x = call.self();
  const std::vector<Expr> given = call.sizes(call.has("pad") ? "pad" : "padding");
  require(given.size() % 2 == 0 && given.size() / 2 <= x.rank(), "its padding does not fit the tensor's rank");
  std::vector<Padding> amounts;
  for (size_t i = 0; i < given.size(); i += 2) amounts.push_back({x.rank() - 1 - i / 2, given[i], given[i + 1]});
  return pad(x, amounts, kModes.at(mode), call.operand("value", x.dtype(), 0));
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
  table.add("pad_sequence", pad_sequence);
  table.add("cat concat concatenate", cat);
  table.add("stack", stack);
  table.add("repeat tile",
            [](const Call& c) { return tile(c.self(), c.sizes(c.has("repeats") ? "repeats" : "dims")); });
  table.add("hstack", [](const Call& c) { return stack_at_rank(c, 1, 1, 1); });
  table.add("vstack row_stack", [](const Call& c) { return stack_at_rank(c, 2, 2, 0); });
  table.add("dstack", [](const Call& c) { return stack_at_rank(c, 3, 2, 2); });
  table.add("column_stack", [](const Call& c) { return stack_at_rank(c, 2, 1, 1); });
  table.add("block_diag", block_diagonal);
  table.add("cartesian_prod", cartesian_product, Aliasing::kIfOnlyTensor);
  table.add_multiple("meshgrid", mesh_grid, Aliasing::kEachTensor);
  table.add_multiple(
      "broadcast_tensors", [](const Call& c) { return broadcast_all(c.tensors("tensors")); }, Aliasing::kEachTensor);
  table.add("repeat_interleave", repeat_interleave);
  table.add("flip", [](const Call& c) {
    return c.sizes("dims").empty() ? c.self() : flip(c.self(), c.axes("dims", c.self().rank()));
  });
  table.add("flipud", [](const Call& c) { return flip(c.self(), {0}); });
  table.add("fliplr", [](const Call& c) { return flip(c.self(), {1}); });
  table.add("rot90", rotate);
  table.add("roll", roll_call);
  table.add("pixel_shuffle", [](const Call& c) { return depth_to_space(c.self(), c.size("upscale_factor")); });
  table.add("pixel_unshuffle", [](const Call& c) { return space_to_depth(c.self(), c.size("downscale_factor")); });
  table.add("channel_shuffle native_channel_shuffle", channel_shuffle);
  table.add("_pad_circular", [](const Call& c) { return pad_call(c, "circular"); });
  table.add("pad", [](const Call& c) { return pad_call(c, c.text("mode", "constant")); });
  table.add("constant_pad_nd", [](const Call& c) { return pad_call(c, "constant"); });
  table.add("reflection_pad1d reflection_pad2d reflection_pad3d", [](const Call& c) { return pad_call(c, "reflect"); });
  table.add("replication_pad1d replication_pad2d replication_pad3d",
            [](const Call& c) { return pad_call(c, "replicate"); });
  table.add("triu", [](const Call& c) { return triangle(c.self(), c.size("diagonal", 0), true); });
  table.add("tril", [](const Call& c) { return triangle(c.self(), c.size("diagonal", 0), false); });
  table.add("diff", diff);
}

}  // namespace ingot
