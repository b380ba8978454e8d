#pragma once

#include <string>

#include "codegen/support/json.h"
#include "codegen/support/tensor.h"
#include "codegen/support/zip.h"

namespace ingot {

// PyTorch's serialized ScalarType.
DType dtype_from_schema(int64_t code);

// The files inside a .pt2. Nothing is unpickled.
class Pt2Archive {
 public:
  explicit Pt2Archive(const Bytes& file);

  const Json& program() const { return program_; }

  struct Stored {
    Tensor tensor;
    std::string payload;   // Tensors with one payload share memory in PyTorch.
    std::string identity;  // Equal for two names of one tensor.
  };
  // A parameter, buffer or constant by its qualified name.
  Stored stored(const std::string& name);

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
