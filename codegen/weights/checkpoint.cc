#include "codegen/weights/checkpoint.h"

#include <algorithm>

#include "codegen/graph/evaluate.h"
#include "codegen/support/error.h"
#include "codegen/support/hash.h"
#include "codegen/support/safetensors.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

using Source = Recipe::Source;
using Entry = NamedTensors::const_iterator;

bool is_needed(const Source& source) { return source.is_read && !source.saved_names.empty(); }

std::optional<std::string> translated(const std::string& name, const Prefixes& prefixes) {
  if (!name.starts_with(prefixes.model)) return std::nullopt;
  return prefixes.checkpoint + name.substr(prefixes.model.size());
}

std::vector<Entry> entries_for(const Source& source, const NamedTensors& checkpoint, const Prefixes& prefixes) {
  std::vector<Entry> entries;
  for (const std::string& name : source.saved_names) {
    const std::optional<std::string> wanted = translated(name, prefixes);
    if (wanted && checkpoint.contains(*wanted)) entries.push_back(checkpoint.find(*wanted));
  }
  return entries;
}

// Where each part of a dotted name begins.
std::vector<size_t> part_starts(const std::string& name) {
  std::vector<size_t> starts = {0};
  for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) starts.push_back(dot + 1);
  return starts;
}

// Each of the model's names suggests the prefixes that are left by its longest ending that the checkpoint shares.
std::set<Prefixes> candidate_prefixes(const Recipe& recipe, const NamedTensors& checkpoint) {
  constexpr size_t kEnough = 256;
  std::map<std::string, std::vector<std::string>> by_ending;
  for (const auto& [name, tensor] : checkpoint) {
    for (const size_t start : part_starts(name)) by_ending[name.substr(start)].push_back(name.substr(0, start));
  }
  std::set<Prefixes> candidates = {{}};
  for (const Source& source : recipe.sources) {
    if (!is_needed(source) || candidates.size() > kEnough) continue;
    for (const std::string& name : source.saved_names) {
      const std::vector<size_t> starts = part_starts(name);
      const auto longest =
          std::ranges::find_if(starts, [&](size_t start) { return by_ending.contains(name.substr(start)); });
      if (longest == starts.end()) continue;
      for (const std::string& prefix : by_ending[name.substr(*longest)])
        candidates.insert({name.substr(0, *longest), prefix});
    }
  }
  return candidates;
}

std::vector<std::string> missing_names(const Recipe& recipe, const NamedTensors& checkpoint, const Prefixes& prefixes) {
  std::vector<std::string> missing;
  for (const Source& source : recipe.sources) {
    if (is_needed(source) && entries_for(source, checkpoint, prefixes).empty())
      missing.push_back(source.saved_names[0]);
  }
  return missing;
}

Prefixes find_prefixes(const Recipe& recipe, const NamedTensors& checkpoint) {
  std::vector<std::string> fewest_missing = missing_names(recipe, checkpoint, {});
  if (fewest_missing.empty()) return {};
  std::vector<Prefixes> fitting;
  for (const Prefixes& prefixes : candidate_prefixes(recipe, checkpoint)) {
    std::vector<std::string> missing = missing_names(recipe, checkpoint, prefixes);
    if (missing.empty()) fitting.push_back(prefixes);
    if (missing.size() < fewest_missing.size()) fewest_missing = std::move(missing);
  }
  require(!fitting.empty(), "the checkpoint lacks {}", list_names(fewest_missing));
  require(fitting.size() == 1, "the checkpoint holds the model more than once, under {}; choose with --prefix",
          join(fitting, " and ", [](const Prefixes& each) { return fmt::format("'{}'", each.checkpoint); }));
  return fitting[0];
}

const Tensor& checked_tensor(const Source& source, const std::vector<Entry>& entries) {
  const auto& [name, tensor] = *entries[0];
  require_known_type(name, tensor);
  require(tensor.dtype == source.dtype || !is_float(tensor.dtype) || info(tensor.dtype).bits > 8,
          "'{}' has the unsupported type {}, which means nothing without its scales", name,
          info(tensor.dtype).safetensors_name);
  require(tensor.shape == source.shape && is_float(tensor.dtype) == is_float(source.dtype),
          "'{}' is {}, and the model needs {}", name, describe_type(tensor.dtype, to_shape(tensor.shape)),
          describe_type(source.dtype, to_shape(source.shape)));
  for (const Entry& tied : entries) {
    const Tensor& other = tied->second;
    require(&other == &tensor || (other.dtype == tensor.dtype && other.bytes.view() == tensor.bytes.view()),
            "'{}' and '{}' differ, and were one tied tensor when the model was exported; export it untied", name,
            tied->first);
  }
  require(
      source.fixed_hash.empty() || content_hash(evaluate_cast(tensor, source.dtype).bytes.view()) == source.fixed_hash,
      "'{}' differs from the exported value, which is built into the library; compile the model again", name);
  return tensor;
}

// A tensor of another type is cast as it is read, so that no copy of the whole checkpoint is made.
Graph with_casts(const Graph& transforms) {
  Graph result = transforms.empty_copy();
  std::vector<NodeId> ids;
  for (const Node& node : transforms.nodes) {
    std::vector<NodeId> inputs;
    for (const NodeId input : node.inputs) inputs.push_back(ids[input]);
    const auto* weight = node.as<op::Weight>();
    const DType given = weight != nullptr ? transforms.stored.at(weight->name).tensor.dtype : node.dtype;
    const NodeId copy = result.add(node.op, inputs, given, node.shape);
    ids.push_back(given == node.dtype ? copy : result.add(op::Cast{}, {copy}, node.dtype, node.shape));
  }
  for (const auto& [name, id] : transforms.outputs) result.outputs.push_back({name, ids[id]});
  return result;
}

}  // namespace

std::string list_names(std::vector<std::string> names) {
  constexpr size_t kShown = 4;
  const size_t more = names.size() - std::min(names.size(), kShown);
  names.resize(names.size() - more);
  return join(names, ", ", [](const std::string& name) { return fmt::format("'{}'", name); }) +
         (more > 0 ? fmt::format(" and {} more", more) : "");
}

Matched match_checkpoint(const Recipe& recipe, NamedTensors checkpoint, const std::optional<std::string>& prefix) {
  if (prefix) std::erase_if(checkpoint, [&](const auto& entry) { return !entry.first.starts_with(*prefix); });
  Matched matched{recipe.transforms, find_prefixes(recipe, checkpoint)};
  std::set<std::string> known;
  for (const Source& source : recipe.sources) {
    const std::vector<Entry> entries = entries_for(source, checkpoint, matched.prefixes);
    for (const Entry& entry : entries) known.insert(entry->first);
    if (entries.empty() || (!source.is_read && source.fixed_hash.empty())) continue;
    matched.transforms.stored[source.name].tensor = checked_tensor(source, entries);
  }
  for (const std::string& name : recipe.unsaved) known.insert(translated(name, matched.prefixes).value_or(name));
  for (const auto& [name, tensor] : checkpoint) {
    if (!known.contains(name)) matched.unknown_names.push_back(name);
  }
  matched.transforms = with_casts(matched.transforms);
  return matched;
}

}  // namespace ingot
