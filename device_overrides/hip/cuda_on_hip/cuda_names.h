// The names that CUDA has and HIP spells otherwise, each annotated with what ingot-clang rewrites it to. They also work
// as they are, for the uses that cannot be rewritten: a name that a macro pastes, or that the user overloads.
#pragma once

#include "cuda_on_hip.h"

// An annotation would keep a function in the code object after it is inlined.
#ifdef INGOT_RETARGETING
#define INGOT_BECOMES(name) __attribute__((annotate("hip:" #name)))
#else
#define INGOT_BECOMES(name)
#endif

#define INGOT_TYPE(cuda, hip) using cuda INGOT_BECOMES(hip) = hip;
INGOT_TYPE(nv_half, __half)
INGOT_TYPE(nv_half2, __half2)
INGOT_TYPE(__nv_half, __half)
INGOT_TYPE(__nv_half2, __half2)
INGOT_TYPE(nv_bfloat16, __hip_bfloat16)
INGOT_TYPE(nv_bfloat162, __hip_bfloat162)
INGOT_TYPE(__nv_bfloat16, __hip_bfloat16)
INGOT_TYPE(__nv_bfloat162, __hip_bfloat162)
INGOT_TYPE(cudaError_t, hipError_t)
INGOT_TYPE(cudaEvent_t, hipEvent_t)
INGOT_TYPE(cudaMemcpyKind, hipMemcpyKind)
INGOT_TYPE(cudaStream_t, hipStream_t)
#undef INGOT_TYPE

#define INGOT_WARP_FUNCTION(name)                                                                    \
  template <class... Arguments>                                                                      \
  INGOT_BECOMES(cuda_warp::name)                                                                     \
  __device__ inline auto __##name(Arguments... arguments)->decltype(cuda_warp::name(arguments...)) { \
    return cuda_warp::name(arguments...);                                                            \
  }
INGOT_WARP_FUNCTION(activemask)
INGOT_WARP_FUNCTION(all_sync)
INGOT_WARP_FUNCTION(any_sync)
INGOT_WARP_FUNCTION(ballot_sync)
INGOT_WARP_FUNCTION(match_all_sync)
INGOT_WARP_FUNCTION(match_any_sync)
INGOT_WARP_FUNCTION(reduce_add_sync)
INGOT_WARP_FUNCTION(reduce_and_sync)
INGOT_WARP_FUNCTION(reduce_max_sync)
INGOT_WARP_FUNCTION(reduce_min_sync)
INGOT_WARP_FUNCTION(reduce_or_sync)
INGOT_WARP_FUNCTION(reduce_xor_sync)
INGOT_WARP_FUNCTION(shfl_down_sync)
INGOT_WARP_FUNCTION(shfl_sync)
INGOT_WARP_FUNCTION(shfl_up_sync)
INGOT_WARP_FUNCTION(shfl_xor_sync)
INGOT_WARP_FUNCTION(syncwarp)
INGOT_WARP_FUNCTION(uni_sync)
#undef INGOT_WARP_FUNCTION

INGOT_BECOMES(__builtin_trap) __device__ inline void __trap() { __builtin_trap(); }

// Host code is parsed but never compiled, so what a kernel's launcher commonly calls needs no more than a declaration.
#define INGOT_HOST_CONSTANT(name) INGOT_BECOMES(hip##name) constexpr auto cuda##name = hip##name;
INGOT_HOST_CONSTANT(Success)
INGOT_HOST_CONSTANT(ErrorInvalidValue)
INGOT_HOST_CONSTANT(FuncAttributeMaxDynamicSharedMemorySize)
INGOT_HOST_CONSTANT(MemcpyDefault)
INGOT_HOST_CONSTANT(MemcpyDeviceToDevice)
INGOT_HOST_CONSTANT(MemcpyDeviceToHost)
INGOT_HOST_CONSTANT(MemcpyHostToDevice)
#undef INGOT_HOST_CONSTANT

#define INGOT_HOST_FUNCTION(Result, name) \
  template <class... Arguments>           \
  INGOT_BECOMES(hip##name)                \
  Result cuda##name(Arguments&&...);
INGOT_HOST_FUNCTION(const char*, GetErrorName)
INGOT_HOST_FUNCTION(const char*, GetErrorString)
INGOT_HOST_FUNCTION(hipError_t, DeviceSynchronize)
INGOT_HOST_FUNCTION(hipError_t, EventCreate)
INGOT_HOST_FUNCTION(hipError_t, EventDestroy)
INGOT_HOST_FUNCTION(hipError_t, EventElapsedTime)
INGOT_HOST_FUNCTION(hipError_t, EventRecord)
INGOT_HOST_FUNCTION(hipError_t, EventSynchronize)
INGOT_HOST_FUNCTION(hipError_t, Free)
INGOT_HOST_FUNCTION(hipError_t, GetDevice)
INGOT_HOST_FUNCTION(hipError_t, GetLastError)
INGOT_HOST_FUNCTION(hipError_t, Malloc)
INGOT_HOST_FUNCTION(hipError_t, Memcpy)
INGOT_HOST_FUNCTION(hipError_t, MemcpyAsync)
INGOT_HOST_FUNCTION(hipError_t, Memset)
INGOT_HOST_FUNCTION(hipError_t, MemsetAsync)
INGOT_HOST_FUNCTION(hipError_t, PeekAtLastError)
INGOT_HOST_FUNCTION(hipError_t, SetDevice)
INGOT_HOST_FUNCTION(hipError_t, StreamCreate)
INGOT_HOST_FUNCTION(hipError_t, StreamDestroy)
INGOT_HOST_FUNCTION(hipError_t, StreamSynchronize)
#undef INGOT_HOST_FUNCTION

// HIP's takes only a kernel that is cast to void*, so this keeps its name.
template <class Kernel>
INGOT_BECOMES()
hipError_t cudaFuncSetAttribute(Kernel, hipFuncAttribute, int);

#undef INGOT_BECOMES

#ifdef INGOT_RETARGETING
#define __CUDACC__ 1
#define __CUDA_ARCH__ INGOT_CUDA_ARCH
#endif
