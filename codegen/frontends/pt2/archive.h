#pragma once

#include <string>

#include "codegen/support/json.h"
#include "codegen/support/tensor.h"
#include "codegen/support/zip.h"

namespace ingot {

// PyTorch's serialized ScalarType. A complex type gives that of its parts.
DType dtype_from_schema(int64_t code);
bool is_complex_in_schema(int64_t code);

// The files inside a .pt2. Nothing is unpickled.
class Pt2Archive {
 public:
  explicit Pt2Archive(const Bytes& file);

  const Json& program() const { return program_; }

  struct Stored {
    Tensor tensor;
    std::string payload;   // Tensors with one payload share memory in PyTorch.
    std::string identity;  // Equal for two names of one tensor.
    std::vector<int64_t> strides;
    int64_t offset;
  };
  // A parameter, buffer or constant by its qualified name.
  Stored stored(const std::string& name);
  // All that a stored tensor's payload holds, as a vector.
  Tensor storage_of(const Stored& stored) const;

 private:
  Json read_json(const std::string& name) const;

  ZipArchive zip_;
  std::string root_;
  Json program_;
  Json weights_;
  Json constants_;
  std::map<std::string, Bytes> payloads_;
};

}  // namespace ingot
