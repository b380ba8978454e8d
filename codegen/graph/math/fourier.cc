#include "codegen/graph/math/fourier.h"

#include <bit>
#include <numbers>

#include "codegen/graph/math/complex.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/products.h"
#include "codegen/graph/math/reductions.h"

namespace ingot {

namespace {

// Up to this length one product costs less than two and the transposes between them.
constexpr int64_t kLongestDirect = 512;

Expr length_of(Value signal) { return signal.size(signal.rank() - 2); }

Shape with_ending(Value x, size_t dropped, const Shape& ending) {
  Shape shape = without_last(x.shape(), dropped);
  shape.insert(shape.end(), ending.begin(), ending.end());
  return shape;
}

Value with_length(Value signal, Expr length) {
  const Shape shape = with_ending(signal, 2, {length, signal.shape().back()});
  const Index at = axis_variables(shape);
  return view(signal, shape, at, less(at[at.size() - 2], length_of(signal)));
}

// cos(2 pi steps / period + quarters pi / 2). The angle is reduced in integers, and zeros are exact.
Value cosine(Value like, const Shape& shape, Expr steps, Expr period, Expr quarters) {
  const Expr angle = mod(4 * mod(steps, period) + (quarters + 4) * period, 4 * period);
  const Value turns = formula(*like.graph, DType::kF64, shape, angle);
  const Value value = unary(ScalarOp::cos, turns / number_like(turns, 2 * period) * std::numbers::pi);
  return cast(where(formula(*like.graph, DType::kBool, shape, equal(mod(angle, 2 * period), period)), 0, value),
              like.dtype());
}

Complex turn(Value like, const Shape& shape, Expr steps, Expr period) {
  return {cosine(like, shape, steps, period, 0), cosine(like, shape, steps, period, -1)};
}

Complex parts_of(Value signal) {
  return signal.shape().back() == 2 ? unpacked(signal) : as_complex(pick(signal, signal.rank() - 1, 0));
}

struct Transform {
  Expr length;
  int64_t sign;
  Expr outputs = length;
  int64_t parts = 2;
};

Value transformed(Value signal, const Transform& wanted);

Value direct(Value signal, const Transform& wanted) {
  const Shape shape = {wanted.outputs, wanted.parts, length_of(signal), signal.shape().back()};
  const Index at = axis_variables(shape);
  const Value matrix = cosine(signal, shape, wanted.sign * at[0] * at[2], wanted.length, at[3] - at[1]);
  const Expr depth = shape[2] * shape[3];
  const Value rows = reshape(signal, with_ending(signal, 2, {depth}));
  const Value product = linear(rows, reshape(matrix, {shape[0] * shape[1], depth}), {});
  return reshape(product, with_ending(signal, 2, {shape[0], shape[1]}));
}

using Step = Value (*)(Value, const Transform&);

// Cooley and Tukey's split, for a length of rows times columns.
Value in_two_steps(Value signal, Expr rows, Expr columns, int64_t sign, Step step) {
  const size_t first = signal.rank() - 2;
  const Value grid =
      reshape(with_length(signal, rows * columns), with_ending(signal, 2, {rows, columns, signal.shape().back()}));
  const Complex along_rows = unpacked(step(transpose(grid, first, first + 1), {rows, sign}));
  const Index at = axis_variables({columns, rows});
  const Value turned = packed(along_rows * turn(signal, {columns, rows}, sign * at[0] * at[1], rows * columns));
  const Value result = step(transpose(turned, first, first + 1), {columns, sign});
  return reshape(transpose(result, first, first + 1), with_ending(signal, 2, {rows * columns, 2}));
}

// Bluestein's method: any length is a convolution with a chirp, which a longer transform that splits can do.
Value by_chirp(Value signal, const Transform& wanted) {
  const Expr length = wanted.length;
  const std::optional<int64_t> fixed = length.constant();
  const Expr side = fixed ? Expr(int64_t{1} << (std::bit_width(static_cast<uint64_t>(2 * *fixed)) + 1) / 2)
                          : max(call("ceil", {call("sqrt", {2 * length})}), 1);
  const auto longer = [&](const Complex& z, int64_t sign) {
    return unpacked(in_two_steps(packed(z), side, side, sign, fixed ? transformed : direct));
  };
  const auto chirp = [&](Expr count) {
    const Expr at = axis_variables({count})[0];
    return turn(signal, {count}, wanted.sign * at * at, 2 * length);
  };
  const Expr room = side * side;
  const Expr distance = min(axis_variables({room})[0], room - axis_variables({room})[0]);
  const Complex kernel = longer(turn(signal, {room}, -wanted.sign * distance * distance, 2 * length), -1);
  const Complex weighted = parts_of(signal);
  const Value whole = packed(longer(longer(weighted * chirp(length_of(signal)), -1) * kernel, 1));
  const Complex kept = unpacked(with_length(whole, wanted.outputs));
  const Complex result = kept * chirp(wanted.outputs);
  return packed(result * (1 / number_like(signal, room)));
}

Value transformed(Value signal, const Transform& wanted) {
  if (wanted.length.range().high <= kLongestDirect) return direct(signal, wanted);
  const int64_t length = wanted.length.constant().value_or(1);
  int64_t rows = 1;
  for (int64_t factor = 2; factor * factor <= length; ++factor) rows = length % factor == 0 ? factor : rows;
  const Value all =
      rows > 1 ? in_two_steps(signal, rows, length / rows, wanted.sign, transformed) : by_chirp(signal, wanted);
  return slice(with_length(all, wanted.outputs), all.rank() - 1, 0, wanted.parts);
}

// Coefficients in 16 bits would lose the weaker frequencies.
Value in_float(Value signal, const Transform& wanted) {
  signal.graph->current_origin.precision = Origin::kFloat;
  signal.graph->require_at_run_time(at_least(wanted.length, 1), "a Fourier transform needs at least one point");
  return transformed(to_compute_type(with_length(signal, min(length_of(signal), wanted.length))), wanted);
}

}  // namespace

Value fourier_transform(Value signal, Expr length, Expr outputs, bool inverse) {
  return in_float(signal, {length, inverse ? 1 : -1, outputs});
}

// Each term but the first and the middle one stands for its mirror image too.
Value from_half_spectrum(Value spectrum, Expr length, bool inverse) {
  spectrum = to_compute_type(with_length(spectrum, min(length_of(spectrum), floor_div(length, 2) + 1)));
  const Shape column = {length_of(spectrum), 1};
  const Expr at = axis_variables(column)[0];
  const Value copies =
      formula(*spectrum.graph, spectrum.dtype(), column, 2 - either(equal(at, 0), equal(2 * at, length)));
  return pick(in_float(spectrum * copies, {length, inverse ? 1 : -1, length, 1}), spectrum.rank() - 1, 0);
}

Value overlap_add(Value frames, int64_t hop) {
  const Expr count = length_of(frames);
  const Expr width = frames.shape().back();
  const Shape shape = with_ending(frames, 2, {(count - 1) * hop + width, ceil_div(width, hop)});
  Index at = axis_variables(shape);
  const size_t time = at.size() - 2;
  const Expr frame = floor_div(at[time], hop) - at.back();
  at.back() = mod(at[time], hop) + at.back() * hop;
  at[time] = frame;
  return sum(view(frames, shape, at, both(both(at_least(frame, 0), less(frame, count)), less(at.back(), width))),
             {time + 1});
}

}  // namespace ingot
