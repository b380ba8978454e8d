// Interpolation and grid sampling.
#include <array>

#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/math/resize.h"
#include "codegen/graph/math/sampling.h"

namespace ingot {
namespace {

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

Value grid_sample_call(const Call& call) {
  const int64_t mode = call.integer("interpolation_mode");
  const int64_t padding = call.integer("padding_mode");
  require(mode >= 0 && mode <= Sampling::kCubic && padding >= 0 && padding <= Sampling::kReflection,
          "its mode is unknown");
  return grid_sample(
      call.self(), wide_operand(call, 1),
      {static_cast<Sampling::Mode>(mode), static_cast<Sampling::Outside>(padding), call.flag("align_corners")});
}

Value affine_grid_call(const Call& call) {
  const Shape size = call.sizes("size");
  require_axes(size, 2);
  return affine_grid(wide_self(call), Shape(size.begin() + 2, size.end()), call.flag("align_corners"));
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
      [](Value x, const Resize& r) { return resize_nearest(x, r, 0); });
  add("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", false,
      [](Value x, const Resize& r) { return resize_nearest(x, r, 0.5); });
  add("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", true,
      [](Value x, const Resize& r) { return resize_blended(x, r, false); });
  add("upsample_bicubic2d", true, [](Value x, const Resize& r) { return resize_blended(x, r, true); });
  add("_upsample_bilinear2d_aa", true, [](Value x, const Resize& r) { return resize_antialiased(x, r, 1); });
  add("_upsample_bicubic2d_aa", true, [](Value x, const Resize& r) { return resize_antialiased(x, r, 2); });
  add("_upsample_lanczos2d_aa", true, [](Value x, const Resize& r) { return resize_antialiased(x, r, 3); });
  table.add("grid_sampler grid_sampler_2d grid_sampler_3d", grid_sample_call);
  table.add("affine_grid_generator", affine_grid_call);
}

}  // namespace ingot
