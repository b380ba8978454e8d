#include "codegen/frontends/call.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "codegen/graph/counts.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

template <class T>
const T& expect(const Argument& argument, std::string_view name, const char* kind) {
  const T* value = std::get_if<T>(&argument);
  if (value == nullptr) fail("its argument '{}' must be {}", name, kind);
  return *value;
}

int64_t fixed(Expr value, std::string_view name) {
  const std::optional<int64_t> known = value.constant();
  if (!known) fail("its argument '{}' must not depend on a dynamic size", name);
  return *known;
}

DType promote(DType a, DType b) {
  if (is_half(a) && is_half(b) && a != b) return DType::kF32;
  if (std::set{a, b} == std::set{DType::kU8, DType::kI8}) return DType::kI16;
  return wider(a, b);
}

int category(DType type) { return is_float(type) ? 2 : static_cast<int>(type != DType::kBool); }

}  // namespace

bool TensorType::is_contiguous() const {
  Expr expected = 1;
  // The recorded strides say max(1, size), which differs only for an empty tensor.
  Expr expected_if_empty = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != expected && strides[axis] != expected_if_empty) return false;
    expected = expected * shape[axis];
    expected_if_empty = expected_if_empty * (shape[axis].atom() != nullptr ? shape[axis] : max(shape[axis], 1));
  }
  return true;
}

Shape TensorType::shape_of_value() const {
  Shape all = shape;
  if (is_complex) all.emplace_back(2);
  return all;
}

Expr unknown_size(const std::string& symbol) { return Expr::size("?" + symbol, {}); }

bool is_unknown(Expr size) {
  bool found = false;
  for_each_variable(size, [&](const Atom& variable) { found |= variable.name.starts_with('?'); });
  return found;
}

size_t normalize_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(std::max<size_t>(rank, 1));
  require(axis >= -count && axis < count, "axis {} does not exist at rank {}", axis, rank);
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

const TensorType& Call::result(size_t position) const {
  if (position >= results.size() || !results[position]) fail("its result {} is not a tensor", position);
  return *results[position];  // NOLINT(bugprone-unchecked-optional-access)
}

const Call::Named* Call::find(std::string_view name) const {
  const auto found = std::ranges::find(arguments, name, &Named::name);
  return found != arguments.end() && found->value.index() != 0 ? &*found : nullptr;
}

bool Call::has(std::string_view name) const { return find(name) != nullptr; }

bool Call::is_complex(std::string_view name) const {
  return has(name) && std::ranges::count(find(name)->is_complex, true) > 0;
}

void Call::ignore(std::string_view name) const {
  if (has(name)) find(name)->read = true;
}

const Argument& Call::at(size_t position) const {
  require(position < arguments.size(), "it has too few arguments");
  arguments[position].read = true;
  return arguments[position].value;
}

const Argument& Call::at(std::string_view name) const {
  require(has(name), "its argument '{}' is missing", name);
  ignore(name);
  return find(name)->value;
}

Value Call::self() const { return expect<Value>(at(0), "self", "a tensor"); }
Value Call::tensor(std::string_view name) const { return expect<Value>(at(name), name, "a tensor"); }

std::optional<Value> Call::optional_tensor(std::string_view name) const {
  return has(name) ? std::optional(tensor(name)) : std::nullopt;
}

OptionalValues Call::optional_tensors(std::string_view name) const {
  return expect<OptionalValues>(at(name), name, "a list of tensors");
}

Values Call::tensors(std::string_view name) const {
  Values values;
  for (const std::optional<Value>& value : optional_tensors(name)) {
    if (!value) fail("its argument '{}' must not hold None", name);
    values.push_back(*value);
  }
  require(!values.empty(), "its argument '{}' is empty", name);
  return values;
}

Value Call::as_tensor(const Argument& argument, DType dtype) const {
  if (const auto* number = std::get_if<Scalar>(&argument)) return constant(graph(), dtype, {}, *number);
  if (const auto* size = std::get_if<Expr>(&argument)) return formula(graph(), dtype, {}, *size);
  return cast(expect<Value>(argument, "operand", "a tensor or a number"), dtype);
}

