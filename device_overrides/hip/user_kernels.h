#pragma once

#include "device_overrides/overrides.h"

namespace ingot {

const UserKernelOverrides& hip_user_kernels();

}  // namespace ingot
