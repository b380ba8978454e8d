#include "codegen/driver/pack.h"

#include <algorithm>

#include "codegen/driver/manifest.h"
#include "codegen/driver/pipeline.h"
#include "codegen/frontends/checkpoint/adapted.h"
#include "codegen/frontends/onnx/import.h"
#include "codegen/support/error.h"
#include "codegen/support/tensor_files.h"
#include "codegen/weights/weights.h"

namespace ingot {
namespace {

// The files that hold a checkpoint. A folder's are those that transformers would load.
std::vector<std::string> files_of(const Path& given) {
  if (!std::filesystem::is_directory(given)) return {given};
  const Path index = given / "model.safetensors.index.json";
  if (std::filesystem::exists(given / "model.safetensors") || !std::filesystem::exists(index))
    return {given / "model.safetensors"};
  const Json shard_of = parse_json(read_file(index), index.string()).value("weight_map", Json());
  std::set<std::string> files;
  for (const Json& shard : shard_of) {
    require(shard.is_string(), "{} has no weight_map from tensors to files", index.string());
    files.insert(given / shard.get<std::string>());
  }
  return {files.begin(), files.end()};
}

NamedTensors read_shards(const std::vector<std::string>& files) {
  NamedTensors tensors;
  for (const std::string& file : files) {
    const Bytes bytes = Bytes::map(file);
    const bool is_model = Path(file).extension() == ".onnx";
    for (auto& [name, tensor] : is_model ? onnx_initializers(bytes, Path(file).parent_path())
                                         : parse_tensors(bytes, file, ForeignTypes::kKeep)) {
      require(tensors.emplace(name, std::move(tensor)).second, "'{}' is in more than one of the checkpoint's files",
              name);
    }
  }
  return tensors;
}

}  // namespace

Packed pack(const PackOptions& options) {
  const std::string name = read_manifest(options.bundle).at("name");
  const Recipe recipe = read_recipe(options.bundle);
  require(!recipe.transforms.outputs.empty(), "{} has no weights", name);
  std::vector<std::string> files;
  std::vector<Adapter> adapters;
  for (const std::string& given : options.checkpoints) {
    if (is_adapter(given)) {
      adapters.push_back(read_adapter(given));
    } else {
      std::ranges::copy(files_of(given), std::back_inserter(files));
    }
  }
  require(!files.empty(), "an adapter is merged into a base, so give the base's checkpoint too");
  std::vector<std::string> inputs = files;
  for (const Adapter& adapter : adapters) inputs.push_back(adapter.file);
  for (const std::string& file : inputs) {
    std::error_code absent;
    require(!std::filesystem::equivalent(file, options.output, absent), "the output would replace the checkpoint {}",
            file);
  }
  Matched matched = match_checkpoint(recipe, read_shards(files), options.prefix);
  if (!matched.unknown_names.empty())
    print_warnings({"the model has no use for the checkpoint's " + list_names(matched.unknown_names)});

  WeightLayout layout = layout_of(matched.transforms);
  layout.fingerprint = recipe.fingerprint;
  for (const Adapter& adapter : adapters) matched.transforms = with_adapter_merged(matched.transforms, adapter);
  // A server may be watching for the file, so it appears only once it is whole.
  const ScratchDirectory scratch(std::filesystem::absolute(options.output).parent_path());
  print_warnings(write_weights(matched.transforms, layout, scratch.path() / "weights"));
  std::filesystem::rename(scratch.path() / "weights", options.output);
  return {name, layout.device_bytes, matched.prefixes};
}

}  // namespace ingot
