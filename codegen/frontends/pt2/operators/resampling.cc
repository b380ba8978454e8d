// Interpolation and grid sampling. Coordinates are worked out in the precision and the order that PyTorch uses, since
// rounding decides which element is read.
#include <array>
#include <cmath>

#include "codegen/frontends/pt2/operators/common.h"

namespace ingot {
namespace {

// An element to read, as a whole number in a float, and its weight.
struct Tap {
  Value position;
  Value weight;
};
using Taps = std::vector<Tap>;

Value cubic_near(Value x, double a) { return (x * (a + 2) - (a + 3)) * x * x + 1; }
Value cubic_far(Value x, double a) { return ((x * a - 5 * a) * x + 8 * a) * x - 4 * a; }

Taps linear_taps(Value whole, Value fraction) { return {{whole, 1 - fraction}, {whole + 1, fraction}}; }

Taps cubic_taps(Value whole, Value fraction) {
  constexpr double kSharpness = -0.75;
  return {{whole - 1, cubic_far(fraction + 1, kSharpness)},
          {whole, cubic_near(fraction, kSharpness)},
          {whole + 1, cubic_near(1 - fraction, kSharpness)},
          {whole + 2, cubic_far(2 - fraction, kSharpness)}};
}

Value clamped_index(Value position, Expr size) {
  const Value index = cast(position, DType::kI64);
  return smaller(clamp_below(index, 0), number_like(index, size - 1));
}

// One axis of an interpolation.
struct Resize {
  size_t axis;
  Expr in;
  Expr out;
  double factor;  // What the caller asked for, or 0 where the sizes decide.
  bool align_corners;

