// Weights that stay packed: how they are built, and how the builder keeps them so.
#pragma once

#include <array>

#include "codegen/graph/build.h"
#include "codes.h"

namespace ingot {

inline constexpr std::array<std::string_view, 12> kCodingNames = {
    "bytes", "split", "join", "order", "sort", "bound", "scaled", "centred", "dot", "scales", "zeros", "codes"};

std::string_view name_of(Code code);
Code parse_code(const std::string& name);
int bits_of(Code code);
Expr row_bytes(Code code, Expr depth);

// What a Coding gives; nothing if the inputs do not suit it.
std::optional<std::pair<DType, Shape>> coding_type(const op::Coding& how, const std::vector<const Node*>& inputs);
Value coding(const op::Coding& how, const Values& inputs);

// `codes` has a byte for each. Scales and zeros have an element for each group of each row.
Value packed_weight(op::Packed how, Value codes, Value scales, std::optional<Value> zeros, DType dtype);
// Rounds to the nearest code, in groups along the last axis. Only kU4 has zeros.
Value quantized(Value weight, op::Packed how);
// A weight whose groups are not runs: `groups` has each column's. Its columns are packed in the order of their groups.
Value packed_by_groups(const op::Packed& how, Value codes, Value scales, std::optional<Value> zeros, Value groups,
                       DType dtype);
// For such a weight, the packed one and the order of its columns.
std::optional<std::pair<Value, Value>> sorted_columns(Value weight);

// Whether two weights can be the rows of one: both plain, or packed alike.
bool are_packed_alike(const Graph& graph, NodeId a, NodeId b);
// For the builder. Nothing where the result could not stay packed.
std::optional<Value> packed_view(Value x, const Shape& shape, const Index& index);
std::optional<Value> packed_cast(Value x, DType dtype);
std::optional<Value> packed_concat(const Values& parts, size_t axis);

// Whether tensor cores could take its codes as they are.
bool has_plain_bytes(const Node& node);

// The weight by plain operations on its bytes, for a reader that is no product.
Value spelt_out(Value x);

Tensor evaluate_coding(const op::Coding& how, const std::vector<Tensor>& inputs, DType dtype,
                       const std::vector<int64_t>& shape);
Tensor evaluate_folding(op::Coding::Kind kind, const std::vector<Tensor>& inputs, DType dtype,
                        const std::vector<int64_t>& shape);
Tensor evaluate_packed(const op::Packed& how, const std::vector<Tensor>& inputs, DType dtype,
                       const std::vector<int64_t>& shape);

}  // namespace ingot
