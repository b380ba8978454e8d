#include "codegen/weights/graph_json.h"

#include <algorithm>
#include <cmath>

#include "codegen/graph/evaluate.h"
#include "codegen/graph/packed.h"
#include "codegen/shape/parse.h"
#include "codegen/support/error.h"
#include "codegen/support/overloaded.h"

namespace ingot {
namespace {

// JSON has no infinity, so a float is written as text.
Json scalar_to_json(const Scalar& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) return *integer;
  return fmt::format("{}", std::get<double>(value));
}

Scalar scalar_from_json(const Json& json) {
  return json.is_string() ? Scalar(std::strtod(json.get<std::string>().c_str(), nullptr)) : Scalar(json.get<int64_t>());
}

Json op_to_json(const Op& operation) {
  const auto view = [](const op::View& o) -> Json {
    Json index = Json::array();
    for (const Expr& position : o.index) index.push_back(format_as(position));
    return {{"op", "view"}, {"index", index}, {"valid", format_as(o.valid)}};
  };
  return std::visit(
      Overloaded{
          [](const op::Weight& o) -> Json { return {{"op", "stored"}, {"name", o.name}}; },
          [](const op::Constant& o) -> Json { return {{"op", "constant"}, {"value", scalar_to_json(o.value)}}; },
          [](const op::Formula& o) -> Json { return {{"op", "formula"}, {"value", format_as(o.value)}}; },
          [](const op::Elementwise& o) -> Json { return {{"op", "elementwise"}, {"function", info(o.op).name}}; },
          [](const op::Cast& o) -> Json {
            if (o.bits_of) return {{"op", "bits"}, {"of", info(*o.bits_of).name}};
            return {{"op", "cast"}, {"saturate", o.saturate}};
          },
          [](const op::Coding& o) -> Json {
            return {{"op", "coding"}, {"kind", kCodingNames.at(o.kind)}, {"code", name_of(o.code)}, {"group", o.group}};
          },
          [](const op::Concat& o) -> Json { return {{"op", "concat"}, {"axis", o.axis}}; }, view,
          [&](const auto&) -> Json { bug("{} cannot be stored as a weight transform", describe(operation)); }},
      operation);
}

Expr expr_from_json(const Json& json, const Shape& shape) {
  return parse_expr(json.get<std::string>(), [&](const std::string& name) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (name == axis_name(axis)) return Expr::index(name, shape[axis]);
    }
    require(name == "inf" || name == "nan", "there is no variable {}", name);
    return Expr::real(name == "inf" ? INFINITY : NAN);
  });
}

Op op_from_json(const Json& json, const Shape& shape) {
  const std::string kind = json.at("op");
  if (kind == "stored") return op::Weight{json.at("name")};
  if (kind == "constant") return op::Constant{scalar_from_json(json.at("value"))};
  if (kind == "formula") return op::Formula{expr_from_json(json.at("value"), shape)};
  if (kind == "cast") return op::Cast{json.at("saturate")};
  if (kind == "bits") return op::Cast{.bits_of = dtype_from_json(json.at("of"))};
  if (kind == "concat") return op::Concat{json.at("axis")};
  if (kind == "coding") {
    const auto* found = std::ranges::find(kCodingNames, json.at("kind").get<std::string>());
    require(found != kCodingNames.end(), "the coding {} is unknown", json.at("kind").dump());
    return op::Coding{static_cast<op::Coding::Kind>(found - kCodingNames.begin()), parse_code(json.at("code")),
                      json.at("group")};
  }
  if (kind == "view") {
    op::View view{{}, expr_from_json(json.at("valid"), shape)};
    for (const Json& position : json.at("index")) view.index.push_back(expr_from_json(position, shape));
    return view;
  }
  require(kind == "elementwise", "the operation '{}' is unknown", kind);
  const std::string function = json.at("function");
  const auto* found = std::ranges::find(kScalarOps, function, &ScalarOpInfo::name);
  require(found != std::end(kScalarOps), "the function '{}' is unknown", function);
  return op::Elementwise{static_cast<ScalarOp>(found - std::begin(kScalarOps))};
}

}  // namespace

DType dtype_from_json(const Json& json) {
  const std::optional<DType> dtype = parse_dtype(json.get<std::string>());
  require(dtype.has_value(), "the type {} is unknown", json.dump());
  return *dtype;
}

Json graph_to_json(const Graph& graph) {
  Json nodes = Json::array();
  for (const Node& node : graph.nodes) {
    Json entry = op_to_json(node.op);
    entry["inputs"] = node.inputs;
    entry["dtype"] = info(node.dtype).name;
    entry["shape"] = static_sizes(node.shape).value();
    nodes.push_back(std::move(entry));
  }
  Json outputs = Json::array();
  for (const auto& [name, id] : graph.outputs) outputs.push_back({{"name", name}, {"node", id}});
  return {{"nodes", nodes}, {"outputs", outputs}};
}

Graph graph_from_json(const Json& json) {
  Graph graph;
  std::vector<NodeId> ids;
  const auto id_of = [&](const Json& position) {
    require(position.get<size_t>() < ids.size(), "node {} is used before it is defined", position.dump());
    return ids[position.get<size_t>()];
  };
  for (const Json& entry : json.at("nodes")) {
    std::vector<NodeId> inputs;
    for (const Json& input : entry.at("inputs")) inputs.push_back(id_of(input));
    const Shape shape = to_shape(entry.at("shape").get<std::vector<int64_t>>());
    ids.push_back(graph.add(op_from_json(entry, shape), inputs, dtype_from_json(entry.at("dtype")), shape));
  }
  for (const Json& output : json.at("outputs")) graph.outputs.push_back({output.at("name"), id_of(output.at("node"))});
  return graph;
}

}  // namespace ingot
