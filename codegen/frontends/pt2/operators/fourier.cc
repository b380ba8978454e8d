// Operators that make complex tensors or take them apart, and Fourier transforms.
#include <map>
#include <tuple>

#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/math/arrange.h"
#include "codegen/graph/math/complex.h"
#include "codegen/graph/math/fourier.h"

namespace ingot {
namespace {

enum class Kind : uint8_t { kComplex, kFromReal, kToReal };

// The first argument, with a last axis for its one or two parts.
Value signal_of(const Call& call) {
  const Value x = wide_self(call);
  return call.self_is_complex() ? x : unsqueeze(x, x.rank());
}

struct Transform {
  Kind kind;
  bool inverse;
  Axes axes;
  Shape lengths;
  double scale_power;  // The result is divided by the number of points to this power.
};

Value scaled_down(Value x, Expr points, double power) {
  if (power == 0) return x;
  const Value count = formula(*x.graph, DType::kF64, {}, points);
  return x * cast(1 / (power == 1 ? count : sqrt_of(count)), x.dtype());
}

// The last of the axes is the one with half a spectrum.
Value transformed(Value x, const Transform& wanted) {
  const size_t place = x.rank() - 2;
  const size_t count = wanted.axes.size();
  for (size_t turn = 0; turn < count; ++turn) {
    const size_t i = wanted.kind == Kind::kToReal ? turn : count - 1 - turn;
    const Expr length = wanted.lengths[i];
    const bool is_half = i + 1 == count && wanted.kind != Kind::kComplex;
    x = move_axis(x, wanted.axes[i], place);
    x = is_half && wanted.kind == Kind::kToReal
            ? from_half_spectrum(x, length, wanted.inverse)
            : fourier_transform(x, length, is_half ? floor_div(length, 2) + 1 : length, wanted.inverse);
    x = move_axis(x, place, wanted.axes[i]);
  }
  return scaled_down(x, element_count(wanted.lengths), wanted.scale_power);
}

// `usual_axes` is how many it takes by default, or 0 for all.
Value fft(const Call& call, Kind kind, bool inverse, size_t usual_axes) {
  const Value x = signal_of(call);
  const size_t rank = x.rank() - 1;
  Shape lengths = call.sizes(usual_axes == 1 ? "n" : "s");
  const size_t count = usual_axes > 0 ? usual_axes : (lengths.empty() ? rank : lengths.size());
  const Axes axes = call.has("dim") ? call.axes("dim", rank) : trailing_axes(count, rank);
  lengths.resize(axes.size(), -1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const bool is_half = kind == Kind::kToReal && i + 1 == axes.size();
    if (lengths[i] == -1) lengths[i] = is_half ? 2 * (x.size(axes[i]) - 1) : x.size(axes[i]);
  }
  const std::string norm = call.text("norm", "backward");
  const double power = norm == "ortho" ? 0.5 : static_cast<double>((norm == "backward") == inverse);
  return transformed(x, {kind, inverse, axes, lengths, power});
}

// What decompositions leave.
Value core_fft(const Call& call, Kind kind) {
  const Value x = signal_of(call);
  Transform wanted{kind,
                   kind == Kind::kToReal || !call.flag("forward", true),
                   call.axes("dim", x.rank() - 1),
                   {},
                   call.real("normalization") / 2};
  for (const size_t axis : wanted.axes) wanted.lengths.push_back(x.size(axis));
  if (kind == Kind::kToReal) wanted.lengths.back() = call.size("last_dim_size");
  if (!call.flag("onesided", true)) wanted.kind = Kind::kComplex;
  return transformed(x, wanted);
}

// A shorter window stands in the middle of a frame.
Value frame_window(const Call& call, DType dtype) {
  require(!call.is_complex("window"), "its window must be real");
  const Expr width = call.size("n_fft");
  const Expr length = call.size("win_length", width);
  const Expr at = axis_variables({width})[0] - floor_div(width - length, 2);
  return view(broadcast_to(call.operand("window", dtype, 1), {length}), {width}, {at},
              both(at_least(at, 0), less(at, length)));
}

int64_t hop_of(const Call& call) {
  const int64_t hop = call.integer("hop_length", call.integer("n_fft") / 4);
  require(hop > 0, "its hop must be positive");
  return hop;
}

Value stft(const Call& call) {
  static const std::map<std::string, PadMode> kModes = {{"reflect", PadMode::kReflect},
                                                        {"constant", PadMode::kConstant},
                                                        {"replicate", PadMode::kEdge},
                                                        {"circular", PadMode::kWrap}};
  call.ignore("return_complex");
  require(!call.flag("align_to_window"), "align_to_window is not supported; pad the signal instead");
  Value x = signal_of(call);
  const size_t time = x.rank() - 2;
  const int64_t width = call.integer("n_fft");
  const PadMode mode = kModes.at(call.text("pad_mode", "reflect"));
  if (call.flag("center", call.overload == "center"))
    x = pad(x, {{time, width / 2, width / 2}}, mode, number_like(x, 0));
  call.graph().require_at_run_time(at_least(x.size(time), width), "stft needs a signal of at least one frame");
  const int64_t hop = hop_of(call);
  const Value frames =
      transpose(windows(x, time, {{width, floor_div(x.size(time) - width, hop) + 1, hop}}), time + 1, time + 2);
  const Expr bins = call.flag("onesided", !call.self_is_complex()) ? width / 2 + 1 : width;
  const Value spectra = fourier_transform(frames * unsqueeze(frame_window(call, x.dtype()), 1), width, bins, false);
  return transpose(scaled_down(spectra, width, call.flag("normalized") ? 0.5 : 0), time, time + 1);
}

Value istft(const Call& call) {
  require(!call.flag("return_complex"), "a complex signal is not supported");
  call.ignore("onesided");
  const Value given = signal_of(call);
  const size_t time = given.rank() - 3;
  const int64_t width = call.integer("n_fft");
  const Value window = frame_window(call, given.dtype());
  const Value frames = scaled_down(from_half_spectrum(transpose(given, time, time + 1), width, true), width,
                                   call.flag("normalized") ? 0.5 : 1);
  const Value envelope = overlap_add(broadcast_to(window * window, {frames.size(time), width}), hop_of(call));
  const Value signal = overlap_add(frames * window, hop_of(call)) / envelope;
  const int64_t margin = call.flag("center", true) ? width / 2 : 0;
  Shape shape = signal.shape();
  shape.back() = call.size("length", shape.back() - 2 * margin);
  Index at = axis_variables(shape);
  at.back() = at.back() + margin;
  return view(signal, shape, at, less(at.back(), signal.size(time)));
}

Value frequencies(const Call& call, bool is_half) {
  const Expr count = call.size("n");
  const Shape shape = {is_half ? floor_div(count, 2) + 1 : count};
  const Expr at = axis_variables(shape)[0];
  const Value turns = formula(call.graph(), DType::kF64, shape, is_half ? at : at - at_least(2 * at, count) * count);
  const Value spacing = call.operand("d", DType::kF64, 1);
  return turns / (spacing * number_like(turns, count));
}

Value centred(const Call& call, int64_t direction) {
  const Value x = call.self();
  const Axes axes = call.axes("dim", x.rank() - (call.self_is_complex() ? 1 : 0));
  std::vector<Expr> shifts;
  for (const size_t axis : axes) shifts.push_back(floor_div(x.size(axis), 2) * direction);
  return roll(x, axes, shifts);
}

}  // namespace

void add_fourier_operators(OperatorTable& table) {
  table.add("view_as_real view_as_complex", [](const Call& c) { return c.self(); }, Aliasing::kAlways);
  table.add(
      "real", [](const Call& c) { return c.self_is_complex() ? unpacked(c.self()).re : c.self(); }, Aliasing::kAlways);
  table.add("imag", [](const Call& c) { return unpacked(c.self()).im; }, Aliasing::kAlways);
  table.add("complex", [](const Call& c) { return packed({operand(c, 0), operand(c, 1)}); });
  table.add("polar", [](const Call& c) { return packed(polar(c.self(), c.tensor("angle"))); });
  const std::tuple<const char*, Kind, bool> transforms[] = {
      {"fft", Kind::kComplex, false},   {"ifft", Kind::kComplex, true}, {"rfft", Kind::kFromReal, false},
      {"ihfft", Kind::kFromReal, true}, {"irfft", Kind::kToReal, true}, {"hfft", Kind::kToReal, false}};
  for (const auto& [name, kind, inverse] : transforms) {
    for (const auto& [ending, axes] : {std::pair("", 1), {"2", 2}, {"n", 0}})
      table.add(fmt::format("fft_{}{}", name, ending),
                [kind, inverse, axes](const Call& c) { return fft(c, kind, inverse, axes); });
  }
  table.add("_fft_c2c", [](const Call& c) { return core_fft(c, Kind::kComplex); });
  table.add("_fft_r2c", [](const Call& c) { return core_fft(c, Kind::kFromReal); });
  table.add("_fft_c2r", [](const Call& c) { return core_fft(c, Kind::kToReal); });
  table.add("fft_fftfreq", [](const Call& c) { return frequencies(c, false); });
  table.add("fft_rfftfreq", [](const Call& c) { return frequencies(c, true); });
  table.add("fft_fftshift", [](const Call& c) { return centred(c, 1); });
  table.add("fft_ifftshift", [](const Call& c) { return centred(c, -1); });
  table.add("stft", stft);
  table.add("istft", istft);
}

}  // namespace ingot
