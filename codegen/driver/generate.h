// A file of requests through a language model.
#pragma once

#include <functional>
#include <string>

#include "codegen/support/json.h"
#include "ingot.h"

namespace ingot {

struct GenerateOptions {
  std::string bundle;
  std::string requests;
  IngotGeneratorOptions generator = {};
  bool stats = false;
  int device = 0;
};

// Gives each request's answer in the file's order, as soon as those before it have theirs.
IngotGeneratorStats generate(const GenerateOptions& options, const std::function<void(const Json&)>& on_answer);

}  // namespace ingot
