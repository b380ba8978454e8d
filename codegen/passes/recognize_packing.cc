#include <algorithm>
#include <cmath>
#include <cstring>

#include "codegen/graph/evaluate.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/packed.h"
#include "codegen/passes/dequantization.h"
#include "codegen/passes/passes.h"

namespace ingot {
namespace {

// A kind of code, and what is added to a level to make one.
struct Encoding {
  Code code;
  int64_t shift = 0;
};

std::pair<int64_t, int64_t> range_of(const Tensor& integers) {
  constexpr size_t kPiece = 1 << 20;
  const auto width = static_cast<size_t>(byte_size(integers.dtype));
  std::pair<int64_t, int64_t> range(0, 0);
  for (size_t start = 0; start < integers.bytes.size(); start += kPiece) {
    const Bytes piece = integers.bytes.slice(start, std::min(kPiece, integers.bytes.size() - start));
    std::vector<int64_t> values(piece.size() / width);
    const Tensor wide = evaluate_cast({integers.dtype, {std::ssize(values)}, piece}, DType::kI64);
    std::memcpy(values.data(), wide.bytes.data(), wide.bytes.size());
    const auto [low, high] = std::ranges::minmax(values);
    range = {std::min(range.first, low), std::max(range.second, high)};
  }
  return range;
}

std::optional<Code> byte_code(DType dtype) {
  if (dtype == DType::kF8E4M3) return Code::kE4M3;
  return dtype == DType::kI8 ? std::optional(Code::kI8) : std::nullopt;
}

// The integers that a factor was made from, if it was.
std::optional<Value> integer_source(Value x) {
  while (x->is<op::View, op::Cast>() && is_float(x.dtype())) x = x.input(0);
  return is_float(x.dtype()) ? std::nullopt : std::optional(x);
}

Value pack(const Dequantization& parts, Encoding encoding, int64_t group, DType dtype, bool zeros_fit_bytes) {
  const size_t last = parts.levels.rank() - 1;
  const Expr groups = ceil_div(parts.levels.size(last), group);
  const auto sampled = [&](Value factor) { return slice(factor, last, 0, groups, group); };
  const auto wide = [&](Value factor) { return cast(sampled(factor), DType::kF32); };
  const Value ones = constant(*parts.levels.graph, DType::kF32, sampled(parts.levels).shape(), 1.0);

  Value scales = parts.scales.empty() ? ones : sampled(parts.scales[0]);
  for (size_t i = 1; i < parts.scales.size(); ++i) scales = cast(scales, DType::kF32) * wide(parts.scales[i]);
  for (const Value& divisor : parts.divisors) scales = cast(scales, DType::kF32) / wide(divisor);
  Value zeros = constant_like(ones, encoding.shift);
  for (const Value& zero : parts.zeros) zeros = zeros + wide(zero);
  for (const Value& offset : parts.offsets) {
    // Where there is no scale, one is made up under which the levels vanish beside the zero.
    const Value stand_in = wide(offset) * 0x1p-40;
    scales = where(is_equal(cast(scales, DType::kF32), 0), stand_in, cast(scales, DType::kF32));
    zeros = zeros - where(is_equal(scales, 0), 0, wide(offset) / scales);
  }
  // A 16-bit scale that the model only widened stays small.
  if (parts.scales.size() == 1 && scales == sampled(parts.scales[0])) {
    Value stored = parts.scales[0];
    while (stored->is<op::View, op::Cast>() && !is_half(stored.dtype())) stored = stored.input(0);
    if (is_half(stored.dtype())) scales = cast(scales, stored.dtype());
  }

  const bool is_as_stored = byte_code(parts.levels.dtype()) == encoding.code;
  const Value codes = is_as_stored ? parts.levels
                                   : cast(parts.levels + static_cast<double>(encoding.shift),
                                          encoding.code == Code::kI8 ? DType::kI8 : DType::kU8);
  if (const auto* known = zeros->as<op::Constant>()) {
    const double zero = as_double(known->value);
    if (std::abs(zero) < 256 && zero == std::floor(zero))
      return packed_weight({encoding.code, group, static_cast<int64_t>(zero)}, codes, scales, std::nullopt, dtype);
  }
  return packed_weight({encoding.code, group}, codes, scales, zeros_fit_bytes ? cast(zeros, DType::kU8) : zeros, dtype);
}

class PackingFinder {
 public:
  explicit PackingFinder(const Graph& graph)
      : graph_(graph),
        known_(find_known_nodes(graph)),
        evaluator_(graph, [&graph](const std::string& name) { return graph.stored.at(name).tensor; }) {}

