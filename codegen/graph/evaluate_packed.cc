// Packing, rounding and unpacking on the CPU.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "codegen/graph/evaluate.h"
#include "codegen/graph/packed.h"
#include "codegen/graph/tensor_rows.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

using ingot_device::nibble_of;

void split_row(std::string_view bytes, char* to) {
  for (const unsigned char byte : bytes) {
    *to++ = static_cast<char>(byte & 15);
    *to++ = static_cast<char>(byte >> 4);
  }
}

void join_row(std::string_view codes, char* to) {
  unsigned all = 0;
  for (size_t k = 0; k < codes.size(); ++k) {
    const auto code = static_cast<unsigned char>(codes[k]);
    to[nibble_of(k) / 2] = static_cast<char>(to[nibble_of(k) / 2] | code << nibble_of(k) % 2 * 4);
    all |= code;
  }
  require(all < 16, "a weight that was compiled with 4 bits now has values that need more");
}

std::vector<int32_t> integers_of(const Tensor& x) {
  std::vector<int32_t> values(element_count(x.shape));
  std::ranges::copy(evaluate_cast(x, DType::kI32).bytes.view(), reinterpret_cast<char*>(values.data()));
  return values;
}

Tensor order_of(const std::vector<int32_t>& keys, int64_t group) {
  std::vector<int32_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int32_t k) { return keys[k]; });
  for (int64_t k = 0; group > 0 && k < std::ssize(order); ++k)
    require(keys[order[k]] == k / group, "a weight's g_idx does not give each group {} columns", group);
  return {DType::kI32,
          {std::ssize(order)},
          Bytes(std::string(reinterpret_cast<const char*>(order.data()), order.size() * sizeof(int32_t)))};
}

// Always with zero inside it, so that zero is exact.
std::pair<float, float> range_of(std::span<const float> values) {
  std::pair<float, float> range(0, 0);
  float poison = 0;
  for (const float value : values) {
    range = {std::min(range.first, value), std::max(range.second, value)};
    poison += value * 0;
  }
  require(poison == 0, "a weight that --quantize takes has a NaN or an infinity; exempt its layer with --no-quantize");
  return range;
}

// To nearest with ties to even, by adding a float whose spacing is 1.
float level_of(float value, float low, float high) { return (std::clamp(value, low, high) + 0x1.8p23F) - 0x1.8p23F; }

char code_of(Code code, float ratio, float zero) {
  if (code == Code::kE4M3)
    return static_cast<char>(ingot_device::convert<ingot_device::f8e4m3>(std::clamp(ratio, -448.0F, 448.0F)).bits);
  return static_cast<char>(
      static_cast<int>(code == Code::kI8 ? level_of(ratio, -127, 127) : level_of(ratio, -zero, 15 - zero) + zero));
}

void round_row(const op::Coding& how, const std::vector<Tensor>& inputs, DType dtype, size_t row, char* to) {
  const Floats values = floats_of_row(inputs[0], row);
  const auto width = static_cast<size_t>(how.group);
  const size_t groups = (values.size() + width - 1) / width;
  Floats scales = inputs.size() > 1 ? floats_of_row(inputs[1], row) : Floats(groups);
  const Floats zeros = inputs.size() > 2 ? floats_of_row(inputs[2], row) : Floats(groups);
  for (size_t group = 0; group < groups; ++group) {
    const auto own = std::span(values).subspan(group * width, std::min(width, values.size() - group * width));
    const float scale = scales[group] == 0 ? 1 : scales[group];
    if (how.kind == op::Coding::kCodes) {
      for (const float value : own) *to++ = code_of(how.code, value / scale, zeros[group]);
      continue;
    }
    const auto [low, high] = range_of(own);
    if (how.kind == op::Coding::kZeros) *to++ = static_cast<char>(level_of(-low / scale, 0, 15));
    scales[group] =
        how.code == Code::kU4 ? (high - low) / 15 : std::max(high, -low) / (how.code == Code::kI8 ? 127.0F : 448.0F);
  }
  if (how.kind == op::Coding::kScales) write_floats(to, scales, dtype);
}

auto reader_of(Code code) {
  using ingot_device::value_of;
  constexpr std::array kReaders = {value_of<Code::kU4>, value_of<Code::kE2M1>, value_of<Code::kU8>, value_of<Code::kI8>,
                                   value_of<Code::kE4M3>};
  return kReaders.at(static_cast<size_t>(code));
}

}  // namespace

Tensor evaluate_coding(const op::Coding& how, const std::vector<Tensor>& inputs, DType dtype,
                       const std::vector<int64_t>& shape) {
  using enum op::Coding::Kind;
  if (how.kind == kBytes) {
    const bool is_as_stored = std::cmp_equal(inputs[0].bytes.size(), element_count(shape));
    ensure(is_as_stored, "only a stored tensor has bytes of its own");
    return {dtype, shape, inputs[0].bytes};
  }
  if (how.kind == kOrder) return order_of(integers_of(inputs[0]), how.group);
  if (how.folds()) return evaluate_folding(how.kind, inputs, dtype, shape);
  if (how.kind >= kScales)
    return by_rows(dtype, shape, [&](size_t row, char* to) { round_row(how, inputs, dtype, row, to); });
  const Tensor bytes = evaluate_cast(inputs[0], DType::kU8);
  if (how.kind != kSort)
    return by_rows(dtype, shape, [&](size_t row, char* to) {
      (how.kind == kSplit ? split_row : join_row)(bytes_of_row(bytes, row), to);
    });
  const std::vector<int32_t> order = integers_of(inputs[1]);
  return by_rows(dtype, shape, [&](size_t row, char* to) {
    const std::string_view from = bytes_of_row(bytes, row);
    for (const int32_t k : order) *to++ = from[k];
  });
}

Tensor evaluate_packed(const op::Packed& how, const std::vector<Tensor>& inputs, DType dtype,
                       const std::vector<int64_t>& shape) {
  const auto value_of = reader_of(how.code);
  const bool has_nibbles = bits_of(how.code) == 4;
  return by_rows(dtype, shape, [&](size_t row, char* to) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(bytes_of_row(inputs[0], row).data());
    const Floats scales = floats_of_row(inputs[1], row);
    const Floats zeros =
        inputs.size() > 2 ? floats_of_row(inputs[2], row) : Floats(scales.size(), static_cast<float>(how.zero));
    Floats values(shape.back());
    for (size_t k = 0; k < values.size(); ++k) {
      const uint32_t code = has_nibbles ? bytes[nibble_of(k) / 2] >> nibble_of(k) % 2 * 4 & 15 : bytes[k];
      values[k] = (value_of(code) - zeros[k / how.group]) * scales[k / how.group];
    }
    write_floats(to, values, dtype);
  });
}

}  // namespace ingot
