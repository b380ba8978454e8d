#include "codegen/frontends/checkpoint/quantised.h"

#include <algorithm>

#include "codegen/graph/evaluate.h"
#include "codegen/graph/packed.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

Value transposed(Value matrix) { return transpose(matrix, 0, 1); }

class LayerReader {
 public:
  LayerReader(Graph& graph, const Shards& shards, const Json& recipe, DType dtype)
      : graph_(graph),
        shards_(shards),
        parts_(recipe.at("parts")),
        dtype_(dtype),
        shape_(to_shape(recipe.at("shape"))),
        rows_(shape_.end()[-2]),
        bits_(recipe.at("bits")),
        block_rows_(recipe.at("block").at(0)),
        how_{.code = bits_ == 4 ? Code::kU4 : Code::kU8,
             .group = recipe.at("block").at(1),
             .rounds_input = recipe.at("rounds_input")},
        groups_(ceil_div(shape_.back(), how_.group)) {}

  // Words run down the inputs. The first version holds each zero less one.
  Value gptq(bool is_second_version) const {
    const Value codes = fields(transposed(part("codes", DType::kI32, {words(shape_[1]), rows_})), shape_[1]);
    Value zeros = transposed(fields(part("zeros", DType::kI32, {groups_, words(rows_)}), rows_));
    if (!is_second_version)
      zeros = apply(ScalarOp::bit_and, {zeros + 1, constant_like(zeros, int64_t{(1 << bits_) - 1})});
    return packed(how_, codes, transposed(floats("scales", {groups_, rows_})), zeros);
  }

  // Words run across the outputs, the even ones first.
  Value awq() const {
    const auto by_output = [&](const char* role, Expr height) {
      const Value nibbles = fields(part(role, DType::kI32, {height, words(rows_)}), rows_);
      const Index at = axis_variables({rows_, height});
      return view(nibbles, {rows_, height},
                  {at[1], floor_div(at[0], 8) * 8 + mod(floor_div(at[0], 2), 4) + mod(at[0], 2) * 4});
    };
    return packed(how_, by_output("codes", shape_[1]), transposed(floats("scales", {groups_, rows_})),
                  by_output("zeros", groups_));
  }

  // Words run along the inputs, and hold each level plus half the range.
  Value packed_rows() const {
    op::Packed how = how_;
    how.zero = 1 << (bits_ - 1);
    std::optional<Value> zeros;
    if (parts_.contains("zeros") && shards_.tensor(parts_.at("zeros")).dtype == DType::kI32) {
      const Value stored = part("zeros", DType::kI32, {words(rows_), groups_});
      zeros = transposed(fields(transposed(stored), rows_));
    } else if (parts_.contains("zeros")) {
      zeros = cast(by_blocks("zeros"), DType::kF32) + static_cast<double>(how.zero);
    }
    return packed(how, fields(part("codes", DType::kI32, {rows_, words(shape_[1])}), shape_[1]), scales_by_blocks(),
                  zeros);
  }

  Value rows() const {
    const DType type = shards_.tensor(parts_.at("codes")).dtype;
    require(type == DType::kI8 || type == DType::kF8E4M3, "'{}' is {}, and only I8 and F8_E4M3 are read with scales",
            parts_.at("codes").get<std::string>(), info(type).safetensors_name);
    op::Packed how = how_;
    how.code = type == DType::kI8 ? Code::kI8 : Code::kE4M3;
    const Value codes = part("codes", type, shape_);
    return packed(how, parts_.contains("groups") ? bit_cast(codes, DType::kU8) : codes, scales_by_blocks(),
                  parts_.contains("zeros") ? std::optional(by_blocks("zeros")) : std::nullopt);
  }

