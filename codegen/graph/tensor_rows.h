// Reads and writes a tensor a row at a time, so that no weight is ever widened whole.
#pragma once

#include <functional>
#include <vector>

#include "codegen/support/tensor.h"

namespace ingot {

using Floats = std::vector<float>;

std::string_view bytes_of_row(const Tensor& x, size_t row);
Floats floats_of_row(const Tensor& x, size_t row);
void write_floats(char* to, const Floats& values, DType dtype);

// Calls write(row, bytes), which start as zeros.
Tensor by_rows(DType dtype, const std::vector<int64_t>& shape, const std::function<void(size_t, char*)>& write);

}  // namespace ingot
