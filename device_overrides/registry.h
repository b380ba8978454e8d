#pragma once

#include <string>
#include <vector>

#include "device_overrides/overrides.h"

namespace ingot {

const std::vector<const DeviceOpOverrides*>& all_devices();

// The device that is meant where nothing names one. Every other device reads its language too.
const DeviceOpOverrides& usual_device();

// "cuda:sm_90a", "host" and so on.
Target parse_target(const std::string& name);

// The GPU that is present, else cuda:sm_90a.
Target default_target();

}  // namespace ingot
