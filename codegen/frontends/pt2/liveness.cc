#include "codegen/frontends/pt2/liveness.h"

#include <algorithm>

#include "codegen/support/text.h"

namespace ingot {
namespace {

void collect_names(const Json& serialized, std::set<std::string>& names) {
  if (!serialized.is_structured()) return;
  for (const auto& [key, value] : serialized.items()) {
    if ((key == "name" || key == "as_name") && value.is_string()) names.insert(value.get<std::string>());
    collect_names(value, names);
  }
}

bool only_computes(const Json& node) {
  const std::vector<std::string> path = split(node.at("target").get<std::string>(), '.');
  if (path.size() != 5 || path[2] != "aten") return false;
  return !path[3].ends_with('_') && !path[3].starts_with("__i") && path[4].find("out") == std::string::npos;
}

}  // namespace

std::set<std::string> needed_names(const Json& body) {
  std::set<std::string> needed;
  collect_names(body.at("outputs"), needed);
  const Json& nodes = body.at("nodes");
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    std::set<std::string> results;
    collect_names(node->at("outputs"), results);
    const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
    if (only_computes(*node) && std::ranges::none_of(results, is_needed)) continue;
    for (const Json& input : node->at("inputs")) collect_names(input.at("arg"), needed);
  }
  return needed;
}

}  // namespace ingot
