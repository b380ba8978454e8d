// The stages in order, from an input file to a bundle on disk.
#pragma once

#include <set>

#include "codegen/driver/options.h"
#include "codegen/emit/bundle.h"
#include "codegen/kernels/builder/tuning.h"
#include "codegen/passes/passes.h"

namespace ingot {

struct Translation {
  PreparedEntries graphs;
  Bundle bundle;
  Tuning tuning;
  std::set<std::string> unsaved;   // Stored tensors that a checkpoint omits.
  std::set<std::string> foldable;  // Stored tensors that a checkpoint must not change.
  std::vector<Path> text_files;    // A language model's configuration and tokenizer.
};

// Everything up to the plans, for which only a user's kernels need a compiler. Warnings go to standard error.
// An input is a file, or NAME=FILE for an entry of that name.
Translation translate(const std::vector<std::string>& inputs, const ModelOptions& options,
                      const CompilerChoices& compilers = {});
void print_warnings(const std::vector<std::string>& warnings);

struct BuildSummary {
  size_t kernels = 0;
  size_t compiled = 0;  // The rest came from the cache.
};

// Builds the bundle beside `folder`, and moves it in only once it is whole.
BuildSummary write_bundle(const Translation& translation, const Path& folder, const CompilerChoices& compilers,
                          bool build_library, bool with_weights = true);

}  // namespace ingot
