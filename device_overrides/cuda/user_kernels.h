#pragma once

#include "device_overrides/overrides.h"

namespace ingot {

const UserKernelOverrides& cuda_user_kernels();

}  // namespace ingot
