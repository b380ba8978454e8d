#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "codegen/graph/build.h"
#include "codegen/graph/math/indexing.h"

namespace ingot {

// What the export recorded of a tensor. The layout matters only where it decides what aliases what.
struct TensorType {
  DType dtype;
  Shape shape;
  std::vector<Expr> strides;
  Expr offset;
  std::string device = {};
  // Its value then has `dtype` for both parts, and one more axis than `shape`; see graph/math/complex.h.
  bool is_complex = false;

  bool is_contiguous() const;
  Shape shape_of_value() const;
};

// A recorded size that depends on data stands for nothing until the operator that makes it has been lowered.
Expr unknown_size(const std::string& symbol);
bool is_unknown(Expr size);

// A Scalar is a number written in the program; an Expr is one that depends on sizes.
using Argument = std::variant<std::monostate, Value, OptionalValues, Scalar, Expr, std::vector<Expr>,
                              std::vector<double>, std::string, DType>;

// One use of an operator. The export leaves out arguments at their default, so readers supply it.
// Reading an argument marks it as understood; a call with one that nothing read is refused.
class Call {
 public:
  struct Named {
    std::string name;
    Argument value;
    // For the value, or for each of a list's.
    std::vector<bool> is_complex = {};
    mutable bool read = false;
  };

  Graph* graph_pointer = nullptr;
  std::string overload;
  std::vector<Named> arguments;
  // One for each result; nothing for a result that is not a tensor.
  std::vector<std::optional<TensorType>> results;
  std::optional<TensorType> first_argument_type;

  // Its tensors have no names but their order, and no types are recorded for its results.
  bool is_positional = false;

  // Set by a lowering whose result is a view in other cases, but not in this one.
  mutable bool computes = false;
  // Results that keep the type and shape that they are lowered to, since some versions of PyTorch record them wrongly.
  mutable std::vector<size_t> misrecorded = {};

  Graph& graph() const { return *graph_pointer; }
  const TensorType& result(size_t position = 0) const;
  DType result_dtype() const { return result().dtype; }

  // Whether the argument is given and is not None.
  bool has(std::string_view name) const;
  bool is_complex(std::string_view name) const;
  void ignore(std::string_view name) const;
  const Argument& at(size_t position) const;
  const Argument& at(std::string_view name) const;

  // The first argument, whatever its name.
  Value self() const;
  bool self_is_complex() const { return first_argument_type && first_argument_type->is_complex; }
  Value tensor(std::string_view name) const;
  std::optional<Value> optional_tensor(std::string_view name) const;
  OptionalValues optional_tensors(std::string_view name) const;
  Values tensors(std::string_view name) const;

  // A tensor or a number, as a tensor of the given type.
  Value as_tensor(const Argument& argument, DType dtype) const;
  Value operand(std::string_view name, DType dtype) const { return as_tensor(at(name), dtype); }
  Value operand(std::string_view name, DType dtype, double fallback) const;
  // The type that PyTorch's promotion gives for these arguments.
  static DType common_type(const std::vector<Argument>& operands);

  Expr size(std::string_view name, std::optional<Expr> fallback = {}) const;
  // As `size`, for a value. A size or a position is clamped, since "no limit" is written as the largest integer.
  Expr number(std::string_view name, std::optional<Expr> fallback = {}) const;
  std::vector<Expr> sizes(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  // A list of one stands for `count` copies, and an empty or missing one for `fallback`.
  std::vector<int64_t> integers(std::string_view name, size_t count = 0, std::optional<int64_t> fallback = {}) const;
  double real(std::string_view name, std::optional<double> fallback = {}) const;
  std::vector<double> reals(std::string_view name) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  std::string text(std::string_view name, std::string_view fallback = "") const;

  // Counts negative axes from the end.
  size_t axis(std::string_view name, size_t rank, std::optional<int64_t> fallback = {}) const;
  // One axis or a list; all of them where there is none.
  Axes axes(std::string_view name, size_t rank) const;

 private:
  const Named* find(std::string_view name) const;
};

size_t normalize_axis(int64_t axis, size_t rank);

}  // namespace ingot
