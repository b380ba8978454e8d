#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "codegen/support/dtype.h"
#include "codegen/support/files.h"

namespace ingot {

// Dense row-major values in host memory. The bytes need not be aligned.
struct Tensor {
  DType dtype = DType::kF32;
  std::vector<int64_t> shape;
  Bytes bytes;
  // Set, with no bytes, where a file has it in a type that Ingot lacks. That is an error only if it is used.
  std::string foreign_type = {};
};

inline bool is_all_zero(const Tensor& tensor) {
  return tensor.bytes.view().find_first_not_of('\0') == std::string_view::npos;
}

using NamedTensors = std::map<std::string, Tensor>;

// Refuses negative sizes and products that overflow.
int64_t element_count(const std::vector<int64_t>& shape);

}  // namespace ingot
