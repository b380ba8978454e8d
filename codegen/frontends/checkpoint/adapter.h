// A PEFT LoRA folder.
#pragma once

#include <map>

#include "codegen/support/files.h"
#include "codegen/support/tensor.h"

namespace ingot {

// A layer's weight [outputs, inputs] gains scale * up[outputs, rank] * down[rank, inputs].
struct LowRank {
  Tensor down, up;
  double scale;
};

struct Adapter {
  std::string name;
  std::string file;
  std::map<std::string, LowRank> layers;  // By their names in the base model.
  bool is_transposed;                     // The base's weights are [inputs, outputs].
};

bool is_adapter(const Path& folder);
// Anything but a plain LoRA is refused by name.
Adapter read_adapter(const Path& folder);
// Each is NAME=FOLDER, or a folder that gives its own name.
std::vector<Adapter> read_adapters(const std::vector<std::string>& arguments);

}  // namespace ingot
