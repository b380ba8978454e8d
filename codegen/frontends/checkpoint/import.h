#pragma once

#include "codegen/frontends/imported_model.h"

namespace ingot {

// Whether an input is a Hugging Face folder, or can only be a model's name on the hub.
bool is_checkpoint(const std::string& input);

struct CheckpointOptions {
  std::optional<std::string> dtype;
  bool has_fp8_cache = false;
  std::vector<std::string> adapters;  // NAME=FOLDER, or a folder that gives its own name.
};

// One step of a causal language model, with its sampling. Python exports the architecture, and reads no weights.
ImportedModel import_checkpoint(const std::string& source, const CheckpointOptions& options, OperatorClaims& claims);

}  // namespace ingot
