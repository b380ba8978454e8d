#include "codegen/frontends/checkpoint/import.h"

#include <algorithm>

#include "codegen/frontends/checkpoint/adapted.h"
#include "codegen/frontends/checkpoint/shards.h"
#include "codegen/frontends/checkpoint/step.h"
#include "codegen/frontends/pt2/import.h"
#include "codegen/support/embedded.h"
#include "codegen/support/error.h"
#include "codegen/support/process.h"

namespace ingot {

const EmbeddedFiles& exporter_files();

namespace {

void run_exporter(const std::string& source, const std::optional<std::string>& dtype, const Path& scratch) {
  for (const auto& [name, text] : exporter_files()) write_file(scratch / "exporter" / name, text);
  Command command = {python_for_language_models().string(), (scratch / "exporter/export_model.py").string(), source,
                     scratch.string()};
  if (dtype) command.insert(command.end(), {"--dtype", *dtype});
  const ProcessResult result = run_process_aloud(command);
  if (result.succeeded) return;
  require(std::filesystem::exists(scratch / "error.txt"), "{} ended without exporting the model\n{}", command[0],
          result.output);
  const std::string reason = read_file(scratch / "error.txt");
  fail("{}", reason.substr(0, reason.find_last_not_of('\n') + 1));
}

}  // namespace

bool is_checkpoint(const std::string& input) {
  const Path path(input);
  if (std::filesystem::exists(path)) return std::filesystem::is_directory(path);
  constexpr std::array kFiles = {".pt2", ".onnx", ".toml", ".pt", ".pth", ".zip", ".safetensors"};
  return !input.starts_with('/') && !input.starts_with('.') && std::ranges::count(input, '/') <= 1 &&
         std::ranges::count(kFiles, path.extension().string()) == 0;
}

ImportedModel import_checkpoint(const std::string& source, const CheckpointOptions& options, OperatorClaims& claims) {
  const std::vector<Adapter> adapters = read_adapters(options.adapters);
  const ScratchDirectory scratch;
  run_exporter(source, options.dtype, scratch.path());
  const Json exported = parse_json(read_file(scratch.path() / "model.json"), "the export's description");
  const Shards shards(exported.at("shards"));
  const auto weight = [&](Graph& graph, const std::string& name, DType type, const Shape& shape) {
    const Json& weights = exported.at("weights");
    return weights.contains(name) ? std::optional(shards.parameter(graph, name, weights.at(name), type, shape))
                                  : std::nullopt;
  };
  PagedClaims paged(claims, options.has_fp8_cache);
  ImportedModel model = import_pt2(Bytes::map(scratch.path() / "model.pt2"), &paged, weight);
  require(model.graph.state_updates.empty(), "the model keeps state of its own, which pages cannot hold");
  // The exporter's wrapper is no part of the user's model.
  for (Node& node : model.graph.nodes) {
    if (node.origin.layer.starts_with("model.")) node.origin.layer.erase(0, node.origin.layer.find('.') + 1);
  }
  if (!adapters.empty()) model.graph = with_adapters(model.graph, adapters);
  for (const auto& [name, stored] : model.graph.stored) {
    if (!shards.has(name)) model.unsaved.insert(name);
    if (name.ends_with("g_idx")) model.foldable.insert(name);
  }
  model.warnings = exported.at("warnings");
  const int64_t vocabulary = example_value(model.graph[model.graph.outputs.at(0).node].shape.at(1), {});
  std::vector<int64_t> stop_tokens = exported.at("stop_tokens");
  std::erase_if(stop_tokens, [&](int64_t token) { return token < 0 || token >= vocabulary; });
  const std::vector<std::string> text_files = exported.at("text_files");
  constexpr int64_t kLongestContext = 1 << 24;
  model.language_model = {vocabulary,
                          std::min(exported.at("context_length").get<int64_t>(), kLongestContext),
                          stop_tokens,
                          {text_files.begin(), text_files.end()}};
  for (const Adapter& adapter : adapters) model.language_model->adapters.push_back(adapter.name);
  model.graph = with_sampling(model.graph);
  return model;
}

}  // namespace ingot
