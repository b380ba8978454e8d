// Decides whether a branch or a loop runs: for the device's graph if that gave a handle, and else for the host.
#pragma once

#include "scalar_types.h"

namespace ingot_device {

INGOT_DEVICE void decide(uint64_t handle, const bool* flag, i64* report) {
  wait_for_earlier_kernels();
  if (handle != 0) set_graph_condition(handle, *flag);
  if (handle == 0) *report = *flag ? 1 : 0;
}

}  // namespace ingot_device