  // A scale is an exponent alone.
  Value mxfp4() const {
    const Value blocks = part("codes", DType::kU8, {shape_[0], rows_, groups_, 16});
    const Value codes = coding({op::Coding::kSplit}, {reshape(blocks, {shape_[0], rows_, groups_ * 16})});
    const Value exponents = cast(part("scales", DType::kU8, {shape_[0], rows_, groups_}), DType::kI16);
    return packed_weight({Code::kE2M1, how_.group}, codes, bit_cast(exponents * 128, DType::kBF16), std::nullopt,
                         dtype_);
  }

 private:
  Expr words(Expr count) const { return ceil_div(count * bits_, 32); }

  Value part(const char* role, DType dtype, const Shape& shape) const {
    const Value value = shards_.stored(graph_, parts_.at(role));
    require(value.dtype() == dtype && value.shape() == shape, "'{}' is {}, and quantization_config needs {}",
            parts_.at(role).get<std::string>(), describe_type(value.dtype(), value.shape()),
            describe_type(dtype, shape));
    return value;
  }

  Value floats(const char* role, const Shape& shape) const {
    const DType dtype = shards_.tensor(parts_.at(role)).dtype;
    return part(role, is_float(dtype) ? dtype : dtype_, shape);
  }

  // The first `count` of each row's fields, from the low bits up, in a byte each.
  Value fields(Value words, Expr count) const {
    const Value bytes = coding({op::Coding::kBytes}, {words});
    return slice(bits_ == 4 ? coding({op::Coding::kSplit}, {bytes}) : bytes, 1, 0, count);
  }

  // One for each group of each row.
  Value by_blocks(const char* role) const {
    const Shape blocks = {ceil_div(rows_, block_rows_), groups_};
    const Value stored = shards_.stored(graph_, parts_.at(role));
    const Value own = stored.rank() == 2 ? part(role, stored.dtype(), blocks) : reshape(stored, blocks);
    const Index at = axis_variables({rows_, groups_});
    return view(own, {rows_, groups_}, {floor_div(at[0], block_rows_), at[1]});
  }

  Value scales_by_blocks() const {
    const Value scales = by_blocks("scales");
    require(is_float(scales.dtype()), "'{}' is {}, and scales must be floats", parts_.at("scales").get<std::string>(),
            scales.dtype());
    return scales;
  }

  // Nothing if each group is a run. Layers that read one input share their order, and then their gathered input too.
  std::optional<Value> shuffled_groups() const {
    if (!parts_.contains("groups")) return std::nullopt;
    const std::string name = parts_.at("groups");
    const Tensor& own = shards_.tensor(name);
    part("groups", is_float(own.dtype) ? DType::kI32 : own.dtype, {shape_[1]});
    const Tensor keys = evaluate_cast(own, DType::kI64);
    std::vector<int64_t> in_order(element_count(own.shape));
    for (int64_t k = 0; k < std::ssize(in_order); ++k) in_order[k] = k / how_.group;
    if (keys.bytes.view() == std::string_view(reinterpret_cast<const char*>(in_order.data()), keys.bytes.size()))
      return std::nullopt;
    return shards_.first_with_contents(graph_, name);
  }

  Value packed(const op::Packed& how, Value codes, Value scales, std::optional<Value> zeros) const {
    const std::optional<Value> groups = shuffled_groups();
    return groups ? packed_by_groups(how, codes, scales, zeros, *groups, dtype_)
                  : packed_weight(how, codes, scales, zeros, dtype_);
  }

  Graph& graph_;
  const Shards& shards_;
  const Json& parts_;
  DType dtype_;
  Shape shape_;
  Expr rows_;
  int bits_;
  int64_t block_rows_;
  op::Packed how_;
  Expr groups_;
};

}  // namespace

Value read_quantised(Graph& graph, const Shards& shards, const Json& recipe, DType dtype) {
  const LayerReader layer(graph, shards, recipe, dtype);
  const std::string format = recipe.at("format");
  if (format.starts_with("gptq")) return layer.gptq(format == "gptq_v2");
  if (format == "awq") return layer.awq();
  if (format == "mxfp4") return layer.mxfp4();
  return format == "rows" ? layer.rows() : layer.packed_rows();
}

}  // namespace ingot
