// The part of the CUDA driver's ABI that the runtime uses. It is declared here, so a bundle builds with no toolkit;
// the tests check it against a stand-in driver that is written with cuda.h.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu_calls.h"

namespace ingot_runtime::cuda {

using namespace gpu;

enum Constant : int {
  kOldestDriver = 12030,

  kStubLibrary = 34,
  kCaptureInvalidated = 901,
  kInvalidClusterSize = 912,

  kMultiprocessors = 16,
  kCapabilityMajor = 75,
  kCapabilityMinor = 76,
  kMostSharedPerBlock = 97,

  kFunctionMostDynamicShared = 8,
  kFunctionSharedPercent = 9,
  kFunctionLargeClusters = 14,

  kLaunchCooperative = 2,
  kLaunchCluster = 4,
  kLaunchOverlaps = 6,
  kConditionalNode = 13,
  kConditionIf = 0,
  kConditionWhile = 1,
  kSetDependencies = 1,
};

struct LaunchAttribute {
  int id;
  alignas(8) unsigned value[16];
};

struct Geometry {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
};

struct LaunchConfig {
  Geometry geometry;
  Handle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct KernelNode {
  Handle function;
  Geometry geometry;
  void** arguments;
  void** extra;
  Handle kernel;
  Handle context;
};

struct ConditionalNode {
  int type = kConditionalNode;
  int reserved[3] = {};
  uint64_t handle = 0;
  int kind = kConditionIf;
  unsigned body_count = 1;
  Handle* bodies = nullptr;
  Handle context = nullptr;
  int64_t unused[26] = {};
};

// X(name, suffix of the exported symbol, parameters). The suffix picks the version that these parameters describe.
#define INGOT_CUDA_CALLS(X)                                                                                     \
  X(cuInit, "", unsigned)                                                                                       \
  X(cuGetErrorName, "", Result, const char**)                                                                   \
  X(cuGetErrorString, "", Result, const char**)                                                                 \
  X(cuDeviceGetCount, "", int*)                                                                                 \
  X(cuDeviceGet, "", int*, int)                                                                                 \
  X(cuDeviceGetAttribute, "", int*, int, int)                                                                   \
  X(cuDevicePrimaryCtxRetain, "", Handle*, int)                                                                 \
  X(cuDevicePrimaryCtxRelease, "_v2", int)                                                                      \
  X(cuCtxGetCurrent, "", Handle*)                                                                               \
  X(cuCtxPushCurrent, "_v2", Handle)                                                                            \
  X(cuCtxPopCurrent, "_v2", Handle*)                                                                            \
  X(cuCtxSynchronize, "", void)                                                                                 \
  X(cuModuleLoadData, "", Handle*, const void*)                                                                 \
  X(cuModuleUnload, "", Handle)                                                                                 \
  X(cuModuleGetFunction, "", Handle*, Handle, const char*)                                                      \
  X(cuFuncGetAttribute, "", int*, int, Handle)                                                                  \
  X(cuFuncSetAttribute, "", Handle, int, int)                                                                   \
  X(cuOccupancyMaxActiveClusters, "", int*, Handle, const LaunchConfig*)                                        \
  X(cuLaunchKernelEx, "", const LaunchConfig*, Handle, void**, void**)                                          \
  X(cuMemGetInfo, "_v2", size_t*, size_t*)                                                                      \
  X(cuMemAlloc, "_v2", void**, size_t)                                                                          \
  X(cuMemFree, "_v2", void*)                                                                                    \
  X(cuMemHostAlloc, "", void**, size_t, unsigned)                                                               \
  X(cuMemFreeHost, "", void*)                                                                                   \
  X(cuMemcpyHtoDAsync, "_v2", void*, const void*, size_t, Handle)                                               \
  X(cuMemcpyDtoHAsync, "_v2", void*, const void*, size_t, Handle)                                               \
  X(cuMemcpyDtoDAsync, "_v2", void*, const void*, size_t, Handle)                                               \
  X(cuMemsetD8Async, "", void*, unsigned char, size_t, Handle)                                                  \
  X(cuStreamCreate, "", Handle*, unsigned)                                                                      \
  X(cuStreamDestroy, "_v2", Handle)                                                                             \
  X(cuStreamGetCtx, "", Handle, Handle*)                                                                        \
  X(cuStreamSynchronize, "", Handle)                                                                            \
  X(cuStreamIsCapturing, "", Handle, int*)                                                                      \
  X(cuStreamBeginCapture, "_v2", Handle, int)                                                                   \
  X(cuStreamEndCapture, "", Handle, Handle*)                                                                    \
  X(cuStreamGetCaptureInfo, "_v3", Handle, int*, uint64_t*, Handle*, const Handle**, const void**, size_t*)     \
  X(cuThreadExchangeStreamCaptureMode, "", int*)                                                                \
  X(cuGraphInstantiateWithFlags, "", Handle*, Handle, unsigned long long)                                       \
  X(cuGraphExecKernelNodeSetParams, "_v2", Handle, Handle, const KernelNode*)                                   \
  X(cuGraphLaunch, "", Handle, Handle)                                                                          \
  X(cuGraphExecDestroy, "", Handle)                                                                             \
  X(cuGraphDestroy, "", Handle)                                                                                 \
  X(cuEventCreate, "", Handle*, unsigned)                                                                       \
  X(cuEventRecord, "", Handle, Handle)                                                                          \
  X(cuEventSynchronize, "", Handle)                                                                             \
  X(cuEventQuery, "", Handle)                                                                                   \
  X(cuEventElapsedTime, "", float*, Handle, Handle)                                                             \
  X(cuEventDestroy, "_v2", Handle)                                                                              \
  X(cuTensorMapEncodeTiled, "", void*, int, uint32_t, void*, const uint64_t*, const uint64_t*, const uint32_t*, \
    const uint32_t*, int, int, int, int)                                                                        \
  X(cuTensorMapEncodeIm2col, "", void*, int, uint32_t, void*, const uint64_t*, const uint64_t*, const int*,     \
    const int*, uint32_t, uint32_t, const uint32_t*, int, int, int, int)

// Without these, a branch or a loop waits for the host.
#define INGOT_CUDA_CONDITION_CALLS(X)                                                             \
  X(cuGraphConditionalHandleCreate, "", uint64_t*, Handle, Handle, unsigned, unsigned)            \
  X(cuGraphAddNode, "_v2", Handle*, Handle, const Handle*, const void*, size_t, ConditionalNode*) \
  X(cuStreamUpdateCaptureDependencies, "_v2", Handle, Handle*, const void*, size_t, unsigned)     \
  X(cuStreamBeginCaptureToGraph, "", Handle, Handle, const Handle*, const void*, size_t, int)

struct Driver {
  int version;  // Of CUDA, as 13000 is 13.0.
#define INGOT_MEMBER(name, suffix, ...) Result (*name)(__VA_ARGS__);
  INGOT_CUDA_CALLS(INGOT_MEMBER)
  INGOT_CUDA_CONDITION_CALLS(INGOT_MEMBER)
  bool has_conditions;
#undef INGOT_MEMBER
};

std::string version_text(int version);

// Opens and initialises libcuda.so.1 on first use. This table is the only way to the driver.
const Driver& driver();

#define INGOT_CUDA(name, ...) ::ingot_runtime::gpu::check(::ingot_runtime::cuda::driver().name(__VA_ARGS__), #name)

}  // namespace ingot_runtime::cuda
