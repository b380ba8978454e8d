#include "codegen/frontends/onnx/site.h"

#include <algorithm>
#include <cstring>

#include "codegen/frontends/call.h"
#include "codegen/frontends/onnx/tensors.h"
#include "codegen/graph/counts.h"
#include "codegen/graph/evaluate.h"
#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/quantising.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot::onnx {

namespace {

Value add_weight(Graph& graph, std::string name, const Tensor& tensor, bool is_parameter) {
  const auto is_taken = [&] {
    return graph.stored.contains(name) && graph.stored.at(name).tensor.bytes.data() != tensor.bytes.data();
  };
  if (is_taken()) name += fmt::format("#{}", graph.stored.size());
  graph.stored[name] = {tensor, is_parameter};
  return add_node(graph, op::Weight{name}, {}, tensor.dtype, to_shape(tensor.shape));
}

bool is_uniform(const Tensor& tensor) {
  const std::string_view bytes = tensor.bytes.view();
  const auto width = static_cast<size_t>(byte_size(tensor.dtype));
  return bytes.empty() || bytes.substr(width) == bytes.substr(0, bytes.size() - width);
}

bool counts_up(const Tensor& tensor) {
  const int64_t count = element_count(tensor.shape);
  if (tensor.dtype != DType::kI64 || count < 2) return false;
  for (int64_t i = 0; i < count; ++i) {
    if (std::memcmp(tensor.bytes.view().substr(i * sizeof i).data(), &i, sizeof i) != 0) return false;
  }
  return true;
}

}  // namespace

Value Importing::literal(const Tensor& tensor) {
  const int64_t count = element_count(tensor.shape);
  if (counts_up(tensor)) return reshape(positions(graph, {count}, 0), to_shape(tensor.shape));
  if (is_uniform(tensor))
    return constant(graph, tensor.dtype, to_shape(tensor.shape), count == 0 ? Scalar(0.0) : first_element(tensor));
  return add_weight(graph, *literals.insert(fmt::format("literal.{}", literals.size())).first, tensor, false);
}

Value Importing::stored(const Bytes& message, bool is_literal) {
  const StoredValues values = read_tensor(message, folder);
  const Tensor& tensor = values.tensor;
  // Exporters store their own scalars, shapes, positions and masks beside the trained weights.
  const int64_t count = element_count(tensor.shape);
  const bool holds_sizes =
      tensor.shape.size() == 1 && count <= 16 && !is_float(tensor.dtype) && byte_size(tensor.dtype) >= 4;
  const bool may_be_mask =
      tensor.dtype == DType::kBool || tensor.dtype == DType::kI64 || (tensor.shape.size() == 4 && tensor.shape[1] == 1);
  const bool is_plain = counts_up(tensor) || (may_be_mask && is_uniform(tensor));
  const bool is_fixed = is_literal || tensor.shape.empty() || count == 0 || holds_sizes || is_plain;
  if (is_fixed && !is_literal && graph.stored.try_emplace(values.name, StoredTensor{tensor}).second)
    foldable.insert(values.name);
  const Value x = is_fixed ? literal(tensor) : add_weight(graph, values.name, tensor, true);
  if (values.code != kUnsignedNibbles && values.code != kSignedNibbles) return x;
  const Value nibbles = slice(unpack_bits(x, 4, values.code == kSignedNibbles), 0, 0, element_count(values.shape));
  const Value shaped = reshape(nibbles, to_shape(values.shape));
  nibble_types[shaped.id] = values.code;
  return shaped;
}

int64_t fixed_number(Expr number) {
  require(number.constant().has_value(),
          "it needs a fixed integer where it has one that varies; make that input an initializer");
  return number.constant().value_or(0);
}

Items as_items(const Values& tensors) {
  Items items;
  for (const Value& x : tensors) items.push_back({x.graph != nullptr ? std::optional(x) : std::nullopt});
  return items;
}

Values as_tensors(const Items& items) {
  Values tensors;
  for (const Item& item : items) {
    if (!item.tensor) fail("a sequence or an optional stands where only a tensor can");
    tensors.push_back(*item.tensor);
  }
  return tensors;
}

Value Site::operator[](size_t input) const {
  require(has(input), "its input {} is missing", input);
  return as_tensors({inputs[input]})[0];
}

