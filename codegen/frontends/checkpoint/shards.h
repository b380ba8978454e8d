// A checkpoint's tensors, mapped and not read.
#pragma once

#include "codegen/graph/build.h"
#include "codegen/support/json.h"

namespace ingot {

class Shards {
 public:
  explicit Shards(const std::vector<std::string>& files);

  bool has(const std::string& name) const { return tensors_.contains(name); }
  const Tensor& tensor(const std::string& name) const;
  Value stored(Graph& graph, const std::string& name) const;
  // The first tensor that was asked for in this way, of those that are equal to the named one.
  Value first_with_contents(Graph& graph, const std::string& name) const;
  // A parameter as the exporter's recipe makes it: a tensor's name, a quantised layer, or a rearrangement of others.
  Value parameter(Graph& graph, const std::string& name, const Json& recipe, DType dtype, const Shape& shape) const;

 private:
  Value follow(Graph& graph, const Json& recipe, DType dtype) const;

  NamedTensors tensors_;
  mutable std::map<std::string_view, std::string> first_names_;
};

}  // namespace ingot
