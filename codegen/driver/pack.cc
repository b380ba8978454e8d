#include "codegen/driver/pack.h"

#include "codegen/driver/manifest.h"
#include "codegen/driver/pipeline.h"
#include "codegen/frontends/onnx/import.h"
#include "codegen/support/error.h"
#include "codegen/support/tensor_files.h"
#include "codegen/weights/weights.h"

namespace ingot {
namespace {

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
  for (const std::string& file : options.checkpoints) {
    std::error_code absent;
    require(!std::filesystem::equivalent(file, options.output, absent), "the output would replace the checkpoint {}",
            file);
  }
  const Matched matched = match_checkpoint(recipe, read_shards(options.checkpoints), options.prefix);
  if (!matched.unknown_names.empty())
    print_warnings({"the model has no use for the checkpoint's " + list_names(matched.unknown_names)});

  WeightLayout layout = layout_of(matched.transforms);
  layout.fingerprint = recipe.fingerprint;
  // A server may be watching for the file, so it appears only once it is whole.
  const ScratchDirectory scratch(std::filesystem::absolute(options.output).parent_path());
  print_warnings(write_weights(matched.transforms, layout, scratch.path() / "weights"));
  std::filesystem::rename(scratch.path() / "weights", options.output);
  return {name, layout.device_bytes, matched.prefixes};
}

}  // namespace ingot
