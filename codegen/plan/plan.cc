#include "codegen/plan/plan.h"

#include <algorithm>

namespace ingot {

std::vector<BufferUse> Launch::uses() const {
  std::vector<BufferUse> uses;
  for (const LaunchArgument& given : arguments) {
    if (const auto* pointer = std::get_if<argument::Pointer>(&given))
      uses.push_back({pointer->buffer, pointer->access});
    if (const auto* map = std::get_if<argument::TensorMap>(&given)) uses.push_back({map->buffer, map->access});
    const auto* whole = std::get_if<argument::Struct>(&given);
    if (whole == nullptr) continue;
    for (const argument::Struct::Field& field : whole->fields) {
      if (const auto* pointer = std::get_if<argument::Pointer>(&field.value))
        uses.push_back({pointer->buffer, pointer->access});
    }
  }
  return uses;
}

Paging Paging::of(const std::optional<Paging>& a, const Paging& b) {
  if (!a) return b;
  return {std::min(a->narrow_tokens, b.narrow_tokens), std::min(a->narrow_items, b.narrow_items),
          std::min(a->window, b.window) == 0 ? 0 : std::max(a->window, b.window)};
}

BufferId Plan::add_buffer(Buffer buffer) {
  buffer.alignment = std::max(buffer.alignment, byte_size(buffer.dtype));
  buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(buffers.size()) - 1;
}

int Plan::add_kernel(Kernel kernel) {
  const auto position = std::ranges::find(kernels, kernel.name, &Kernel::name) - kernels.begin();
  if (position == std::ssize(kernels)) kernels.push_back(std::move(kernel));
  return static_cast<int>(position);
}

std::vector<const Buffer*> Plan::buffers_in_role(Role role) const {
  std::vector<const Buffer*> found;
  for (const Buffer& buffer : buffers) {
    if (buffer.role == role) found.push_back(&buffer);
  }
  std::ranges::stable_sort(found, {}, &Buffer::position);
  return found;
}

}  // namespace ingot
