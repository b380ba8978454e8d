// The common part of HIP's device language, for a machine that has no ROCm. Clang's own headers give the math
// functions.
#pragma once

#define INGOT_WITH_STANDARD_LIBRARY
#include "hip_builtins.cuh"
#undef INGOT_WITH_STANDARD_LIBRARY

#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "hip_atomics.h"
#include "hip_intrinsics.h"
#include "hip_runtime_api.h"
#include "hip_vector_types.h"

#define __align__(bytes) __attribute__((aligned(bytes)))
#define INGOT_LAUNCH_BOUNDS(threads, waves, ...) \
  __attribute__((amdgpu_flat_work_group_size(1, threads), amdgpu_waves_per_eu(waves)))
#define __launch_bounds__(...) INGOT_LAUNCH_BOUNDS(__VA_ARGS__, 1, )
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];
#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define hipLaunchKernelGGL(kernel, grid, block, bytes, stream, ...) \
  (kernel)<<<grid, block, bytes, stream>>>(__VA_ARGS__)

extern "C" __device__ int printf(const char* format, ...);
extern "C" __device__ inline void __assert_fail(const char*, const char*, unsigned, const char*) { __builtin_trap(); }
__device__ __forceinline__ void* memset(void* to, int byte, size_t bytes) { return __builtin_memset(to, byte, bytes); }
