// The part of the HIP runtime's ABI that the runtime uses. It is declared here, so a bundle builds with no ROCm;
// the tests check it against HIP's own headers.
#pragma once

#include <cstddef>
#include <string>

#include "gpu_calls.h"

namespace ingot_runtime::hip {

using namespace gpu;

enum Constant : int {
  kOldestRuntime = 60100000,
  kInvalidDevice = 101,
};

struct KernelNode {
  unsigned block[3];
  void** extra;
  Handle function;
  unsigned grid[3];
  void** arguments;
  unsigned shared_bytes;
};

// The layout that HIP 6.0 fixed, with only the fields that are read named.
struct DeviceProperties {
  char before[296];
  size_t shared_bytes;
  char between[856];
  char architecture[256];
  char after[56];
};

// X(name, parameters)
#define INGOT_HIP_CALLS(X)                                                                                          \
  X(hipInit, unsigned)                                                                                              \
  X(hipGetLastError, void)                                                                                          \
  X(hipGetDeviceCount, int*)                                                                                        \
  X(hipGetDevicePropertiesR0600, DeviceProperties*, int)                                                            \
  X(hipGetDevice, int*)                                                                                             \
  X(hipSetDevice, int)                                                                                              \
  X(hipDeviceSynchronize, void)                                                                                     \
  X(hipModuleLoadData, Handle*, const void*)                                                                        \
  X(hipModuleUnload, Handle)                                                                                        \
  X(hipModuleGetFunction, Handle*, Handle, const char*)                                                             \
  X(hipFuncGetAttribute, int*, int, Handle)                                                                         \
  X(hipModuleLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle,    \
    void**, void**)                                                                                                 \
  X(hipModuleLaunchCooperativeKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    Handle, void**)                                                                                                 \
  X(hipMemGetInfo, size_t*, size_t*)                                                                                \
  X(hipMalloc, void**, size_t)                                                                                      \
  X(hipFree, void*)                                                                                                 \
  X(hipHostMalloc, void**, size_t, unsigned)                                                                        \
  X(hipHostFree, void*)                                                                                             \
  X(hipMemcpyHtoDAsync, void*, const void*, size_t, Handle)                                                         \
  X(hipMemcpyDtoHAsync, void*, const void*, size_t, Handle)                                                         \
  X(hipMemcpyDtoDAsync, void*, const void*, size_t, Handle)                                                         \
  X(hipMemsetD8Async, void*, unsigned char, size_t, Handle)                                                         \
  X(hipStreamCreateWithFlags, Handle*, unsigned)                                                                    \
  X(hipStreamDestroy, Handle)                                                                                       \
  X(hipStreamGetDevice, Handle, int*)                                                                               \
  X(hipStreamSynchronize, Handle)                                                                                   \
  X(hipStreamIsCapturing, Handle, int*)                                                                             \
  X(hipThreadExchangeStreamCaptureMode, int*)                                                                       \
  X(hipGraphCreate, Handle*, unsigned)                                                                              \
  X(hipGraphAddKernelNode, Handle*, Handle, const Handle*, size_t, const KernelNode*)                               \
  X(hipGraphKernelNodeSetParams, Handle, const KernelNode*)                                                         \
  X(hipGraphInstantiateWithFlags, Handle*, Handle, unsigned long long)                                              \
  X(hipGraphExecKernelNodeSetParams, Handle, Handle, const KernelNode*)                                             \
  X(hipGraphLaunch, Handle, Handle)                                                                                 \
  X(hipGraphExecDestroy, Handle)                                                                                    \
  X(hipGraphDestroy, Handle)                                                                                        \
  X(hipEventCreateWithFlags, Handle*, unsigned)                                                                     \
  X(hipEventRecord, Handle, Handle)                                                                                 \
  X(hipEventElapsedTime, float*, Handle, Handle)                                                                    \
  X(hipEventSynchronize, Handle)                                                                                    \
  X(hipEventQuery, Handle)                                                                                          \
  X(hipEventDestroy, Handle)

struct Driver {
#define INGOT_MEMBER(name, ...) Result (*name)(__VA_ARGS__);
  INGOT_HIP_CALLS(INGOT_MEMBER)
#undef INGOT_MEMBER
  const char* (*hipGetErrorName)(Result);
  const char* (*hipGetErrorString)(Result);
};

// Opens and initialises libamdhip64.so on first use. This table is the only way to it.
const Driver& driver();

#define INGOT_HIP(name, ...) ::ingot_runtime::gpu::check(::ingot_runtime::hip::driver().name(__VA_ARGS__), #name)

struct Gpu {
  std::string architecture;  // "gfx942", without features such as ":xnack-".
  size_t most_shared_bytes;
};

Gpu describe_gpu(int ordinal);

}  // namespace ingot_runtime::hip
