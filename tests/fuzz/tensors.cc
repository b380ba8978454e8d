#include "codegen/support/hash.h"
#include "codegen/support/tensor_files.h"
#include "tests/fuzz/fuzz.h"

void read_input(const std::string& input) {
  for (const auto& [name, tensor] : ingot::parse_tensors(ingot::Bytes(input), "input", ingot::ForeignTypes::kKeep)) {
    ingot::content_hash(tensor.bytes.view());
  }
}
