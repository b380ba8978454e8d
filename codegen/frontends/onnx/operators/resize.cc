// Resize, and sampling at coordinates.
#include <cmath>

#include "codegen/frontends/onnx/operators/common.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/resize.h"
#include "codegen/graph/math/sampling.h"
#include "codegen/graph/math/taps.h"

namespace ingot::onnx {
namespace {

enum Mode : uint8_t { kNearest, kLinear, kCubic };
enum Coordinates : uint8_t {
  kHalfPixel,
  kSymmetric,
  kPyTorch,
  kAlignCorners,
  kAsymmetric,
  kCrop,
  kHalfPixelForNearest
};

struct Stretch {
  size_t axis;
  Expr in;
  Expr out;
  Expr scale;
};

double fixed_real(Expr number) {
  return number.is_real() && number.atom()->kind == AtomKind::kRealConstant ? number.atom()->real : 0;
}

class Resizer {
 public:
  explicit Resizer(const Site& s)
      : s_(s),
        is_old_(s.opset < 11),
        mode_(static_cast<Mode>(s.choice("mode", "nearest linear cubic"))),
        coordinates_(is_old_ ? kAsymmetric
                             : static_cast<Coordinates>(
                                   s.choice("coordinate_transformation_mode",
                                            "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners "
                                            "asymmetric tf_crop_and_resize tf_half_pixel_for_nn"))),
        rounding_(is_old_ ? 2 : s.choice("nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil")),
        sharpness_(s.real("cubic_coeff_a", -0.75)),
        outside_(s.real("extrapolation_value", 0)),
        excludes_outside_(s.flag("exclude_outside")),
        antialiases_(s.flag("antialias")) {}

  Value run() const {
    Value x = mode_ == kNearest ? s_[0] : cast(s_[0], wider(s_.wide().dtype(), DType::kF32));
    const std::vector<Stretch> all = stretches();
    Value is_inside = constant(s_.graph(), DType::kBool, {}, 1.0);
    for (size_t i = 0; i < all.size(); ++i) {
      const Stretch& stretch = all[i];
      if (stretch.in == stretch.out && fixed_real(stretch.scale) == 1 && coordinates_ != kCrop) continue;
      const Value source = sources(stretch, i, all.size());
      x = mode_ == kNearest ? nearest(x, stretch, source) : blended(x, stretch, source);
      if (coordinates_ != kCrop) continue;
      const Value after_start = is_at_most(number_like(source, 0), source);
      is_inside = both(is_inside, along_axis(both(after_start, is_at_most(source, number_like(source, stretch.in - 1))),
                                             stretch.axis, x.rank()));
    }
    x = where(is_inside, x, outside_);
    return is_float(x.dtype()) && !is_float(s_[0].dtype()) ? unary(ScalarOp::round, x) : x;
  }

