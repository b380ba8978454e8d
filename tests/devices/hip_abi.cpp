// hip_driver.h declares the runtime's ABI by hand. This compiles only if it agrees with HIP's own header.
#include "hip_driver.h"
#include "tests/devices/gpu_wrapper/same_abi.h"
// Last, since it renames calls with macros.
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>

namespace ingot_runtime::hip {

#define CHECK_CALL(name, ...) static_assert(same_call(decltype(Driver::name){}, decltype(&::name){}), #name);
INGOT_HIP_CALLS(CHECK_CALL)

SAME_PLACE(KernelNode, block, hipKernelNodeParams, blockDim);
SAME_PLACE(KernelNode, extra, hipKernelNodeParams, extra);
SAME_PLACE(KernelNode, function, hipKernelNodeParams, func);
SAME_PLACE(KernelNode, grid, hipKernelNodeParams, gridDim);
SAME_PLACE(KernelNode, arguments, hipKernelNodeParams, kernelParams);
SAME_PLACE(KernelNode, shared_bytes, hipKernelNodeParams, sharedMemBytes);
SAME_PLACE(DeviceProperties, shared_bytes, hipDeviceProp_tR0600, sharedMemPerBlock);
SAME_PLACE(DeviceProperties, architecture, hipDeviceProp_tR0600, gcnArchName);

SAME_VALUE(kOutOfMemory, hipErrorOutOfMemory);
SAME_VALUE(kNoDevice, hipErrorNoDevice);
SAME_VALUE(kInvalidDevice, hipErrorInvalidDevice);
SAME_VALUE(kNotReady, hipErrorNotReady);
SAME_VALUE(kFunctionStaticShared, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
SAME_VALUE(kNonBlockingStream, hipStreamNonBlocking);
SAME_VALUE(kCaptureRelaxed, hipStreamCaptureModeRelaxed);
SAME_VALUE(kEventWithoutTiming, hipEventDisableTiming);
SAME_VALUE(kPortableAndMapped, hipHostMallocPortable | hipHostMallocMapped);

}  // namespace ingot_runtime::hip
