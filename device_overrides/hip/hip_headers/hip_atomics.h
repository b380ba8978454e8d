// Atomics, which like CUDA's are relaxed and hold across the GPU.
#pragma once

#define INGOT_ATOMIC(T, name, operation)                                                    \
  __device__ inline T name(T* at, T value) {                                                \
    return __hip_atomic_##operation(at, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); \
  }
#define INGOT_COMPARE_AND_SWAP(T)                                                                    \
  __device__ inline T atomicCAS(T* at, T expected, T desired) {                                      \
    __hip_atomic_compare_exchange_strong(at, &expected, desired, __ATOMIC_RELAXED, __ATOMIC_RELAXED, \
                                         __HIP_MEMORY_SCOPE_AGENT);                                  \
    return expected;                                                                                 \
  }
#define INGOT_NUMBER_ATOMICS(T)         \
  INGOT_ATOMIC(T, atomicAdd, fetch_add) \
  INGOT_ATOMIC(T, atomicExch, exchange)
#define INGOT_INTEGER_ATOMICS(T)        \
  INGOT_NUMBER_ATOMICS(T)               \
  INGOT_COMPARE_AND_SWAP(T)             \
  INGOT_ATOMIC(T, atomicSub, fetch_sub) \
  INGOT_ATOMIC(T, atomicMin, fetch_min) \
  INGOT_ATOMIC(T, atomicMax, fetch_max) \
  INGOT_ATOMIC(T, atomicAnd, fetch_and) \
  INGOT_ATOMIC(T, atomicOr, fetch_or)   \
  INGOT_ATOMIC(T, atomicXor, fetch_xor)

INGOT_INTEGER_ATOMICS(int)
INGOT_INTEGER_ATOMICS(unsigned)
INGOT_INTEGER_ATOMICS(long long)
INGOT_INTEGER_ATOMICS(unsigned long)
INGOT_INTEGER_ATOMICS(unsigned long long)
INGOT_NUMBER_ATOMICS(float)
INGOT_NUMBER_ATOMICS(double)
INGOT_COMPARE_AND_SWAP(unsigned short)

#undef INGOT_INTEGER_ATOMICS
#undef INGOT_NUMBER_ATOMICS
#undef INGOT_COMPARE_AND_SWAP
#undef INGOT_ATOMIC

__device__ inline unsigned atomicInc(unsigned* at, unsigned most) {
  return __builtin_amdgcn_atomic_inc32(at, most, __ATOMIC_RELAXED, "agent");
}
__device__ inline unsigned atomicDec(unsigned* at, unsigned most) {
  return __builtin_amdgcn_atomic_dec32(at, most, __ATOMIC_RELAXED, "agent");
}
