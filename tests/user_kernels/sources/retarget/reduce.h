#pragma once

#include "cuda_fp16.h"

#define FULL_MASK 0xffffffff
#define WARP_SIZE 32
#define EXCHANGE(value, lanes) __shfl_xor_sync(FULL_MASK, value, lanes)

#ifdef __CUDACC__
#define ON_DEVICE __device__
#endif

template <class T>
ON_DEVICE T warp_sum(T value) {
  for (int lanes = warpSize / 2; lanes > 0; lanes /= 2) value += EXCHANGE(value, lanes);
  return value;
}
