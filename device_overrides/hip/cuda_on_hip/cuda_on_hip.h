// What a retargeted source starts with: all that nvcc gives a source without an #include.
#pragma once

// ROCm's functions of CUDA's names span a wavefront.
#define HIP_DISABLE_WARP_SYNC_BUILTINS
#undef HIP_ENABLE_WARP_SYNC_BUILTINS
#include <hip/hip_runtime.h>

#include "cuda_only_functions.h"
#include "cuda_warp.h"

// The first takes the place of __CUDA_ARCH__. With less than these, sources compile their bfloat16 kernels to nothing.
#define INGOT_CUDA_ARCH 800
#define CUDA_VERSION 11070
#define CUDART_VERSION 11070
#define __CUDACC_VER_MAJOR__ 11
#define __CUDACC_VER_MINOR__ 7

#define __grid_constant__
#define CUDART_INF_F __builtin_inff()
#define CUDART_NAN_F __builtin_nanf("")
#define CUDART_PI_F 3.14159265358979323846f
#define CUDART_INF __builtin_inf()
#define CUDART_NAN __builtin_nan("")
#define CUDART_PI 3.14159265358979323846
