#pragma once

#include "device_overrides/overrides.h"

namespace ingot {

const UserKernelOverrides& host_user_kernels();

}  // namespace ingot
