#include "codegen/graph/evaluate.h"

#include <algorithm>
#include <cstring>

#include "codegen/graph/packed.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

using Sizes = std::vector<int64_t>;

void for_each_index(const Sizes& shape, const std::function<void(const Sizes&)>& visit) {
  Sizes index(shape.size());
  for (int64_t left = element_count(shape); left > 0; --left) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0; index[axis] = 0) {
      if (++index[axis] < shape[axis]) break;
    }
  }
}

VariableValues axis_values(const Sizes& index) {
  return [&index](const Atom& atom) { return index.at(std::strtoul(atom.name.c_str() + 1, nullptr, 10)); };
}

template <size_t Width>
void copy_row(char* to, const char* from, int64_t count, int64_t stride) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * Width, from + i * stride * Width, Width);
}

auto row_copier(int64_t width) {
  return width == 1 ? copy_row<1> : (width == 2 ? copy_row<2> : (width == 4 ? copy_row<4> : copy_row<8>));
}

Sizes constants(const std::vector<Expr>& values) {
  const std::optional<Sizes> known = static_sizes(values);
  if (!known) bug("only nodes of fixed size can be evaluated");
  return *known;
}

Tensor evaluate_view(const Tensor& x, const Sizes& shape, Expr offset, Expr valid) {
  const int64_t width = byte_size(x.dtype);
  const int64_t available = element_count(x.shape);
  std::string bytes(element_count(shape) * width, '\0');
  char* out = bytes.data();
  for_each_index(shape, [&](const Sizes& index) {
    if (evaluate(valid, axis_values(index)) != 0) {
      const int64_t at = evaluate(offset, axis_values(index));
      require(at >= 0 && at < available, "a view reaches outside its tensor");
      std::memcpy(out, x.bytes.data() + at * width, width);
    }
    out += width;
  });
  return {x.dtype, shape, Bytes(std::move(bytes))};
}

// As evaluate_view, where `offset` and `valid` are those of a row's first element, and the others follow a step apart.
Tensor evaluate_rows(const Tensor& x, const Sizes& shape, Expr offset, int64_t step, Expr valid) {
  const int64_t width = byte_size(x.dtype);
  const int64_t available = element_count(x.shape);
  std::string bytes(element_count(shape) * width, '\0');
  char* out = bytes.data();
  for_each_index(Sizes(shape.begin(), shape.end() - 1), [&](const Sizes& index) {
    if (evaluate(valid, axis_values(index)) != 0) {
      const int64_t at = evaluate(offset, axis_values(index));
      const __int128 last = at + static_cast<__int128>(step) * (shape.back() - 1);
      require(at >= 0 && at < available && last >= 0 && last < available, "a view reaches outside its tensor");
      row_copier(width)(out, x.bytes.data() + at * width, shape.back(), step);
    }
    out += shape.back() * width;
  });
  return {x.dtype, shape, Bytes(std::move(bytes))};
}

Tensor evaluate_formula(Expr value, const Sizes& shape) {
  std::string bytes;
  const auto append = [&](auto number) { bytes.append(reinterpret_cast<const char*>(&number), sizeof number); };
  for_each_index(shape, [&](const Sizes& index) {
    value.is_real() ? append(evaluate_real(value, axis_values(index))) : append(evaluate(value, axis_values(index)));
  });
  return {value.is_real() ? DType::kF64 : DType::kI64, shape, Bytes(std::move(bytes))};
}

Tensor evaluate_concat(const std::vector<Tensor>& parts, size_t axis, DType dtype, const Sizes& shape) {
  const auto rows = static_cast<size_t>(element_count(Sizes(shape.begin(), shape.begin() + static_cast<int>(axis))));
  std::vector<Tensor> converted;
  converted.reserve(parts.size());
  for (const Tensor& part : parts) converted.push_back(evaluate_cast(part, dtype));
  std::string bytes;
  bytes.reserve(element_count(shape) * byte_size(dtype));
  for (size_t row = 0; row < rows; ++row) {
    for (const Tensor& part : converted) {
      const size_t length = part.bytes.size() / rows;
      bytes += part.bytes.view().substr(row * length, length);
    }
  }
  return {dtype, shape, Bytes(std::move(bytes))};
}

// Of two matrices, in float32. Only an adapter's low-rank product is ever worked out here, so the depth is small.
Tensor evaluate_product(const Tensor& a, const Tensor& b) {
  const auto floats = [](const Tensor& x) {
    std::vector<float> values(element_count(x.shape));
    std::ranges::copy(evaluate_cast(x, DType::kF32).bytes.view(), reinterpret_cast<char*>(values.data()));
    return values;
  };
  const int64_t columns = b.shape[0];
  const int64_t depth = b.shape[1];
  const std::vector<float> left = floats(a);
  const std::vector<float> right = floats(evaluate_strided(b.bytes, b.dtype, {depth, columns}, {1, depth}, 0));
  std::string bytes;
  bytes.reserve(a.shape[0] * columns * sizeof(float));
  for (int64_t m = 0; m < a.shape[0]; ++m) {
    std::vector<float> row(columns);
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t n = 0; n < columns; ++n) row[n] += left[m * depth + k] * right[k * columns + n];
    }
    bytes.append(reinterpret_cast<const char*>(row.data()), row.size() * sizeof(float));
  }
  return {DType::kF32, {a.shape[0], columns}, Bytes(std::move(bytes))};
}

}  // namespace