 private:
  std::vector<Stretch> stretches() const {
    const Axes axes = s_.has("axes") ? s_.axes(SIZE_MAX, s_[0].rank()) : all_axes(s_[0]);
    const Elements sizes = s_.has(3) ? s_.numbers(3) : Elements();
    const size_t policy = s_.choice("keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    std::vector<Stretch> all;
    for (size_t i = 0; i < axes.size(); ++i) {
      const Expr in = s_[0].size(axes[i]);
      const Expr scale = sizes.empty() ? call("float", {s_.numbers("scales", is_old_ ? 1 : 2).at(i)})
                                       : (sizes.at(i) == in ? Expr::real(1) : call("divide", {sizes[i], in}));
      const double factor = fixed_real(scale);
      const bool is_whole = factor >= 1 && factor < 1024 && factor == std::trunc(factor);
      all.push_back({axes[i], in,
                     !sizes.empty() ? sizes[i]
                                    : (is_whole ? in * static_cast<int64_t>(factor)
                                                : call("floor", {call("single", {in * scale})})),
                     scale});
    }
    Expr common = all.at(0).scale;
    for (const Stretch& stretch : all) common = policy == 1 ? min(common, stretch.scale) : max(common, stretch.scale);
    for (Stretch& stretch : all) {
      if (policy > 0 && !sizes.empty())
        stretch = {stretch.axis, stretch.in, call("floor", {stretch.in * common + Expr::real(0.5)}), common};
      s_.graph().require_at_run_time(at_least(stretch.out, 0), "Resize must not give a negative size");
    }
    return all;
  }

  // Where in the input each output lies.
  Value sources(const Stretch& stretch, size_t place, size_t count) const {
    const Value at = cast(positions(s_.graph(), {stretch.out}, 0), DType::kF32);
    const auto real = [&](Expr number) { return formula(s_.graph(), DType::kF32, {}, number); };
    const Value scale = real(stretch.scale);
    const Value out = real(stretch.out);
    const Value exact_out = s_.has(3) && !s_.has("keep_aspect_ratio_policy") ? out : scale * real(stretch.in);

    const Value span = real(stretch.in - 1);
    const Value is_single = is_equal(out, 1);
    const Value centred = (at + 0.5) / scale - 0.5;
    switch (coordinates_) {
      case kHalfPixel: return centred;
      case kHalfPixelForNearest: return centred + 0.5;
      case kSymmetric: return centred + (1 - out / exact_out) * real(stretch.in) / 2;
      case kPyTorch: return where(is_single, 0, centred);
      case kAsymmetric: return at / scale;
      case kAlignCorners: return where(is_single, 0, at * span / (out - 1));
      default: break;
    }
    const Value start = cast(pick(s_[1], 0, static_cast<int64_t>(place)), DType::kF32);
    const Value width = (cast(pick(s_[1], 0, static_cast<int64_t>(count + place)), DType::kF32) - start) * span;
    return start * span + where(is_single, width / 2, at * width / (out - 1));
  }

  Value nearest(Value x, const Stretch& stretch, Value source) const {
    const bool repeats =
        (coordinates_ == kAsymmetric && rounding_ == 2) || (coordinates_ == kHalfPixel && rounding_ < 2);
    for (const int times : {2, 3, 4, 8}) {
      if (repeats && fixed_real(stretch.scale) == times && stretch.out == stretch.in * times)
        return resize_nearest(x, {stretch.axis, stretch.in, stretch.out, 0, false}, 0);
    }
    const Values rounded = {unary(ScalarOp::ceil, source - 0.5), floor_of(source + 0.5), floor_of(source),
                            unary(ScalarOp::ceil, source)};
    return take_slices(x, stretch.axis, clamped_index(rounded[rounding_], stretch.in));
  }

  Value blended(Value x, const Stretch& stretch, Value source) const {
    constexpr int kMostTaps = 512;
    require(!antialiases_ || fixed_real(stretch.scale) > 4.0 / kMostTaps,
            "antialiasing needs a fixed scale, of more than 1/128");
    const double narrowing = antialiases_ ? std::min(fixed_real(stretch.scale), 1.0) : 1;
    const int radius = mode_ == kLinear ? 1 : 2;
    const auto reach = static_cast<int>(std::ceil(radius / narrowing));
    Taps taps;
    Value total_weight = number_like(source, 0);
    for (int offset = 1 - reach; offset <= reach; ++offset) {
      const Value position = floor_of(source) + offset;
      const Value distance = abs_of(position - source) * narrowing;
      const Value far =
          mode_ == kLinear ? number_like(source, 0) : where(is_less(distance, 2), cubic_far(distance, sharpness_), 0);
      const Value near = mode_ == kLinear ? 1 - distance : cubic_near(distance, sharpness_);
      Value weight = where(is_less(distance, 1), near, far);
      const Value before_end = is_less(position, number_like(position, stretch.in));
      if (excludes_outside_) weight = where(both(before_end, is_less(-1, position)), weight, 0);
      taps.push_back({position, weight});
      total_weight = total_weight + weight;
    }
    Value total = number_like(x, 0);
    for (const Tap& tap : taps) {
      const Value weight = cast(excludes_outside_ || antialiases_ ? tap.weight / total_weight : tap.weight, x.dtype());
      const Value elements = take_slices(x, stretch.axis, clamped_index(tap.position, stretch.in));
      total = total + elements * along_axis(weight, stretch.axis, x.rank());
    }
    return total;
  }

  const Site& s_;
  bool is_old_;
  Mode mode_;
  Coordinates coordinates_;
  size_t rounding_;
  double sharpness_;
  double outside_;
  bool excludes_outside_;
  bool antialiases_;
};

Value grid_sample_node(const Site& s) {
  constexpr Sampling::Mode kByName[] = {Sampling::kLinear, Sampling::kLinear, Sampling::kNearest, Sampling::kCubic,
                                        Sampling::kCubic};
  require(s[0].rank() >= 3 && s[0].rank() <= 5 && s[1].rank() == s[0].rank(),
          "it needs an image of one to three axes, and a grid of that rank");
  return grid_sample(
      s[0], s.wide(1),
      {kByName[s.choice("mode", "linear bilinear nearest cubic bicubic")],
       static_cast<Sampling::Outside>(s.choice("padding_mode", "zeros border reflection")), s.flag("align_corners")});
}

}  // namespace

void add_resize_operators(OperatorTable& table) {
  table.add("Resize Upsample", [](const Site& s) { return Resizer(s).run(); });
  table.add("GridSample", grid_sample_node);
  table.add("AffineGrid", [](const Site& s) {
    const Shape sizes = s.numbers(1);
    require_axes(sizes, 3);
    return affine_grid(s.wide(), {sizes.begin() + 2, sizes.end()}, s.flag("align_corners"));
  });
}

}  // namespace ingot::onnx
