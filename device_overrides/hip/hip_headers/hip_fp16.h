#pragma once

#include "hip_runtime.h"

#define INGOT_ONE __half
#define INGOT_TWO __half2
#define INGOT_NUMBER _Float16
#define INGOT_NAMED(before, after) before##half##after
#include "hip_16_bit_float.h"

using half = __half;
using half2 = __half2;

__host__ __device__ inline half2 __halves2half2(half low, half high) { return {low, high}; }
__host__ __device__ inline half2 __half2half2(half both) { return {both, both}; }
