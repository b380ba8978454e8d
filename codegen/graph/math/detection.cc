#include "codegen/graph/math/detection.h"

#include "codegen/graph/counts.h"
#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/compaction.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/sampling.h"

namespace ingot {

namespace {

constexpr int64_t kWordBits = 64;

// [boxes, words], with a bit for each later box that a box overlaps.
Value overlap_bits(Value boxes, double threshold) {
  Graph& graph = *boxes.graph;
  const Expr count = boxes.size(0);
  const Shape shape = {count, ceil_div(count, kWordBits), kWordBits};
  const Index at = axis_variables(shape);
  const Expr other = at[1] * kWordBits + at[2];
  Value shared = constant(graph, boxes.dtype(), {}, 1.0);
  Values areas(2, shared);
  for (const int axis : {0, 1}) {
    const auto edges = [&](int corner) -> Values {
      return {view(boxes, shape, {at[0], corner}), view(boxes, shape, {min(other, count - 1), corner})};
    };
    const Values low = edges(axis);
    const Values high = edges(axis + 2);
    const Value end = smaller(high[0], high[1]);
    shared = shared * clamp_below(end - larger(low[0], low[1]), 0);
    for (const int box : {0, 1}) areas[box] = areas[box] * (high[box] - low[box]);
  }
  const Value overlaps = is_less(threshold, shared / (areas[0] + areas[1] - shared));
  const Value is_later = formula(graph, DType::kBool, shape, both(less(at[0], other), less(other, count)));
  const Value bit = cast(both(overlaps, is_later), DType::kI64);
  return reduce_last(Combine::kSum, apply(ScalarOp::shift_left, {bit, positions(graph, shape, 2)}));
}

}  // namespace

Value suppress_overlaps(Value boxes, Value scores, double threshold) {
  Graph& graph = *boxes.graph;
  graph.current_origin.precision = Origin::kFloat;
  const Value order = argsort(scores, 0, true);
  if (order.size(0) == 0) return order;
  const Value overlaps = overlap_bits(take_slices(to_compute_type(boxes), 0, order), threshold);
  const Value dropped =
      add_node(graph, op::Routine{op::Routine::kSuppress}, {overlaps}, DType::kI64, {overlaps.size(1)});
  const Expr box = axis_variables(order.shape())[0];
  const Value shifted = apply(ScalarOp::shift_right, {view(dropped, order.shape(), {floor_div(box, kWordBits)}),
                                                      formula(graph, DType::kI64, order.shape(), mod(box, kWordBits))});
  return take_slices(order, 0,
                     true_places(is_equal(apply(ScalarOp::bit_and, {shifted, constant_like(shifted, 1.0)}), 0)));
}

Value align_regions(Value images, Value regions, const RegionPooling& options) {
  const op::Routine routine{op::Routine::kAlignRegions,
                            {options.scale, static_cast<double>(options.samples), options.half_pixel ? 1.0 : 0.0}};
  return channels_last(images, 2, [&](Value x) {
    return add_node(*x.graph, routine, {x, to_compute_type(regions)}, x.dtype(),
                    {regions.size(0), options.rows, options.columns, x.size(3)});
  });
}

Value deformable_conv(Value x, Value weight, Value offsets, std::optional<Value> mask, const op::Conv& options) {
  const Expr taps = weight.size(2) * weight.size(3);
  const Expr sets = floor_div(offsets.size(1), 2 * taps);
  const Expr pixels = offsets.size(2) * offsets.size(3);
  const Shape places = {x.size(0) * sets, pixels, taps, 1};
  const Index at = axis_variables(places);
  const Index pixel = unflatten(at[1], {offsets.size(2), offsets.size(3)});
  const Index tap = unflatten(at[2], {weight.size(2), weight.size(3)});
  const Value moves = to_compute_type(reshape(offsets, {places[0], taps, 2, pixels}));
  Values coordinates;
  for (const int axis : {1, 0}) {
    const Expr usual = pixel[axis] * options.stride[axis] - options.padding[axis] + tap[axis] * options.dilation[axis];
    const Value move = view(moves, places, {at[0], at[2], axis, at[1]});
    coordinates.push_back(move + formula(*x.graph, moves.dtype(), places, usual));
  }
  const Value images = reshape(x, {places[0], floor_div(x.size(1), sets), x.size(2), x.size(3)});
  Value samples = grid_sample(images, concat(coordinates, 3), {Sampling::kLinear, Sampling::kZeros, false, true});
  if (mask) samples = samples * transpose(reshape(*mask, {places[0], 1, taps, pixels}), 2, 3);
  samples = reshape(cast(samples, x.dtype()), {x.size(0), options.groups, weight.size(1), pixels, taps});
  const Expr depth = taps * weight.size(1);
  const Value rows = reshape(permute(samples, {1, 0, 3, 4, 2}), {options.groups, x.size(0) * pixels, depth});
  const Expr filters = floor_div(weight.size(0), options.groups);
  const Value product = matmul(rows, reshape(move_axis(weight, 1, 3), {options.groups, filters, depth}));
  return move_axis(reshape(transpose(product, 0, 1), {x.size(0), offsets.size(2), offsets.size(3), weight.size(0)}), 3,
                   1);
}

}  // namespace ingot
