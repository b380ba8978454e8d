#include "codegen/frontends/checkpoint/shards.h"

#include "codegen/support/error.h"
#include "codegen/support/safetensors.h"

namespace ingot {

Shards::Shards(const std::vector<std::string>& files) {
  for (const std::string& file : files) tensors_.merge(read_safetensors(file, ForeignTypes::kKeep));
}

Value Shards::follow(Graph& graph, const Json& recipe, DType dtype) const {
  if (recipe.is_string()) {
    const std::string name = recipe;
    require(has(name), "the checkpoint lacks '{}'", name);
    const Tensor& tensor = tensors_.at(name);
    require_known_type(name, tensor);
    require(is_float(tensor.dtype) == is_float(dtype) && (!is_float(dtype) || info(tensor.dtype).bits > 8),
            "'{}' has the type {}, which means nothing without its scales", name, info(tensor.dtype).safetensors_name);
    graph.stored[name] = {tensor, true};
    return cast(add_node(graph, op::Weight{name}, {}, tensor.dtype, to_shape(tensor.shape)), dtype);
  }
  const auto inner = [&](const char* key) { return follow(graph, recipe.at(key), dtype); };
  if (recipe.contains("permute")) return permute(inner("permute"), recipe.at("order"));
  if (recipe.contains("reshape")) return reshape(inner("reshape"), to_shape(recipe.at("shape")));
  const size_t axis = recipe.at("axis");
  if (recipe.contains("slice"))
    return slice(inner("slice"), axis, recipe.at("start").get<int64_t>(), recipe.at("length").get<int64_t>());
  const bool stacks = recipe.contains("stack");
  Values parts;
  for (const Json& each : recipe.at(stacks ? "stack" : "concat")) {
    const Value part = follow(graph, each, dtype);
    parts.push_back(stacks ? unsqueeze(part, axis) : part);
  }
  return concat(parts, axis);
}

Value Shards::parameter(Graph& graph, const std::string& name, const Json& recipe, DType dtype,
                        const Shape& shape) const {
  const Value value = follow(graph, recipe, dtype);
  require(value.shape() == shape, "the checkpoint makes '{}' {}, and the model needs {}", name,
          describe_type(dtype, value.shape()), describe_type(dtype, shape));
  return value;
}

}  // namespace ingot
