// One node of the file, as its lowering sees it.
#pragma once

#include <functional>
#include <set>

#include "codegen/frontends/onnx/known.h"
#include "codegen/frontends/onnx/messages.h"

namespace ingot::onnx {

// A tensor, a sequence of them whose length is known, or neither for an input that is left out.
struct Item {
  std::optional<Value> tensor = {};
  std::optional<Values> sequence = {};
};
using Items = std::vector<Item>;

// What all of a model's nodes share.
struct Importing {
  Graph graph;
  Path folder;
  KnownElements known = {};
  // Integers of 4 bits are held in 8. This has the type that the file gives them.
  std::map<NodeId, int64_t> nibble_types = {};

  // A tensor from the file. Literals are no part of a checkpoint.
  Value stored(const Bytes& message, bool is_literal);
  Value literal(const Tensor& tensor);
  std::set<std::string> literals = {};
  std::set<std::string> foldable = {};
};

// Reading an attribute marks it as understood; a node with one that nothing read is refused.
class Site {
 public:
  Importing& model;
  const Operation& operation;
  Attributes attributes;
  Items inputs;
  int64_t opset;
  // Builds the nodes of a graph in an attribute, which may read the names around it.
  std::function<Items(const Body&, const Items&)> run_body;
  mutable std::set<std::string> read = {};

  Graph& graph() const { return model.graph; }
  size_t outputs() const { return operation.outputs.size(); }
  bool wants(size_t output) const { return output < outputs() && !operation.outputs[output].empty(); }

  bool has(size_t input) const { return input < inputs.size() && (inputs[input].tensor || inputs[input].sequence); }
  Value operator[](size_t input) const;
  // In the type that it is computed in.
  Value wide(size_t input = 0) const { return to_compute_type((*this)[input]); }
  std::optional<Value> optional(size_t input) const {
    return has(input) ? std::optional((*this)[input]) : std::nullopt;
  }
  Value or_number(size_t input, DType dtype, double fallback) const;
  Values tensors(size_t first = 0) const;
  const Values& sequence(size_t input) const;

  // An input's elements. Integers that depend on data become counts, and huge ones are clamped.
  Elements numbers(size_t input) const;
  Expr number(size_t input) const { return numbers(input).at(0); }
  std::vector<int64_t> fixed(size_t input) const;
  // What older opsets have as an attribute, and newer ones as an input. Empty if there is neither.
  Elements numbers(const std::string& name, size_t input) const;
  Axes axes(size_t input, size_t rank) const;

  bool has(const std::string& name) const { return attributes.contains(name); }
  void ignore(const std::string& name) const { read.insert(name); }
  const Attribute& attribute(const std::string& name) const;
  int64_t integer(const std::string& name, std::optional<int64_t> fallback = {}) const;
  bool flag(const std::string& name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  std::vector<int64_t> integers(const std::string& name, size_t count, int64_t fallback) const;
  double real(const std::string& name, std::optional<double> fallback = {}) const;
  // Its place among `choices`, which are separated by spaces. The first is the default.
  size_t choice(const std::string& name, std::string_view choices) const;
  size_t axis(size_t rank, std::optional<int64_t> fallback, const std::string& name = "axis") const;
  DType type(const std::string& name, std::optional<DType> fallback = {}) const;
  Items run(const std::string& name, const Items& arguments) const;
};

int64_t fixed_number(Expr number);
Items as_items(const Values& tensors);
Values as_tensors(const Items& items);

}  // namespace ingot::onnx
