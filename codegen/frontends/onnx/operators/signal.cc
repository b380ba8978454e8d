// Fourier transforms and their windows.
#include <numbers>

#include "codegen/frontends/onnx/operators/common.h"
#include "codegen/graph/math/fourier.h"

namespace ingot::onnx {
namespace {

Value dft(const Site& s) {
  const Value x = s.wide();
  require_axes(x.shape(), 2);
  const size_t place = x.rank() - 2;
  const size_t axis = s.has(2) ? normalize_axis(s.fixed(2).at(0), x.rank()) : s.axis(x.rank(), s.opset < 20 ? 1 : -2);
  const bool inverse = s.flag("inverse");
  const bool is_half = s.flag("onesided");
  require(axis <= place && (x.shape().back() == 1 || x.shape().back() == 2),
          "its last axis must hold the one or two parts of a number");
  const Expr length = s.has(1) ? s.number(1) : (is_half && inverse ? 2 * (x.size(axis) - 1) : x.size(axis));
  const Value signal = move_axis(x, axis, place);
  const Value result = is_half && inverse
                           ? unsqueeze(from_half_spectrum(signal, length, true), place + 1)
                           : fourier_transform(signal, length, is_half ? floor_div(length, 2) + 1 : length, inverse);
  return move_axis(inverse ? result / number_like(result, length) : result, place, axis);
}

Value stft(const Site& s) {
  const Value x = s[0].rank() == 2 ? unsqueeze(s.wide(), 2) : s.wide();
  const int64_t hop = s.fixed(1).at(0);
  const Expr width = s.has(3) ? s.number(3) : s[2].size(0);
  require(x.rank() == 3 && hop > 0 && hop <= INT32_MAX && width.range().low > 0,
          "it needs a batch of signals, and a positive step and frame");
  s.graph().require_at_run_time(at_least(x.size(1), width), "STFT needs a signal of at least one frame");
  const Value frames = transpose(windows(x, 1, {{width, floor_div(x.size(1) - width, hop) + 1, hop}}), 2, 3);
  return fourier_transform(s.has(2) ? frames * unsqueeze(s.wide(2), 1) : frames, width,
                           s.flag("onesided", true) ? floor_div(width, 2) + 1 : width, false);
}

Value cosine_window(const Site& s, double level, double first, double second) {
  const Expr length = max(s.number(0), 0);
  const Value at = cast(positions(s.graph(), {length}, 0), DType::kF64);
  const Value angle = at / number_like(at, s.flag("periodic", true) ? length : length - 1) * (2 * std::numbers::pi);
  const Value slow = level - unary(ScalarOp::cos, angle) * first;
  return cast(slow + unary(ScalarOp::cos, angle * 2) * second, s.type("output_datatype", DType::kF32));
}

}  // namespace

void add_signal_operators(OperatorTable& table) {
  table.add("DFT", dft);
  table.add("STFT", stft);
  table.add_typed("HannWindow", [](const Site& s) { return cosine_window(s, 0.5, 0.5, 0); });
  table.add_typed("HammingWindow", [](const Site& s) {
    const double level = s.opset < 29 ? 25.0 / 46 : 0.54;
    return cosine_window(s, s.real("alpha", level), s.real("beta", 1 - level), 0);
  });
  table.add_typed("BlackmanWindow", [](const Site& s) { return cosine_window(s, 0.42, 0.5, 0.08); });
}

}  // namespace ingot::onnx
