#include "runtime/triton_server/padding.h"

#include <cstdlib>

#include "runtime/triton_server/server_api.h"
#include "scalar_types.h"

namespace ingot_triton {
namespace {

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

std::string element_of(const std::string& number, DLDataType type) {
  using ingot_device::convert;
  const bool is_float = type.code == kDLFloat || type.code == kDLBfloat;
  char* end = nullptr;
  const double real = is_float ? std::strtod(number.c_str(), &end) : 0;
  const int64_t integer = is_float ? 0 : std::strtoll(number.c_str(), &end, 10);
  if (number.empty() || *end != '\0') server::reject("'" + number + "' is no value to pad that input with");
  if (!is_float) return bytes_of(integer).substr(0, type.bits / 8);
  const auto single = static_cast<float>(real);
  if (type.code == kDLBfloat) return bytes_of(convert<ingot_device::bf16>(single));
  if (type.bits == 16) return bytes_of(convert<ingot_device::f16>(single));
  return type.bits == 32 ? bytes_of(single) : bytes_of(real);
}

void for_each_stretch(const Shape& part, const Shape& whole, int64_t first_row, size_t element_bytes,
                      const std::function<void(size_t, size_t)>& visit) {
  if (part.empty()) return visit(0, element_bytes);
  std::vector<size_t> strides(whole.size(), element_bytes);
  for (size_t axis = whole.size() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * whole[axis];
  size_t dense_from = part.size() - 1;
  while (dense_from > 0 && part[dense_from] == whole[dense_from]) --dense_from;
  const size_t bytes = part[dense_from] * strides[dense_from];
  size_t count = bytes > 0 ? 1 : 0;
  for (size_t axis = 0; axis < dense_from; ++axis) count *= part[axis];
  for (size_t stretch = 0; stretch < count; ++stretch) {
    size_t offset = first_row * strides[0];
    for (size_t axis = dense_from, rest = stretch; axis-- > 0; rest /= part[axis])
      offset += rest % part[axis] * strides[axis];
    visit(offset, bytes);
  }
}

}  // namespace ingot_triton
