// A kernel's view of the tables in step_format.h.
#pragma once

#include "scalar_types.h"
#include "step_format.h"

namespace ingot_device {

// They reach the device by a copy, which no kernel overlaps, so they may be read before waiting for earlier kernels.
struct StepReader {
  const i32* words;

  INGOT_DEVICE const step::Header& header() const { return *at<step::Header>(0); }
  template <class Item>
  INGOT_DEVICE const Item* at(int start) const {
    return reinterpret_cast<const Item*>(words + start);
  }
};

}  // namespace ingot_device
