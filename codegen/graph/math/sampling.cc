#include "codegen/graph/math/sampling.h"

#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/taps.h"

namespace ingot {
namespace {

class GridSampler {
 public:
  GridSampler(Value image, Value grid, const Sampling& options) : image_(image), grid_(grid), options_(options) {}

  Value sample() const {
    Shape batch(without_last(grid_.shape(), 1).size(), 1);
    batch[0] = image_.size(0);
    const Value one = number_like(grid_, 1);
    return move_axis(sum_over(2, {positions(*grid_.graph, batch, 0), std::nullopt}, one, cast(one, DType::kBool)),
                     image_.rank() - 1, 1);
  }

 private:
  using enum Sampling::Mode;
  using enum Sampling::Outside;

  Value padded(Value at, Value size) const {
    if (options_.outside == kZeros) return at;
    if (options_.outside == kReflection) {
      const double low = options_.align_corners ? 0 : -0.5;
      const Value span = options_.align_corners ? size - 1 : size;
      const Value within = apply(ScalarOp::fmod, {abs_of(at - low), span * 2});
      at = where(is_equal(span, 0), 0, smaller(within, span * 2 - within) + low);
    }
    return smaller(clamp_below(at, 0), size - 1);
  }

  Taps taps(size_t axis) const {
    const Value size = number_like(grid_, image_.size(axis));
    Value at = pick(grid_, grid_.rank() - 1, static_cast<int64_t>(image_.rank() - 1 - axis));
    if (!options_.in_pixels) {
      const Value unit = at + 1;
      at = options_.align_corners ? unit * ((size - 1) / 2) : unit * (size / 2) - 0.5;
    }
    if (options_.mode != kCubic) at = padded(at, size);
    if (options_.mode == kNearest) return {{unary(ScalarOp::round, at), constant_like(at, 1.0)}};
    if (options_.mode == kLinear) return linear_taps(floor_of(at), at - floor_of(at));
    Taps all = cubic_taps(floor_of(at), at - floor_of(at));
    for (Tap& tap : all) tap.position = padded(tap.position, size);
    return all;
  }

  // Sums over the taps of this axis and the later ones. The result is channels-last.
  Value sum_over(size_t axis, OptionalValues indices, Value weight, Value inside) const {
    if (axis == image_.rank()) {
      const Value share = unsqueeze(weight, weight.rank());
      const Value weighted = to_compute_type(take_at(image_, indices)) * share;
      return where(unsqueeze(inside, inside.rank()), weighted, 0);
    }
    Value total = number_like(grid_, 0);
    indices.emplace_back();
    for (const Tap& tap : taps(axis)) {
      indices.back() = clamped_index(tap.position, image_.size(axis));
      // One node to a statement: compilers differ in the order of a call's arguments, and kernels follow the nodes'.
      const Value before_end = is_less(tap.position, number_like(grid_, image_.size(axis)));
      const Value within = both(inside, both(is_less(-1, tap.position), before_end));
      total = total + sum_over(axis + 1, indices, weight * tap.weight, within);
    }
    return total;
  }

  Value image_;
  Value grid_;
  Sampling options_;
};

}  // namespace

Value grid_sample(Value image, Value grid, const Sampling& options) {
  return GridSampler(image, grid, options).sample();
}

Value affine_grid(Value theta, const Shape& image, bool align_corners) {
  const size_t spatial = image.size();
  Shape of_column(spatial + 2, 1);
  of_column.front() = theta.size(0);
  of_column.back() = theta.size(1);
  const auto column = [&](size_t i) { return reshape(pick(theta, 2, static_cast<int64_t>(i)), of_column); };
  Value grid = column(spatial);
  for (size_t i = 0; i < spatial; ++i) {
    const Expr count = image[i];
    const Value from_centre = formula(*theta.graph, theta.dtype(), {count}, 2 * axis_variables({count})[0] + 1 - count);
    const Value at = from_centre / number_like(theta, align_corners ? max(count - 1, 1) : count);
    grid = grid + along_axis(at, 1 + i, spatial + 2) * column(spatial - 1 - i);
  }
  return grid;
}

}  // namespace ingot
