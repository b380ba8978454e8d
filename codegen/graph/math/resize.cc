#include "codegen/graph/math/resize.h"

#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/reductions.h"
#include "codegen/graph/math/taps.h"

namespace ingot {
namespace {

// Input elements for each output element.
Expr step_of(const Resize& resize) {
  if (resize.align_corners) return call("divide", {at_least(resize.out, 2) * (resize.in - 1), max(resize.out - 1, 1)});
  return resize.factor > 0 ? Expr::real(1 / resize.factor) : call("divide", {resize.in, resize.out});
}

// Coordinates are worked out in the precision and the order that PyTorch uses, since rounding decides what is read.
Value step_like(Value x, const Resize& resize) {
  return formula(*x.graph, x.dtype() == DType::kF64 ? DType::kF64 : DType::kF32, {}, step_of(resize));
}

Value outputs_like(Value x, const Resize& resize) {
  const DType type = step_like(x, resize).dtype();
  return cast(positions(*x.graph, {resize.out}, 0), type);
}

// A triangle, a cubic or a Lanczos window, by its radius.
Value filter(Value distance, int radius) {
  constexpr double kSharpness = -0.5;
  if (radius == 1) return 1 - distance;
  if (radius == 3) return sinc(distance) * sinc(distance / 3);
  return where(is_less(distance, 1), cubic_near(distance, kSharpness), cubic_far(distance, kSharpness));
}

}  // namespace

Value resize_nearest(Value x, const Resize& resize, double offset) {
  // A small whole factor only repeats elements, and a view of that fuses into whatever reads it.
  for (const int times : {1, 2, 3, 4, 8, 16}) {
    if (resize.out != resize.in * times || (resize.factor > 0 && resize.factor != times)) continue;
    Shape shape = x.shape();
    shape[resize.axis] = resize.out;
    Index index = axis_variables(shape);
    index[resize.axis] = floor_div(index[resize.axis], times);
    return view(x, shape, index);
  }
  const Value source = cast((outputs_like(x, resize) + offset) * step_like(x, resize), DType::kF32);
  return take_slices(x, resize.axis, clamped_index(source, resize.in));
}

Value resize_blended(Value x, const Resize& resize, bool cubic) {
  Value source = resize.align_corners ? outputs_like(x, resize) * step_like(x, resize)
                                      : (outputs_like(x, resize) + 0.5) * step_like(x, resize) - 0.5;
  if (!cubic) {
    if (resize.in == resize.out) return x;
    const Value unchanged = formula(*x.graph, DType::kBool, {}, equal(resize.in, resize.out));
    source = where(unchanged, outputs_like(x, resize), clamp_below(source, 0));
  }
  const Value whole = smaller(floor_of(source), number_like(source, resize.in - 1));
  Value total = number_like(source, 0);
  for (const Tap& tap : (cubic ? cubic_taps : linear_taps)(whole, clamp_above(source - whole, 1))) {
    const Value elements = take_slices(x, resize.axis, clamped_index(tap.position, resize.in));
    total = total + cast(elements, total.dtype()) * along_axis(tap.weight, resize.axis, x.rank());
  }
  return total;
}

Value resize_antialiased(Value x, const Resize& resize, int radius) {
  if (resize.in == resize.out) return x;
  const Value stretch = clamp_below(step_like(x, resize), 1);
  const Value centre = unsqueeze((outputs_like(x, resize) + 0.5) * step_like(x, resize), 1);
  const Expr taps = 2 * max(call("ceil", {step_of(resize) * radius}), radius) + 1;
  const Value position =
      clamp_below(floor_of(centre - stretch * radius + 0.5), 0) + cast(positions(*x.graph, {taps}, 0), centre.dtype());
  const Value distance = abs_of((position - centre + 0.5) / stretch);
  const Value used = both(is_less(distance, radius), is_less(position, number_like(position, resize.in)));
  const Value weights = where(used, filter(distance, radius), 0);
  const Value total = sum(weights, {1}, true);
  const Value rows = move_axis(x, resize.axis, x.rank() - 1);
  const Value elements = cast(take_slices(rows, x.rank() - 1, clamped_index(position, resize.in)), weights.dtype());
  const Value shares = where(is_equal(total, 0), 0, weights / total);
  return move_axis(sum(where(used, elements * shares, 0), {x.rank()}), x.rank() - 1, resize.axis);
}

}  // namespace ingot
