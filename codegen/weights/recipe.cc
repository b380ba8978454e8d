#include "codegen/weights/recipe.h"

#include <algorithm>

#include "codegen/support/error.h"
#include "codegen/support/hash.h"
#include "codegen/support/safetensors.h"
#include "codegen/weights/graph_json.h"
#include "codegen/weights/weights.h"

namespace ingot {
namespace {

constexpr const char* kTransformsFile = "pack/transforms.json";
constexpr const char* kConstantsFile = "pack/constants.safetensors";

std::set<std::string> names_read(const Graph& transforms) {
  std::set<std::string> names;
  for (const Node& node : transforms.nodes) {
    if (const auto* weight = node.as<op::Weight>()) names.insert(weight->name);
  }
  return names;
}

std::vector<std::string> saved_names(const std::string& name, const StoredTensor& stored,
                                     const std::set<std::string>& unsaved) {
  std::vector<std::string> names = stored.tied_names;
  names.insert(names.begin(), name);
  std::erase_if(names, [&](const std::string& each) { return unsaved.contains(each); });
  return names;
}

// State that starts at zero is cleared by the library, and has no place in the weights file.
bool is_built_in(const std::string& name, const std::set<std::string>& states, const Graph& transforms) {
  return states.contains(name) && std::ranges::count(transforms.outputs, name, &NamedNode::name) == 0;
}

Recipe parse_recipe(const Json& json, const NamedTensors& constants) {
  Recipe recipe{
      .transforms = graph_from_json(json), .unsaved = json.at("unsaved"), .fingerprint = json.at("fingerprint")};
  const std::set<std::string> read = names_read(recipe.transforms);
  std::map<std::string, std::string> types;
  for (const Json& entry : json.at("sources")) {
    const std::string name = entry.at("name");
    const Recipe::Source& source =
        recipe.sources.emplace_back(name, entry.at("saved_names"), dtype_from_json(entry.at("dtype")),
                                    entry.at("shape"), read.contains(name), entry.value("fixed_hash", ""));
    types[name] = describe_type(source.dtype, to_shape(source.shape));
    if (!source.is_read || !source.saved_names.empty()) continue;
    const auto found = constants.find(name);
    require(found != constants.end() && found->second.dtype == source.dtype && found->second.shape == source.shape,
            "{} does not hold '{}'", kConstantsFile, name);
    recipe.transforms.stored[name].tensor = found->second;
  }
  for (const Node& node : recipe.transforms.nodes) {
    const auto* weight = node.as<op::Weight>();
    if (weight != nullptr)
      require(types[weight->name] == describe_type(node.dtype, node.shape), "'{}' has two types", weight->name);
  }
  verify(recipe.transforms);
  return recipe;
}

}  // namespace

void write_recipe(const std::set<std::string>& states, const Graph& transforms, const std::set<std::string>& unsaved,
                  const std::set<std::string>& foldable, const Path& bundle) {
  const std::set<std::string> read = names_read(transforms);
  Json json = graph_to_json(transforms);
  json["unsaved"] = unsaved;
  json["fingerprint"] = layout_of(transforms).fingerprint;
  Json& sources = json["sources"] = Json::array();
  NamedTensors constants;
  for (const auto& [name, stored] : transforms.stored) {
    const std::vector<std::string> names = saved_names(name, stored, unsaved);
    Json source = {{"name", name},
                   {"saved_names", names},
                   {"dtype", info(stored.tensor.dtype).name},
                   {"shape", stored.tensor.shape}};
    if ((is_built_in(name, states, transforms) || foldable.contains(name)) && !names.empty())
      source["fixed_hash"] = content_hash(stored.tensor.bytes.view());
    if (names.empty() && read.contains(name)) constants[name] = stored.tensor;
    sources.push_back(std::move(source));
  }
  write_file(bundle / kTransformsFile, json.dump() + "\n");
  if (!constants.empty()) write_safetensors(bundle / kConstantsFile, constants);
}

Recipe read_recipe(const Path& bundle) {
  const Path file = bundle / kTransformsFile;
  require(std::filesystem::exists(file), "{} is missing; compile the model again", file.string());
  const Json json = parse_json(read_file(file), file.string());
  const bool has_constants = std::filesystem::exists(bundle / kConstantsFile);
  try {
    return parse_recipe(json, has_constants ? read_safetensors(bundle / kConstantsFile) : NamedTensors{});
  } catch (const std::exception& error) {
    fail("{} is damaged or from a later Ingot: {}", file.string(), error.what());
  }
}

}  // namespace ingot
