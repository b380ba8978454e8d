// A checkpoint's tensors, mapped and not read.
#pragma once

#include "codegen/graph/build.h"
#include "codegen/support/json.h"

namespace ingot {

class Shards {
 public:
  explicit Shards(const std::vector<std::string>& files);

  bool has(const std::string& name) const { return tensors_.contains(name); }
  // A parameter as the exporter's recipe makes it: a tensor's name, or a rearrangement of other recipes.
  Value parameter(Graph& graph, const std::string& name, const Json& recipe, DType dtype, const Shape& shape) const;

 private:
  Value follow(Graph& graph, const Json& recipe, DType dtype) const;

  NamedTensors tensors_;
};

}  // namespace ingot
