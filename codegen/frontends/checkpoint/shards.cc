#include "codegen/frontends/checkpoint/shards.h"

#include "codegen/frontends/checkpoint/quantised.h"
#include "codegen/graph/packed.h"
#include "codegen/support/error.h"
#include "codegen/support/safetensors.h"

namespace ingot {

Shards::Shards(const std::vector<std::string>& files) {
  for (const std::string& file : files) tensors_.merge(read_safetensors(file, ForeignTypes::kKeep));
}

const Tensor& Shards::tensor(const std::string& name) const {
  require(has(name), "the checkpoint lacks '{}'", name);
  require_known_type(name, tensors_.at(name));
  return tensors_.at(name);
}

Value Shards::stored(Graph& graph, const std::string& name) const {
  const Tensor& own = tensor(name);
  graph.stored.try_emplace(name, own, true);
  return add_node(graph, op::Weight{name}, {}, own.dtype, to_shape(own.shape));
}

Value Shards::first_with_contents(Graph& graph, const std::string& name) const {
  return stored(graph, first_names_.try_emplace(tensor(name).bytes.view(), name).first->second);
}

Value Shards::follow(Graph& graph, const Json& recipe, DType dtype) const {
  if (recipe.is_string()) {
    const Value tensor = stored(graph, recipe);
    require(is_float(tensor.dtype()) == is_float(dtype) && (!is_float(dtype) || info(tensor.dtype()).bits > 8),
            "'{}' has the type {}, which means nothing without its scales", recipe.get<std::string>(),
            info(tensor.dtype()).safetensors_name);
    return cast(tensor, dtype);
  }
  if (recipe.contains("format")) return read_quantised(graph, *this, recipe, dtype);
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
    require(!sorted_columns(part),
            "'{}' is joined with other weights, as an expert's is, and GPTQ's desc_act is not supported there",
            each.is_object() ? each.value("layer", "") : "");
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