  // Input elements for each output element.
  Expr step() const {
    if (align_corners) return call("divide", {at_least(out, 2) * (in - 1), max(out - 1, 1)});
    return factor > 0 ? Expr::real(1 / factor) : call("divide", {in, out});
  }
  Value step_like(Value x) const {
    return formula(*x.graph, x.dtype() == DType::kF64 ? DType::kF64 : DType::kF32, {}, step());
  }
  Value outputs_like(Value x) const { return cast(positions(*x.graph, {out}, 0), step_like(x).dtype()); }
};

Value nearest(Value x, const Resize& resize, double offset) {
  // A small whole factor only repeats elements, and a view of that fuses into whatever reads it.
  for (const int times : {1, 2, 3, 4, 8, 16}) {
    if (resize.out != resize.in * times || (resize.factor > 0 && resize.factor != times)) continue;
    Shape shape = x.shape();
    shape[resize.axis] = resize.out;
    Index index = axis_variables(shape);
    index[resize.axis] = floor_div(index[resize.axis], times);
    return view(x, shape, index);
  }
  const Value source = cast((resize.outputs_like(x) + offset) * resize.step_like(x), DType::kF32);
  return take_slices(x, resize.axis, clamped_index(source, resize.in));
}

Value blend(Value x, const Resize& resize, bool cubic) {
  Value source = resize.align_corners ? resize.outputs_like(x) * resize.step_like(x)
                                      : (resize.outputs_like(x) + 0.5) * resize.step_like(x) - 0.5;
  if (!cubic) {
    if (resize.in == resize.out) return x;
    const Value unchanged = formula(*x.graph, DType::kBool, {}, equal(resize.in, resize.out));
    source = where(unchanged, resize.outputs_like(x), clamp_below(source, 0));
  }
  const Value whole = smaller(floor_of(source), number_like(source, resize.in - 1));
  Value total = number_like(source, 0);
  for (const Tap& tap : (cubic ? cubic_taps : linear_taps)(whole, clamp_above(source - whole, 1))) {
    const Value elements = take_slices(x, resize.axis, clamped_index(tap.position, resize.in));
    total = total + cast(elements, total.dtype()) * along_axis(tap.weight, resize.axis, x.rank());
  }
  return total;
}

// A triangle, a cubic or a Lanczos window, by its radius.
Value filter(Value distance, int radius) {
  constexpr double kSharpness = -0.5;
  if (radius == 1) return 1 - distance;
  if (radius == 3) return sinc(distance) * sinc(distance / 3);
  return where(is_less(distance, 1), cubic_near(distance, kSharpness), cubic_far(distance, kSharpness));
}

// When shrinking, the filter widens to cover every input element.
Value antialias(Value x, const Resize& resize, int radius) {
  if (resize.in == resize.out) return x;
  const Value stretch = clamp_below(resize.step_like(x), 1);
  const Value centre = unsqueeze((resize.outputs_like(x) + 0.5) * resize.step_like(x), 1);
  const Expr taps = 2 * max(call("ceil", {resize.step() * radius}), radius) + 1;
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

Value interpolate(const Call& call, const std::function<Value(Value, const Resize&)>& along) {
  call.ignore("output_size");
  Value x = call.self();
  const size_t spatial = x.rank() - 2;
  const std::vector<double> factors = call.reals("scale_factors");
  constexpr std::array kFactorNames = {"scales_w", "scales_h", "scales_d"};
  for (size_t i = spatial; i-- > 0;) {
    const double factor =
        !factors.empty() ? factors.at(i) : call.real(spatial == 1 ? "scales" : kFactorNames.at(spatial - 1 - i), 0);
    x = along(x, {2 + i, x.size(2 + i), call.result().shape.at(2 + i), factor, call.flag("align_corners")});
  }
  return x;
}

class GridSampler {
 public:
  explicit GridSampler(const Call& call)
      : image_(call.self()),
        grid_(wide_operand(call, 1)),
        mode_(call.integer("interpolation_mode")),
        padding_(call.integer("padding_mode")),
        align_corners_(call.flag("align_corners")) {}

  Value sample() const {
    Shape batch(without_last(grid_.shape(), 1).size(), 1);
    batch[0] = image_.size(0);
    const Value one = number_like(grid_, 1);
    return move_axis(sum_over(2, {positions(*grid_.graph, batch, 0), std::nullopt}, one, cast(one, DType::kBool)),
                     image_.rank() - 1, 1);
  }

 private:
  enum Mode : int64_t { kLinear, kNearest, kCubic };
  enum Padding : int64_t { kZeros, kBorder, kReflection };

  Value padded(Value at, Value size) const {
    if (padding_ == kZeros) return at;
    if (padding_ == kReflection) {
      const double low = align_corners_ ? 0 : -0.5;
      const Value span = align_corners_ ? size - 1 : size;
      const Value within = apply(ScalarOp::fmod, {abs_of(at - low), span * 2});
      at = where(is_equal(span, 0), 0, smaller(within, span * 2 - within) + low);
    }
    return smaller(clamp_below(at, 0), size - 1);
  }

  Taps taps(size_t axis) const {
    const Value size = number_like(grid_, image_.size(axis));
    const Value unit = pick(grid_, grid_.rank() - 1, static_cast<int64_t>(image_.rank() - 1 - axis)) + 1;
    Value at = align_corners_ ? unit * ((size - 1) / 2) : unit * (size / 2) - 0.5;
    if (mode_ != kCubic) at = padded(at, size);
    if (mode_ == kNearest) return {{unary(ScalarOp::round, at), constant_like(at, 1.0)}};
    if (mode_ == kLinear) return linear_taps(floor_of(at), at - floor_of(at));
    Taps all = cubic_taps(floor_of(at), at - floor_of(at));
    for (Tap& tap : all) tap.position = padded(tap.position, size);
    return all;
  }

  // Sums over the taps of this axis and the later ones. The result is channels-last.
  Value sum_over(size_t axis, OptionalValues indices, Value weight, Value inside) const {
    if (axis == image_.rank()) {
      return where(unsqueeze(inside, inside.rank()),
                   to_compute_type(take_at(image_, indices)) * unsqueeze(weight, weight.rank()), 0);
    }
    Value total = number_like(grid_, 0);
    indices.emplace_back();
    for (const Tap& tap : taps(axis)) {
      indices.back() = clamped_index(tap.position, image_.size(axis));
      const Value within =
          both(is_less(-1, tap.position), is_less(tap.position, number_like(grid_, image_.size(axis))));
      total = total + sum_over(axis + 1, indices, weight * tap.weight, both(inside, within));
    }
    return total;
  }

  Value image_;
  Value grid_;
  int64_t mode_;
  int64_t padding_;
  bool align_corners_;
};

Value affine_grid(const Call& call) {
  const Value theta = wide_self(call);
  const std::vector<Expr> size = call.sizes("size");
  const size_t spatial = size.size() - 2;
  Shape of_column(spatial + 2, 1);
  of_column.front() = theta.size(0);
  of_column.back() = theta.size(1);
  const auto column = [&](size_t i) { return reshape(pick(theta, 2, static_cast<int64_t>(i)), of_column); };
  Value grid = column(spatial);
  for (size_t i = 0; i < spatial; ++i) {
    const Expr count = size[2 + i];
    const Value from_centre = formula(call.graph(), theta.dtype(), {count}, 2 * axis_variables({count})[0] + 1 - count);
    const Value at = from_centre / number_like(theta, call.flag("align_corners") ? max(count - 1, 1) : count);
    grid = grid + along_axis(at, 1 + i, spatial + 2) * column(spatial - 1 - i);
  }
  return grid;
}

}  // namespace

void add_resampling_operators(OperatorTable& table) {
  const auto add = [&](const char* names, bool blends, Value (*along)(Value, const Resize&)) {
    table.add(names, [=](const Call& c) {
      require(!blends || is_float(c.result_dtype()), "it blends integers; convert the image to a float type first");
      return interpolate(c, along);
    });
  };
  add("upsample_nearest1d upsample_nearest2d upsample_nearest3d", false,
      [](Value x, const Resize& r) { return nearest(x, r, 0); });
  add("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", false,
      [](Value x, const Resize& r) { return nearest(x, r, 0.5); });
  add("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", true,
      [](Value x, const Resize& r) { return blend(x, r, false); });
  add("upsample_bicubic2d", true, [](Value x, const Resize& r) { return blend(x, r, true); });
  add("_upsample_bilinear2d_aa", true, [](Value x, const Resize& r) { return antialias(x, r, 1); });
  add("_upsample_bicubic2d_aa", true, [](Value x, const Resize& r) { return antialias(x, r, 2); });
  add("_upsample_lanczos2d_aa", true, [](Value x, const Resize& r) { return antialias(x, r, 3); });
  table.add("grid_sampler grid_sampler_2d grid_sampler_3d", [](const Call& c) { return GridSampler(c).sample(); });
  table.add("affine_grid_generator", affine_grid);
}

}  // namespace ingot
