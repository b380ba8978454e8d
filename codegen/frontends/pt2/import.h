#pragma once

#include <set>
#include <string>
#include <vector>

#include "codegen/graph/graph.h"

namespace ingot {

class OperatorClaims;

struct ImportedModel {
  Graph graph;
  // Arguments that the export fixed, as "name = value".
  std::vector<std::string> baked_inputs;
  std::vector<std::string> warnings;
  // Stored tensors that the module's state_dict omits: lifted constants, and buffers that are not persistent.
  std::set<std::string> unsaved;
};

// Reads the archive that torch.export.save wrote. One error lists everything in it that is not supported.
ImportedModel import_pt2(const Bytes& file, OperatorClaims* claims = nullptr);

}  // namespace ingot
