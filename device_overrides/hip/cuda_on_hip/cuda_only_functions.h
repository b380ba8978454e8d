// Functions of CUDA's that some versions of HIP lack. As templates, they give way to HIP's own.
#pragma once

#include <type_traits>

struct __half;
struct __half2;
struct __hip_bfloat16;
struct __hip_bfloat162;

template <class T, class... Types>
using ingot_if_one_of = std::enable_if_t<(std::is_same_v<T, Types> || ...), T>;

template <class Pair = __hip_bfloat162>
__host__ __device__ inline Pair __floats2bfloat162_rn(float low, float high) {
  return Pair(decltype(Pair::x)(low), decltype(Pair::x)(high));
}

template <class T>
__device__ inline T atomicAdd(T* at, ingot_if_one_of<T, __half, __half2, __hip_bfloat16, __hip_bfloat162> value) {
  using Bits = std::conditional_t<sizeof(T) == 2, unsigned short, unsigned>;
  Bits* bits = reinterpret_cast<Bits*>(at);
  Bits seen = __hip_atomic_load(bits, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  Bits sum_bits;
  T old;
  do {
    __builtin_memcpy(static_cast<void*>(&old), &seen, sizeof old);
    const T sum = old + value;
    __builtin_memcpy(&sum_bits, &sum, sizeof sum);
  } while (!__hip_atomic_compare_exchange_weak(bits, &seen, sum_bits, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                               __HIP_MEMORY_SCOPE_AGENT));
  return old;
}
