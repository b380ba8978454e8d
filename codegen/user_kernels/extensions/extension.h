// Takes the kernels of a PyTorch extension as they are, with no PyTorch at hand.
#pragma once

#include "codegen/user_kernels/toolbox/toolbox.h"

namespace ingot {

struct PreparedSource {
  Unit unit;
  // For each piece of device code that had to go too: its place, and the name of PyTorch's that it uses.
  std::vector<std::string> left_out = {};
  bool is_extension = false;
};

// If the unit leads to PyTorch's headers, those give way to torch_names.cuh, and the files that use them are written
// into the unit without their host code. Lines keep their numbers. Any other unit stays as it is.
PreparedSource prepare_source(const Unit& unit);

}  // namespace ingot
