// The fused norms and activations that onnxruntime's optimiser makes.

#include "codegen/frontends/onnx/operators/common.h"
#include "codegen/frontends/onnx/operators/sliding.h"
#include "codegen/graph/math/activations.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/norms.h"
#include "codegen/graph/math/products.h"

namespace ingot::onnx {
namespace {

Value with_bias(const Site& s) { return to_compute_type(s.has(1) ? s[0] + s[1] : s[0]); }

Values skip_norm(const Site& s, bool is_rms) {
  const size_t bias = is_rms ? 3 : 4;
  const Value total = (s.has(bias) ? s[0] + s[bias] : s[0]) + s[1];
  const Axes last = {normalize_axis(-1, total.rank())};
  const double epsilon = s.real("epsilon", 1e-12F);
  const Normalized normal = is_rms ? rms_norm(to_compute_type(total), last, epsilon, {s[2], {}})
                                   : layer_norm(to_compute_type(total), last, epsilon, {s[2], s.optional(3)});
  return {cast(normal.result, total.dtype()), normal.mean, normal.scale, total};
}

Values embed_and_norm(const Site& s) {
  s.ignore("mask_index_type");
  Value total = take_slices(s[2], 0, s[0]);
  total = total + take_slices(s[3], 0, s.has(8) ? s[8] : positions(s.graph(), {s[0].size(1)}, 0));
  if (s.has(1)) total = total + take_slices(s[4], 0, s[1]);
  const Value normal = layer_norm(to_compute_type(total), {2}, s.real("epsilon", 1e-12F), {s[5], s[6]}).result;
  const Value lengths =
      s.has(7) ? sum(cast(is_less(0, s[7]), DType::kI32), {1}) : constant(s.graph(), DType::kI32, {s[0].size(0)}, 0.0);
  return {cast(normal, total.dtype()), lengths, total};
}

Value activated(const Site& s, Value x) {
  const auto parameter = [&](size_t i) { return s.attribute("activation_params").reals.at(i); };
  switch (s.choice("activation", "Identity Relu Sigmoid Tanh LeakyRelu Clip HardSigmoid")) {
    case 0: return x;
    case 1: return relu(x);
    case 2: return sigmoid(x);
    case 3: return unary(ScalarOp::tanh, x);
    case 4:
      return leaky_relu(x, constant_like(x, s.has("activation_alpha") ? s.real("activation_alpha") : parameter(0)));
    case 5: return clamp_above(clamp_below(x, parameter(0)), parameter(1));
    default: return clamp_above(clamp_below(x * parameter(0) + parameter(1), 0), 1);
  }
}

}  // namespace

void add_fused_operators(OperatorTable& table) {
  table.add("com.microsoft.Gelu com.microsoft.BiasGelu", [](const Site& s) { return gelu(with_bias(s)); });
  table.add("com.microsoft.FastGelu", [](const Site& s) { return gelu_by_tanh(with_bias(s)); });
  table.add("com.microsoft.QuickGelu",
            [](const Site& s) { return s.wide() * sigmoid(s.wide() * s.real("alpha", 1.702F)); });
  table.add_multiple("com.microsoft.SkipLayerNormalization", [](const Site& s) { return skip_norm(s, false); });
  table.add_multiple("com.microsoft.SkipSimplifiedLayerNormalization",
                     [](const Site& s) { return skip_norm(s, true); });
  table.add_multiple("com.microsoft.EmbedLayerNormalization", embed_and_norm);
  table.add("com.microsoft.FusedConv", [](const Site& s) {
    const Value filtered = convolve(s, s[0], s[1], s.optional(2));
    return activated(s, s.has(3) ? filtered + s[3] : filtered);
  });
  table.add("com.microsoft.FusedGemm", [](const Site& s) {
    return activated(s, as_tensors(OperatorTable::instance().entries().at("Gemm")(s))[0]);
  });
}

}  // namespace ingot::onnx