Value Site::or_number(size_t input, DType dtype, double fallback) const {
  return has(input) ? cast((*this)[input], dtype) : constant(graph(), dtype, {}, fallback);
}

Values Site::tensors(size_t first) const {
  Values all;
  for (size_t i = first; i < inputs.size(); ++i) all.push_back((*this)[i]);
  return all;
}

const Values& Site::sequence(size_t input) const {
  const std::optional<Values>& items = inputs.at(input).sequence;
  if (!items) fail("its input {} must be a sequence", input);
  return *items;
}

Elements Site::numbers(size_t input) const {
  constexpr int64_t kMostCounts = 64;
  const Value x = (*this)[input];
  Elements all = model.known.of(x).value_or(Elements());
  if (const auto* weight = x->as<op::Weight>()) model.foldable.insert(weight->name);
  const int64_t count = fixed_number(element_count(x.shape()));
  require(std::ssize(all) == count || (!is_float(x.dtype()) && count <= kMostCounts),
          "its input {} must not depend on data; make it an initializer", input);
  while (std::ssize(all) < count) {
    const Value one = pick(flattened(x), 0, std::ssize(all));
    const std::optional<Elements>& own = model.known.of(one);
    all.push_back(own ? own->at(0) : add_count(one, {}, {}));
  }
  for (Expr& number : all) {
    if (const std::optional<int64_t> value = number.constant())
      number = std::clamp(*value, -Range::kUnbounded, Range::kUnbounded);
  }
  return all;
}

std::vector<int64_t> Site::fixed(size_t input) const {
  std::vector<int64_t> all;
  for (const Expr& number : numbers(input)) all.push_back(fixed_number(number));
  return all;
}

Elements Site::numbers(const std::string& name, size_t input) const {
  if (!has(name)) return has(input) ? numbers(input) : Elements();
  Elements all;
  for (const int64_t value : attribute(name).integers)
    all.emplace_back(std::clamp(value, -Range::kUnbounded, Range::kUnbounded));
  for (const double value : attribute(name).reals) all.push_back(Expr::real(value));
  return all;
}

Axes Site::axes(size_t input, size_t rank) const {
  Axes all;
  for (const Expr& axis : numbers("axes", input)) {
    const size_t own = normalize_axis(fixed_number(axis), rank);
    require(own < rank && std::ranges::count(all, own) == 0, "its axes repeat, or do not exist");
    all.push_back(own);
  }
  return all;
}

const Attribute& Site::attribute(const std::string& name) const {
  require(has(name), "its attribute '{}' is missing", name);
  ignore(name);
  return attributes.at(name);
}

int64_t Site::integer(const std::string& name, std::optional<int64_t> fallback) const {
  if (!has(name) && fallback) return *fallback;
  return integers(name, 1, attribute(name).integers.at(0))[0];
}

std::vector<int64_t> Site::integers(const std::string& name, size_t count, int64_t fallback) const {
  const std::vector<int64_t> all = has(name) ? attribute(name).integers : std::vector(count, fallback);
  require(all.size() == count, "its attribute '{}' must have {} entries", name, count);
  require(std::ranges::all_of(all, [](int64_t value) { return value >= INT32_MIN && value <= INT32_MAX; }),
          "its attribute '{}' is too large", name);
  return all;
}

double Site::real(const std::string& name, std::optional<double> fallback) const {
  return !has(name) && fallback ? *fallback : attribute(name).reals.at(0);
}

size_t Site::choice(const std::string& name, std::string_view choices) const {
  if (!has(name)) return 0;
  const std::vector<std::string> all = split(choices, ' ');
  const auto found = std::ranges::find(all, attribute(name).texts.at(0));
  require(found != all.end(), "its {} '{}' is not supported", name, attribute(name).texts[0]);
  return found - all.begin();
}

size_t Site::axis(size_t rank, std::optional<int64_t> fallback, const std::string& name) const {
  require(rank > 0, "it needs a tensor with axes");
  return normalize_axis(integer(name, fallback), rank);
}

DType Site::type(const std::string& name, std::optional<DType> fallback) const {
  return fallback && integer(name, 0) == 0 ? *fallback : element_type(integer(name));
}

Items Site::run(const std::string& name, const Items& arguments) const {
  require(attribute(name).body != nullptr, "its attribute '{}' must be a graph", name);
  return run_body(*attribute(name).body, arguments);
}

}  // namespace ingot::onnx