  std::optional<Value> operator()(Rewriter& rewriter, NodeId id) const {
    const Node& node = graph_[id];
    if (!is_product(node) && !is_table_lookup(node)) return std::nullopt;
    Values operands = rewriter.inputs_of(id);
    if (node.is<op::Gather>()) {
      operands[0] = packed_weights(rewriter, node.inputs[0]).value_or(operands[0]);
      return rebuild(rewriter.target(), node, operands);
    }
    const DType dtype = operands[1].dtype();
    if (const auto sorted = sorted_columns(operands[1])) {
      operands[0] = take_slices(operands[0], 1, sorted->second);
      operands[1] = sorted->first;
    } else if (operands[1].shape().back().constant() && (dtype == DType::kI32 || compute_type(dtype) == DType::kF32)) {
      const std::optional<Value> a = packed_rows(rewriter, node.inputs[0]);
      const std::optional<Value> b = is_float(dtype) && known_[node.inputs[1]]
                                         ? packed_weights(rewriter, node.inputs[1])
                                         : packed_rows(rewriter, node.inputs[1]);
      const bool are_alike = a && b && !known_[node.inputs[0]] && has_plain_bytes(b->node()) &&
                             (*a)->as<op::Packed>()->code == (*b)->as<op::Packed>()->code;
      if (are_alike) operands[0] = *a;
      if (are_alike || (b && known_[node.inputs[1]])) operands[1] = *b;
    }
    return rebuild(rewriter.target(), node, operands);
  }

 private:
  bool is_table_lookup(const Node& node) const {
    return node.is<op::Gather>() && known_[node.inputs[0]] && graph_[node.inputs[0]].shape.size() == 2 &&
           (is_half(node.dtype) || node.dtype == DType::kF32);
  }

  // Bytes with at most a scale for each row, which may be known only when the model runs.
  std::optional<Value> packed_rows(Rewriter& rewriter, NodeId id) const {
    const std::optional<Dequantization> parts = find_dequantization(graph_, rewriter, id);
    const std::optional<Code> code = parts ? byte_code(parts->levels.dtype()) : std::nullopt;
    if (!code || !is_whole(*parts) || group_of(*parts) != parts->levels.shape().back()) return std::nullopt;
    const Value packed = pack(*parts, {*code}, group_of(*parts), graph_[id].dtype, false);
    return has_plain_bytes(packed.node()) ? std::optional(packed) : std::nullopt;
  }

  std::optional<Value> packed_weights(Rewriter& rewriter, NodeId id) const {
    constexpr int64_t kSmallestGroup = 8;
    const std::optional<Dequantization> parts = find_dequantization(graph_, rewriter, id);
    if (!parts || !is_whole(*parts) || element_count(graph_[id].shape).constant() < kWorthKeepingSmall)
      return std::nullopt;
    const int64_t group = group_of(*parts);
    const std::optional<Encoding> encoding = group >= kSmallestGroup ? encoding_of(parts->source) : std::nullopt;
    if (!encoding) return std::nullopt;
    return pack(*parts, *encoding, group, graph_[id].dtype, zeros_fit_bytes(*parts, *encoding));
  }

  // Packing would write out what a view only repeats.
  bool is_whole(const Dequantization& parts) const {
    const auto count = [&](const Shape& shape) { return example_value(element_count(shape), graph_.sizes); };
    return count(parts.levels.shape()) <= count(graph_[parts.source].shape);
  }

  std::optional<Encoding> encoding_of(NodeId levels) const {
    const Node& node = graph_[levels];
    if (node.dtype == DType::kF8E4M3) return Encoding{Code::kE4M3};
    // Another checkpoint could have any values there.
    if (node.is<op::Weight>() && byte_size(node.dtype) > 1) return std::nullopt;
    const auto [low, high] = range_of(evaluator_.evaluate(levels));
    // Fewer levels than this are a placeholder's, and say nothing of the real weights.
    const bool is_telling = high - low >= 3;
    if (is_telling && low >= 0 && high < 16) return Encoding{Code::kU4};
    if (is_telling && low >= -8 && high < 8) return Encoding{Code::kU4, 8};
    if (node.dtype != DType::kU8 && low >= INT8_MIN && high <= INT8_MAX) return Encoding{Code::kI8};
    return low >= 0 && high <= UINT8_MAX ? std::optional(Encoding{Code::kU8}) : std::nullopt;
  }

  bool zeros_fit_bytes(const Dequantization& parts, Encoding encoding) const {
    const std::optional<Value> integers =
        parts.zeros.size() == 1 && parts.offsets.empty() ? integer_source(parts.zeros[0]) : std::nullopt;
    if (!integers) return false;
    const Graph& target = *integers->graph;
    const Evaluator evaluator(target, [&](const std::string& name) { return target.stored.at(name).tensor; });
    const auto [low, high] = range_of(evaluator.evaluate(integers->id));
    return encoding.code == Code::kU4 ? low + encoding.shift >= 0 && high + encoding.shift <= 16
                                      : integers->dtype() == DType::kU8;
  }

  const Graph& graph_;
  std::vector<bool> known_;
  Evaluator evaluator_;
};

}  // namespace

Graph recognize_packing(const Graph& graph) { return Rewriter::run(graph, PackingFinder(graph)); }

}  // namespace ingot
