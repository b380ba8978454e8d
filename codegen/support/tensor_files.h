// Tensors in whichever file a user has: safetensors, .npz or .npy.
#pragma once

#include "codegen/support/safetensors.h"

namespace ingot {

// The content decides the format. A .npy's one tensor is named by the file's stem.
NamedTensors parse_tensors(const Bytes& file, const Path& path, ForeignTypes foreign);
NamedTensors read_tensors(const Path& path, ForeignTypes foreign);

// All types must be ones that NumPy has.
void write_npz(const Path& path, const NamedTensors& tensors);
void write_npy(const Path& path, const Tensor& tensor);

}  // namespace ingot
