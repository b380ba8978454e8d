#include "codegen/frontends/checkpoint/adapter.h"

#include <algorithm>
#include <cmath>
#include <regex>
#include <set>

#include "codegen/support/error.h"
#include "codegen/support/json.h"
#include "codegen/support/safetensors.h"

namespace ingot {
namespace {

constexpr const char* kConfigFile = "adapter_config.json";

bool is_set(const Json& config, const char* key) {
  const Json value = config.value(key, Json());
  return !value.empty() && value != false && value != "none";
}

void refuse_variants(const Json& config, const std::string& folder) {
  const std::string kind = config.value("peft_type", "LORA");
  require(kind == "LORA", "{} is a {} adapter, and only LoRA is supported", folder, kind);
  for (const char* key : {"use_dora", "use_qalora", "use_bdlora", "lora_bias", "bias", "layer_replication",
                          "alora_invocation_tokens", "target_parameters", "trainable_token_indices", "arrow_config"})
    require(!is_set(config, key), "{} is a LoRA with {}, which is not supported", folder, key);
  const Json start = config.value("init_lora_weights", Json());
  const std::regex changes_base("(pissa|olora|corda|loftq|lora_ga).*");
  require(!start.is_string() || !std::regex_match(start.get<std::string>(), changes_base),
          "{} is a LoRA with init_lora_weights {}, which changes its base; have PEFT save it as a plain one", folder,
          start.dump());
}

// A key of alpha_pattern is a regular expression for the last parts of a layer's name.
double alpha_of(const Json& config, const std::string& layer) {
  const Json patterns = config.value("alpha_pattern", Json());
  std::set<double> found;
  for (const auto& [pattern, alpha] : patterns.items()) {
    if (std::regex_match(layer, std::regex("(.*\\.)?(" + pattern + ")"))) found.insert(alpha.get<double>());
  }
  require(found.size() <= 1, "several keys of alpha_pattern match {}", layer);
  return found.empty() ? config.value("lora_alpha", 8.0) : *found.begin();
}

std::map<std::string, LowRank> pair_up(const NamedTensors& tensors, const Json& config, const std::string& file) {
  const std::regex factor(R"((?:base_model\.model\.)?(.+)\.lora_([AB])\.weight)");
  std::map<std::string, LowRank> layers;
  for (const auto& [name, tensor] : tensors) {
    std::smatch parts;
    require(std::regex_match(name, parts, factor) && tensor.shape.size() == 2 && is_float(tensor.dtype),
            "{} has '{}', and only the lora_A and lora_B of linear layers are supported", file, name);
    LowRank& layer = layers[parts[1]];
    (parts[2] == "A" ? layer.down : layer.up) = tensor;
  }
  require(!layers.empty(), "{} has no tensors", file);
  for (auto& [name, layer] : layers) {
    require(!layer.down.shape.empty() && !layer.up.shape.empty() && layer.down.shape[0] == layer.up.shape[1] &&
                layer.down.shape[0] > 0,
            "{} has no lora_A and lora_B of one rank for {}", file, name);
    const auto rank = static_cast<double>(layer.down.shape[0]);
    layer.scale = alpha_of(config, name) / (is_set(config, "use_rslora") ? std::sqrt(rank) : rank);
  }
  return layers;
}

}  // namespace

bool is_adapter(const Path& folder) { return std::filesystem::is_regular_file(folder / kConfigFile); }

Adapter read_adapter(const Path& folder) {
  require(is_adapter(folder), "{} has no {}, so it is not a PEFT adapter", folder.string(), kConfigFile);
  const std::string config_file = folder / kConfigFile;
  const std::string file = folder / "adapter_model.safetensors";
  const Json config = parse_json(read_file(config_file), config_file);
  require(std::filesystem::exists(file), "{} is missing; pickled adapters (.bin) are never loaded", file);
  try {
    refuse_variants(config, folder);
    return {(std::filesystem::absolute(folder) / "").lexically_normal().parent_path().filename(), file,
            pair_up(read_safetensors(file), config, file), is_set(config, "fan_in_fan_out")};
  } catch (const Json::exception& error) {
    fail("{} is malformed: {}", config_file, error.what());
  } catch (const std::regex_error& error) {
    fail("{} has an alpha_pattern that cannot be read: {}", config_file, error.what());
  }
}

std::vector<Adapter> read_adapters(const std::vector<std::string>& arguments) {
  std::vector<Adapter> adapters;
  for (const std::string& argument : arguments) {
    const size_t equals = std::filesystem::exists(argument) ? std::string::npos : argument.find('=');
    Adapter adapter = read_adapter(argument.substr(equals + 1));
    if (equals != std::string::npos) adapter.name = argument.substr(0, equals);
    require(!adapter.name.empty() && std::ranges::count(adapters, adapter.name, &Adapter::name) == 0,
            "each adapter needs a name of its own, as in --adapter NAME={}", argument.substr(equals + 1));
    adapters.push_back(std::move(adapter));
  }
  return adapters;
}

}  // namespace ingot
