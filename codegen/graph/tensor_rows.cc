#include "codegen/graph/tensor_rows.h"

#include <algorithm>
#include <cstring>

#include "codegen/graph/evaluate.h"

namespace ingot {

std::string_view bytes_of_row(const Tensor& x, size_t row) {
  const auto length = static_cast<size_t>(x.shape.back() * byte_size(x.dtype));
  return x.bytes.view().substr(row * length, length);
}

Floats floats_of_row(const Tensor& x, size_t row) {
  const size_t length = bytes_of_row(x, row).size();
  const Bytes wide = evaluate_cast({x.dtype, {x.shape.back()}, x.bytes.slice(row * length, length)}, DType::kF32).bytes;
  Floats values(wide.size() / sizeof(float));
  std::memcpy(values.data(), wide.data(), wide.size());
  return values;
}

void write_floats(char* to, const Floats& values, DType dtype) {
  std::string bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  std::ranges::copy(evaluate_cast({DType::kF32, {std::ssize(values)}, Bytes(std::move(bytes))}, dtype).bytes.view(),
                    to);
}

Tensor by_rows(DType dtype, const std::vector<int64_t>& shape, const std::function<void(size_t, char*)>& write) {
  std::string bytes(element_count(shape) * byte_size(dtype), '\0');
  const auto length = static_cast<size_t>(shape.back() * byte_size(dtype));
  for (size_t row = 0; row * length < bytes.size(); ++row) write(row, bytes.data() + row * length);
  return {dtype, shape, Bytes(std::move(bytes))};
}

}  // namespace ingot
