// A run's inputs from the files that a user names, and its outputs to one.
#pragma once

#include <string>
#include <vector>

#include "codegen/support/json.h"
#include "codegen/support/tensor.h"

namespace ingot {

// Each source is FILE or NAME=FILE. Gives each of the manifest's inputs in its own type, if no value changes by that.
NamedTensors read_inputs(const std::vector<std::string>& sources, const Json& manifest);

// By the path's extension: .npz, .npy, or else safetensors. NumPy gets float32 for the floats that it lacks.
void write_outputs(const Path& path, const NamedTensors& tensors);

}  // namespace ingot
