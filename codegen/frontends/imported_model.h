#pragma once

#include <set>
#include <string>
#include <vector>

#include "codegen/graph/graph.h"

namespace ingot {

class OperatorClaims;

// What a Hugging Face folder says beside its graph.
struct LanguageModelFacts {
  int64_t vocabulary_size;
  int64_t context_length;
  std::vector<int64_t> stop_tokens;
  std::vector<Path> text_files;  // Its configuration and tokenizer.
  std::vector<std::string> adapters = {};
};

struct ImportedModel {
  Graph graph;
  // Arguments that the export fixed, as "name = value".
  std::vector<std::string> baked_inputs;
  std::vector<std::string> warnings;
  // Stored tensors that the module's state_dict omits: lifted constants, and buffers that are not persistent.
  std::set<std::string> unsaved;
  // The names that --size gave, and that the file has.
  std::set<std::string> set_sizes;
  std::set<std::string> foldable;  // Stored tensors whose values may have become sizes or constants.
  std::optional<LanguageModelFacts> language_model;
};

}  // namespace ingot
