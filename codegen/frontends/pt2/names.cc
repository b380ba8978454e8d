#include "codegen/frontends/pt2/names.h"

#include <algorithm>
#include <cctype>
#include <cstring>

#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

using Strings = std::vector<std::string>;

const Json& call_signature(const Json& graph_module) {
  return graph_module.at("module_call_graph").at(0).at("signature");
}

Json read_spec(const Json& graph_module, const char* key) {
  return parse_json(call_signature(graph_module).at(key).get<std::string>(), key).at(1);
}

// The keys or fields of a container; none for a tuple or list.
Strings keys_of(const Json& spec, const Json& graph_module) {
  Json context = spec.at("context");
  if (spec.at("type") == "collections.namedtuple") {
    const Json fields = graph_module.value("treespec_namedtuple_fields", Json::object());
    return context.is_string() && fields.contains(context) ? fields.at(context).at("field_names").get<Strings>()
                                                           : Strings{};
  }
  if (context.is_string() && context.get<std::string>().starts_with('[')) {
    context = parse_json(context.get<std::string>(), "a pytree context");
  }
  if (context.is_object()) context = context.value("dict_context", Json());
  // A dataclass lists its fields, then those that are None.
  if (context.is_array() && !context.empty() && context[0].is_array()) context = Json(context[0]);
  Strings keys;
  if (!context.is_array() || context.size() != spec.at("children_spec").size()) return keys;
  for (const Json& key : context) keys.push_back(key.is_string() ? key.get<std::string>() : key.dump());
  return keys;
}

void collect_leaves(const Json& spec, const Json& graph_module, const std::string& path, Strings& leaves) {
  if (spec.at("type").is_null()) {
    leaves.push_back(path.empty() ? "output_0" : path);
    return;
  }
  const Strings keys = keys_of(spec, graph_module);
  const Json& children = spec.at("children_spec");
  for (size_t i = 0; i < children.size(); ++i) {
    const std::string key = i < keys.size() ? keys[i] : (path.empty() ? "output_" : "") + std::to_string(i);
    collect_leaves(children[i], graph_module, path.empty() ? key : fmt::format("{}.{}", path, key), leaves);
  }
}

// An LSTM gives (outputs, (h, c)), and a loop the like. Nobody chose that nesting, so it is kept out of the names.
bool nests_its_results(const Json& node) {
  const std::vector<std::string> path = split(node.at("target").get<std::string>(), '.');
  const Strings kinds =
      split("lstm lstm_cell gru rnn_tanh rnn_relu cond while_loop scan map_impl associative_scan", ' ');
  return path.size() > 3 && std::ranges::count(kinds, path[3]) > 0;
}

std::string lower_identifier(const std::string& path) {
  std::string name = to_identifier(path);
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return name;
}

}  // namespace

Strings output_names(const Json& graph_module) {
  Strings names;
  collect_leaves(read_spec(graph_module, "out_spec"), graph_module, "", names);
  const auto is_positional = [](const std::string& name) {
    return name.starts_with("output_") &&
           name.find_first_not_of("0123456789.", std::strlen("output_")) == std::string::npos;
  };
  if (!std::ranges::all_of(names, is_positional) ||
      !std::ranges::any_of(graph_module.at("graph").at("nodes"), nests_its_results))
    return names;
  for (size_t i = 0; i < names.size(); ++i) names[i] = fmt::format("output_{}", i);
  return names;
}

std::vector<Strings> argument_aliases(const Json& graph_module) {
  const Json spec = read_spec(graph_module, "in_spec");
  const Json parameters = call_signature(graph_module).value("forward_arg_names", Json());
  std::vector<Strings> aliases;
  const auto add = [&](const Json& argument, const Strings& roots) {
    Strings leaves;
    collect_leaves(argument, graph_module, "_", leaves);
    for (const std::string& leaf : leaves) {
      Strings names = {fmt::format("flat_args_{}", aliases.size())};
      for (const std::string& root : roots) names.push_back(lower_identifier(root + leaf));
      aliases.push_back(names);
    }
  };
  const Json& positional = spec.at("children_spec").at(0).at("children_spec");
  for (size_t i = 0; i < positional.size(); ++i) {
    const std::string by_position = fmt::format("args_{}", i);
    add(positional[i], {by_position, i < parameters.size() ? parameters.at(i).get<std::string>() : by_position});
  }
  const Json& keywords = spec.at("children_spec").at(1);
  const Strings keys = keys_of(keywords, graph_module);
  for (size_t i = 0; i < keys.size(); ++i) add(keywords.at("children_spec").at(i), {keys[i], "kwargs_" + keys[i]});
  return aliases;
}

std::string layer_of(const Json& node) {
  const std::string stack = node.value("metadata", Json::object()).value("nn_module_stack", "");
  const Strings innermost = split(split(stack, ';').back(), ',');
  return innermost.size() < 2 || innermost[1].starts_with("_empty_nn_module") ? "" : innermost[1];
}

}  // namespace ingot
