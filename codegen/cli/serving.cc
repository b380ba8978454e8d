// The commands that prepare a compiled bundle for serving.
#include "codegen/cli/commands.h"
#include "codegen/support/text.h"

namespace ingot {

void pack_command(const PackOptions& options) {
  const auto [library, bytes, prefixes] = pack(options);
  fmt::print(
      "{}: {} of weights for {}{}\n", options.output, human_bytes(bytes), library,
      prefixes == Prefixes{} ? "" : fmt::format(", reading '{}*' as '{}*'", prefixes.checkpoint, prefixes.model));
}

void triton_command(const TritonOptions& options) {
  const TritonModel model = add_to_triton_repository(options);
  fmt::print("{}: version {} of {}{}\n", model.folder.string(), options.version, model.name,
             model.kept_users_config ? ", with your own config.pbtxt" : "");
  if (options.max_batch == 0 && model.could_batch && !model.kept_users_config) {
    fmt::print("If the rows of a batch do not affect each other, --max-batch N lets the server join requests.\n");
  }
}

}  // namespace ingot
