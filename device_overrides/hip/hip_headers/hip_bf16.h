#pragma once

#include "hip_runtime.h"

#define INGOT_ONE __hip_bfloat16
#define INGOT_TWO __hip_bfloat162
#define INGOT_NUMBER __bf16
#define INGOT_NAMED(before, after) before##bfloat16##after
#include "hip_16_bit_float.h"

__host__ __device__ inline __hip_bfloat162 __halves2bfloat162(__hip_bfloat16 low, __hip_bfloat16 high) {
  return {low, high};
}
__host__ __device__ inline __hip_bfloat162 __bfloat162bfloat162(__hip_bfloat16 both) { return {both, both}; }