Tensor evaluate_strided(const Bytes& storage, DType dtype, const Sizes& shape, const Sizes& strides, int64_t start) {
  const int64_t width = byte_size(dtype);
  const int64_t count = element_count(shape);
  if (count == 0) return {dtype, shape, {}};
  require(strides.size() == shape.size(), "a tensor's strides do not match its rank");
  __int128 lowest = start;
  __int128 highest = start;
  bool dense = true;
  int64_t dense_stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; dense_stride *= shape[axis]) {
    (strides[axis] < 0 ? lowest : highest) += static_cast<__int128>(strides[axis]) * (shape[axis] - 1);
    dense &= shape[axis] == 1 || strides[axis] == dense_stride;
  }
  require(lowest >= 0 && highest < static_cast<int64_t>(storage.size()) / width,
          "a tensor reaches outside its storage");
  if (dense) return {dtype, shape, storage.slice(start * width, count * width)};

  const auto copy = row_copier(width);
  std::string bytes(count * width, '\0');
  char* out = bytes.data();
  for_each_index(Sizes(shape.begin(), shape.end() - 1), [&](const Sizes& index) {
    int64_t at = start;
    for (size_t axis = 0; axis < index.size(); ++axis) at += index[axis] * strides[axis];
    copy(out, storage.data() + at * width, shape.back(), strides.back());
    out += shape.back() * width;
  });
  return {dtype, shape, Bytes(std::move(bytes))};
}

bool can_evaluate(const Node& node) {
  bool fixed = static_sizes(node.shape).has_value();
  const auto check = [&](Expr e) { for_each_variable(e, [&](const Atom& a) { fixed &= a.kind == AtomKind::kIndex; }); };
  if (const auto* known = node.as<op::Formula>()) check(known->value);
  if (const auto* seen = node.as<op::View>()) {
    std::ranges::for_each(seen->index, check);
    check(seen->valid);
  }
  return fixed && node.is<op::Weight, op::Constant, op::Formula, op::Elementwise, op::Cast, op::View, op::Concat,
                          op::Coding, op::Packed>();
}

Evaluator::Evaluator(const Graph& graph, StoredTensors stored, std::function<void(NodeId)> on_overflow)
    : graph_(graph), stored_(std::move(stored)), on_overflow_(std::move(on_overflow)), users_(graph.users()) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto* seen = graph[id].as<op::View>();
    if (seen == nullptr) continue;
    const Expr offset = flatten(seen->index, graph[graph[id].inputs[0]].shape);
    view_offsets_.emplace(id, offset);
    const std::optional<Strided> strided = as_strided(offset, graph[id].shape.size());
    if (strided && seen->valid.constant()) view_strides_.emplace(id, *strided);
    if (graph[id].shape.empty() || element_count(graph[id].shape) == 0) continue;
    const std::string last = axis_name(graph[id].shape.size() - 1);
    const std::optional<Linear> row = linear_in(offset, last);
    if (row && row->slope.constant() && !mentions(seen->valid, last)) view_rows_.emplace(id, *row);
  }
}

Tensor Evaluator::evaluate(NodeId id) const {
  std::map<NodeId, Tensor> shared;
  return evaluate_cast(evaluate(id, shared), graph_[id].dtype);
}

Tensor Evaluator::evaluate(NodeId id, std::map<NodeId, Tensor>& shared) const {
  if (const auto found = shared.find(id); found != shared.end()) return found->second;
  std::vector<Tensor> inputs;
  for (const NodeId input : graph_[id].inputs) inputs.push_back(evaluate(input, shared));
  Tensor result = compute(id, inputs);
  if (users_[id].size() > 1) shared.emplace(id, result);
  return result;
}

Tensor Evaluator::compute(NodeId id, const std::vector<Tensor>& inputs) const {
  const Node& node = graph_[id];
  const Sizes shape = constants(node.shape);
  if (const auto* weight = node.as<op::Weight>()) return stored_(weight->name);
  if (const auto* known = node.as<op::Formula>())
    return evaluate_cast(evaluate_formula(known->value, shape), node.dtype);
  if (const auto* each = node.as<op::Elementwise>()) return evaluate_elementwise(each->op, inputs, node.dtype);
  if (const auto* change = node.as<op::Cast>(); change != nullptr && change->bits_of)
    return {node.dtype, shape, evaluate_cast(inputs[0], *change->bits_of).bytes};
  if (node.is<op::Cast>() && on_overflow_ && overflows(inputs[0], node.dtype)) on_overflow_(id);
  if (const auto* change = node.as<op::Cast>()) return evaluate_cast(inputs[0], node.dtype, change->saturate);
  if (const auto* parts = node.as<op::Concat>()) return evaluate_concat(inputs, parts->axis, node.dtype, shape);
  if (node.is<op::Matmul>()) return evaluate_product(inputs[0], inputs[1]);
  if (const auto* how = node.as<op::Coding>()) return evaluate_coding(*how, inputs, node.dtype, shape);
  if (const auto* how = node.as<op::Packed>()) return evaluate_packed(*how, inputs, node.dtype, shape);
  if (const auto* known = node.as<op::Constant>()) {
    const Tensor one = scalar_tensor(known->value, node.dtype);
    return evaluate_strided(one.bytes, one.dtype, shape, Sizes(shape.size(), 0), 0);
  }
  ensure(node.is<op::View>(), "{} cannot be evaluated at compile time", describe(node.op));
  const auto strided = view_strides_.find(id);
  if (strided == view_strides_.end()) {
    const Expr valid = node.as<op::View>()->valid;
    const auto row = view_rows_.find(id);
    if (row == view_rows_.end()) return evaluate_view(inputs[0], shape, view_offsets_.at(id), valid);
    return evaluate_rows(inputs[0], shape, row->second.rest, constants({row->second.slope})[0], valid);
  }
  return evaluate_strided(inputs[0].bytes, inputs[0].dtype, shape, constants(strided->second.strides),
                          constants({strided->second.start})[0]);
}

}  // namespace ingot