Value Call::operand(std::string_view name, DType dtype, double fallback) const {
  return has(name) ? operand(name, dtype) : constant(graph(), dtype, {}, fallback);
}

DType Call::common_type(const std::vector<Argument>& operands) {
  // Tensors with axes outrank those without, which outrank numbers, unless the lesser is of a higher category.
  std::array<std::optional<DType>, 3> by_rank;
  for (const Argument& argument : operands) {
    const auto* tensor = std::get_if<Value>(&argument);
    const auto* number = std::get_if<Scalar>(&argument);
    const auto* size = std::get_if<Expr>(&argument);
    const bool real = (number != nullptr && number->index() == 1) || (size != nullptr && size->is_real());
    const DType type = tensor != nullptr ? tensor->dtype() : (real ? DType::kF32 : DType::kI64);
    std::optional<DType>& slot = by_rank[tensor == nullptr ? 2 : static_cast<int>(tensor->rank() == 0)];
    slot = promote(slot.value_or(type), type);
  }
  std::optional<DType> result;
  for (const std::optional<DType>& type : by_rank) {
    if (type && (!result || category(*type) > category(*result))) result = type;
  }
  return result.value_or(DType::kF32);
}

Expr Call::size(std::string_view name, std::optional<Expr> fallback) const {
  const Expr exact = number(name, fallback);
  if (exact.range().high <= -Range::kUnbounded || exact == INT64_MIN) return -Range::kUnbounded;
  return exact.range().low >= Range::kUnbounded ? Range::kUnbounded : exact;
}

Expr Call::number(std::string_view name, std::optional<Expr> fallback) const {
  if (!has(name) && fallback) return *fallback;
  if (const auto* symbolic = std::get_if<Expr>(&at(name))) return *symbolic;
  if (const auto* tensor = std::get_if<Value>(&at(name)); tensor != nullptr && !is_float(tensor->dtype()))
    return add_count(*tensor, {}, {});
  const Scalar number = expect<Scalar>(at(name), name, "a number that does not depend on data");
  if (std::holds_alternative<double>(number)) return Expr::real(std::get<double>(number));
  return std::get<int64_t>(number);
}

std::vector<Expr> Call::sizes(std::string_view name) const {
  if (!has(name)) return {};
  const auto* list = std::get_if<std::vector<Expr>>(&at(name));
  return list != nullptr ? *list : std::vector{size(name)};
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return fixed(size(name, fallback), name);
}

std::vector<int64_t> Call::integers(std::string_view name, size_t count, std::optional<int64_t> fallback) const {
  std::vector<int64_t> values;
  for (const Expr& value : sizes(name)) values.push_back(fixed(value, name));
  if (values.empty() && fallback) values = {*fallback};
  if (values.size() == 1 && count > 1) values.resize(count, int64_t{values[0]});
  require(count == 0 || values.size() == count, "its argument '{}' must have {} entries", name, count);
  return values;
}

double Call::real(std::string_view name, std::optional<double> fallback) const {
  return !has(name) && fallback ? *fallback : as_double(expect<Scalar>(at(name), name, "a fixed number"));
}

std::vector<double> Call::reals(std::string_view name) const {
  return has(name) ? expect<std::vector<double>>(at(name), name, "a list of fixed numbers") : std::vector<double>{};
}

std::string Call::text(std::string_view name, std::string_view fallback) const {
  return has(name) ? expect<std::string>(at(name), name, "a string") : std::string(fallback);
}

size_t Call::axis(std::string_view name, size_t rank, std::optional<int64_t> fallback) const {
  return normalize_axis(integer(name, fallback), rank);
}

Axes Call::axes(std::string_view name, size_t rank) const {
  Axes axes;
  for (const int64_t axis : integers(name)) axes.push_back(normalize_axis(axis, rank));
  if (axes.empty() || rank == 0) {
    axes.resize(rank);
    std::iota(axes.begin(), axes.end(), 0);
  }
  return axes;
}

}  // namespace ingot
