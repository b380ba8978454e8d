#pragma once

#include <map>
#include <string>
#include <vector>

#include "codegen/support/tensor.h"

namespace ingot {

struct SafetensorsEntry {
  std::string name;
  DType dtype;
  std::vector<int64_t> shape;
};

// Everything before the data, for tensors that follow in this order. Its size is a multiple of 256.
std::string safetensors_header(const std::vector<SafetensorsEntry>& entries,
                               const std::map<std::string, std::string>& metadata = {});

enum class ForeignTypes : uint8_t { kRefuse, kKeep };

// `what` names the bytes in errors.
NamedTensors parse_safetensors(const Bytes& file, const std::string& what,
                               ForeignTypes foreign = ForeignTypes::kRefuse);
NamedTensors read_safetensors(const Path& path, ForeignTypes foreign = ForeignTypes::kRefuse);
// For a tensor that was read with kKeep.
void require_known_type(const std::string& name, const Tensor& tensor);
void write_safetensors(const Path& path, const NamedTensors& tensors);

}  // namespace ingot
