// cuda_driver.h declares the driver's ABI by hand. This compiles only if it agrees with cuda.h.
#include <string_view>

// First, since cuda.h renames the calls with macros.
#include "cuda_driver.h"
#include "tests/devices/gpu_wrapper/same_abi.h"
#include "tests/support/stand_in_driver/stand_in.h"

// cuda.h may rename this to a later version, which the oldest supported driver lacks.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end);

namespace ingot_runtime::cuda {
namespace {

#define QUOTED(symbol) #symbol
#define CHECK_CALL(name, suffix, ...)                            \
  static_assert(std::string_view(#name suffix) == QUOTED(name)); \
  static_assert(same_call(static_cast<Result (*)(__VA_ARGS__)>(nullptr), decltype(&::name){}));
INGOT_CUDA_CALLS(CHECK_CALL)
INGOT_CUDA_CONDITION_CALLS(CHECK_CALL)

static_assert(sizeof(ConditionalNode) == sizeof(CUgraphNodeParams));
SAME_PLACE(ConditionalNode, handle, CUgraphNodeParams, conditional.handle);
SAME_PLACE(ConditionalNode, kind, CUgraphNodeParams, conditional.type);
SAME_PLACE(ConditionalNode, body_count, CUgraphNodeParams, conditional.size);
SAME_PLACE(ConditionalNode, bodies, CUgraphNodeParams, conditional.phGraph_out);
SAME_PLACE(ConditionalNode, context, CUgraphNodeParams, conditional.ctx);
SAME_VALUE(kConditionalNode, CU_GRAPH_NODE_TYPE_CONDITIONAL);
SAME_VALUE(kConditionIf, CU_GRAPH_COND_TYPE_IF);
SAME_VALUE(kConditionWhile, CU_GRAPH_COND_TYPE_WHILE);
SAME_VALUE(kSetDependencies, CU_STREAM_SET_CAPTURE_DEPENDENCIES);
SAME_VALUE(kMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);

SAME_PLACE(LaunchAttribute, id, CUlaunchAttribute, id);
SAME_PLACE(LaunchAttribute, value, CUlaunchAttribute, value);
SAME_PLACE(LaunchConfig, geometry.grid, CUlaunchConfig, gridDimX);
SAME_PLACE(LaunchConfig, geometry.block, CUlaunchConfig, blockDimX);
SAME_PLACE(LaunchConfig, geometry.shared_bytes, CUlaunchConfig, sharedMemBytes);
SAME_PLACE(LaunchConfig, stream, CUlaunchConfig, hStream);
SAME_PLACE(LaunchConfig, attributes, CUlaunchConfig, attrs);
SAME_PLACE(LaunchConfig, attribute_count, CUlaunchConfig, numAttrs);
SAME_PLACE(KernelNode, function, CUDA_KERNEL_NODE_PARAMS, func);
SAME_PLACE(KernelNode, geometry.grid, CUDA_KERNEL_NODE_PARAMS, gridDimX);
SAME_PLACE(KernelNode, geometry.block, CUDA_KERNEL_NODE_PARAMS, blockDimX);
SAME_PLACE(KernelNode, geometry.shared_bytes, CUDA_KERNEL_NODE_PARAMS, sharedMemBytes);
SAME_PLACE(KernelNode, arguments, CUDA_KERNEL_NODE_PARAMS, kernelParams);
SAME_PLACE(KernelNode, extra, CUDA_KERNEL_NODE_PARAMS, extra);
SAME_PLACE(KernelNode, kernel, CUDA_KERNEL_NODE_PARAMS, kern);
SAME_PLACE(KernelNode, context, CUDA_KERNEL_NODE_PARAMS, ctx);

SAME_VALUE(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
SAME_VALUE(kStubLibrary, CUDA_ERROR_STUB_LIBRARY);
SAME_VALUE(kNoDevice, CUDA_ERROR_NO_DEVICE);
SAME_VALUE(kCaptureInvalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
SAME_VALUE(kNotReady, CUDA_ERROR_NOT_READY);
SAME_VALUE(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME_VALUE(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME_VALUE(kMostSharedPerBlock, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
SAME_VALUE(kFunctionStaticShared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
SAME_VALUE(kFunctionMostDynamicShared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
SAME_VALUE(kFunctionSharedPercent, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
SAME_VALUE(kFunctionLargeClusters, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
SAME_VALUE(kLaunchCooperative, CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
SAME_VALUE(kLaunchCluster, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
SAME_VALUE(kLaunchOverlaps, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
SAME_VALUE(kNonBlockingStream, CU_STREAM_NON_BLOCKING);
SAME_VALUE(kCaptureRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME_VALUE(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING);
SAME_VALUE(kPortableAndMapped, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);

}  // namespace
}  // namespace ingot_runtime::cuda
