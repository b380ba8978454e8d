#pragma once

#include "codegen/support/tensor.h"

namespace ingot::onnx {

inline constexpr int64_t kUnsignedNibbles = 21;
inline constexpr int64_t kSignedNibbles = 22;

// Of a TensorProto.DataType. Throws, naming it, for one that Ingot lacks.
DType element_type(int64_t code);

// Integers of 4 bits stay two to a byte, in a vector of u8.
struct StoredValues {
  std::string name;
  int64_t code = 0;
  std::vector<int64_t> shape;
  Tensor tensor;
};

StoredValues read_tensor(const Bytes& message, const Path& folder);

}  // namespace ingot::onnx
