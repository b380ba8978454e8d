// A plan's memset and copy. Any grid covers any size.
#pragma once

#include "scalar_types.h"

namespace ingot_device {

template <class Visit>
INGOT_DEVICE void over_grid(i64 first, i64 end, Visit visit) {
  const i64 step = i64{gridDim.x} * blockDim.x;
  for (i64 i = first + i64{blockIdx.x} * blockDim.x + threadIdx.x; i < end; i += step) visit(i);
}

template <class T>
INGOT_DEVICE void fill_elements(T* to, i64 count, T value) {
  wait_for_earlier_kernels();
  over_grid(0, count, [&](i64 i) { to[i] = value; });
}

// The two are the same where a caller updates a tensor in place.
INGOT_DEVICE void copy_bytes(const u8* from, u8* to, i64 bytes) {
  struct alignas(16) Wide {
    uint32_t words[4];
  };
  wait_for_earlier_kernels();
  if (from == to) return;
  const bool aligned = (reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to)) % 16 == 0;
  const i64 wide = aligned ? bytes / 16 : 0;
  over_grid(0, wide, [&](i64 i) { reinterpret_cast<Wide*>(to)[i] = reinterpret_cast<const Wide*>(from)[i]; });
  over_grid(wide * 16, bytes, [&](i64 i) { to[i] = from[i]; });
}

}  // namespace ingot_device
