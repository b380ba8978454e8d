// What compilation did to the stored tensors, kept in the bundle so that `ingot pack` can do it to others.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "codegen/graph/graph.h"

namespace ingot {

struct Recipe {
  struct Source {
    std::string name;                      // In the transforms' Weight nodes.
    std::vector<std::string> saved_names;  // More than one if tied. With none, the value is in `transforms.stored`.
    DType dtype;
    std::vector<int64_t> shape;
    bool is_read = false;
    std::string fixed_hash;  // Empty unless the value is built into the library.
  };

  std::vector<Source> sources;
  Graph transforms;
  std::set<std::string> unsaved;
  std::string fingerprint;  // What the library expects of a weights file.
};

// `states` names the tensors that the model writes, and `unsaved` names the tensors that a checkpoint omits.
// `foldable` names those whose values may have become part of the code.
void write_recipe(const std::set<std::string>& states, const Graph& transforms, const std::set<std::string>& unsaved,
                  const std::set<std::string>& foldable, const Path& bundle);
Recipe read_recipe(const Path& bundle);

}  // namespace ingot
