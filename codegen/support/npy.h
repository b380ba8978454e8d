// NumPy's files: .npy holds one array, and .npz is a zip archive of them.
#pragma once

#include <string>

#include "codegen/support/tensor.h"

namespace ingot {

bool is_npy(std::string_view bytes);

// Takes either byte order and either order of axes. A type that Ingot lacks becomes the tensor's `foreign_type`.
// `what` names the bytes in errors.
Tensor parse_npy(const Bytes& file, const std::string& what);

// False for the floats that only machine learning uses, such as bf16.
bool numpy_has(DType type);
// Everything before the data.
std::string npy_header(const Tensor& tensor);

}  // namespace ingot
