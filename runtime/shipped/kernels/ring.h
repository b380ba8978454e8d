#pragma once

#include "scalar_types.h"

namespace ingot_device {

// A place in a ring of buffers, and the parity of its present lap.
template <int Size>
struct Ring {
  int slot = 0;
  uint32_t lap = 0;

  INGOT_DEVICE void advance() {
    if (++slot < Size) return;
    slot = 0;
    lap ^= 1;
  }
  INGOT_DEVICE void skip(int count) {
    lap ^= (slot + count) / Size & 1;
    slot = (slot + count) % Size;
  }
};

}  // namespace ingot_device
