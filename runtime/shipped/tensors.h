// Checks of the caller's tensors. They run on every call, and allocate only to report a failure or a new shape.
#pragma once

#include <vector>

#include "program.h"

namespace ingot_runtime {

struct CallShapes {
  std::vector<Index> sizes;
  std::vector<std::vector<Index>> outputs;
};

const Entry& entry_at(const Program& program, size_t position);

// Counts, types and ranks: what must hold before a shape may be read.
void check_types(Span<DLTensor> tensors, Span<IngotTensorInfo> expected, const char* role);

// Everything about the inputs that decides the launches, in a form that can be compared.
void describe_input_shapes(const Entry& entry, Span<DLTensor> inputs, std::vector<Index>& description);

CallShapes resolve_shapes(const Entry& entry, Span<DLTensor> inputs);

// Output shapes, and each tensor's device, strides, pointer, alignment and overlap.
void check_memory(const Entry& entry, Span<DLTensor> inputs, Span<DLTensor> outputs, const CallShapes& shapes,
                  DLDevice device);

inline char* address_of(const DLTensor& tensor) {
  return tensor.data == nullptr ? nullptr : static_cast<char*>(tensor.data) + tensor.byte_offset;
}

}  // namespace ingot_runtime
