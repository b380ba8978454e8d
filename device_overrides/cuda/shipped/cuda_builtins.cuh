// What Ingot's kernels use of cuda_runtime.h. That header and the C library behind it take longer to read than most
// kernels take to compile, so the tool keeps nvcc from including it. The binaries are the same either way.
#pragma once

#include <device_launch_parameters.h>
#include <stddef.h>
#include <stdint.h>

#define INFINITY __builtin_huge_valf()
#define NAN __builtin_nanf("")

#define INGOT_BUILTIN extern "C" __device__ __device_builtin__
#define INGOT_INLINE static __device__ __forceinline__

INGOT_BUILTIN void* memcpy(void*, const void*, size_t) noexcept;
INGOT_BUILTIN long clock();
INGOT_BUILTIN void __syncthreads();
INGOT_BUILTIN void __threadfence();
INGOT_BUILTIN void __nvvm_bar_warp_sync(unsigned);
INGOT_BUILTIN unsigned __nvvm_shfl_idx_sync(unsigned, unsigned, unsigned, unsigned);
INGOT_BUILTIN unsigned __nvvm_shfl_bfly_sync(unsigned, unsigned, unsigned, unsigned);
INGOT_BUILTIN float __uint_as_float(unsigned);
INGOT_BUILTIN unsigned __float_as_uint(float);
extern "C" __device__ size_t __nv_cvta_generic_to_global_impl(const void*);
extern "C" __device__ size_t __nv_cvta_generic_to_shared_impl(const void*);
extern "C" __device__ void* __nv_cvta_shared_to_generic_impl(size_t);
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long, unsigned);

INGOT_INLINE size_t __cvta_generic_to_global(const void* at) { return __nv_cvta_generic_to_global_impl(at); }
INGOT_INLINE size_t __cvta_generic_to_shared(const void* at) { return __nv_cvta_generic_to_shared_impl(at); }
INGOT_INLINE void* __cvta_shared_to_generic(size_t at) { return __nv_cvta_shared_to_generic_impl(at); }
INGOT_INLINE void __syncwarp() { __nvvm_bar_warp_sync(~0U); }
INGOT_INLINE void __nanosleep(unsigned time) { asm volatile("nanosleep.u32 %0;" ::"r"(time)); }

INGOT_INLINE unsigned __shfl_sync(unsigned lanes, unsigned word, int from) {
  return __nvvm_shfl_idx_sync(lanes, word, from, 31);
}
INGOT_INLINE int __shfl_sync(unsigned lanes, int word, int from) { return __nvvm_shfl_idx_sync(lanes, word, from, 31); }
INGOT_INLINE unsigned __shfl_xor_sync(unsigned lanes, unsigned word, int flip) {
  return __nvvm_shfl_bfly_sync(lanes, word, flip, 31);
}
INGOT_INLINE float __shfl_xor_sync(unsigned lanes, float value, int flip) {
  return __uint_as_float(__shfl_xor_sync(lanes, __float_as_uint(value), flip));
}

#define INGOT_ADD(T, builtin)     \
  INGOT_BUILTIN T builtin(T*, T); \
  INGOT_INLINE T atomicAdd(T* at, T step) { return builtin(at, step); }
#define INGOT_SWAP(T, builtin)       \
  INGOT_BUILTIN T builtin(T*, T, T); \
  INGOT_INLINE T atomicCAS(T* at, T expected, T desired) { return builtin(at, expected, desired); }
INGOT_ADD(int, __iAtomicAdd)
INGOT_ADD(unsigned, __uAtomicAdd)
INGOT_ADD(unsigned long long, __ullAtomicAdd)
INGOT_ADD(float, __fAtomicAdd)
INGOT_ADD(double, __dAtomicAdd)
INGOT_SWAP(unsigned, __uAtomicCAS)
INGOT_SWAP(unsigned long long, __ullAtomicCAS)

// The math functions are libdevice's.
#define INGOT_MATH(name, PARAMETERS, ...)                                               \
  extern "C" __device__ float __nv_##name##f(PARAMETERS(float));                        \
  extern "C" __device__ double __nv_##name(PARAMETERS(double));                         \
  INGOT_INLINE float name##f(PARAMETERS(float)) { return __nv_##name##f(__VA_ARGS__); } \
  INGOT_INLINE float name(PARAMETERS(float)) { return __nv_##name##f(__VA_ARGS__); }    \
  INGOT_INLINE double name(PARAMETERS(double)) { return __nv_##name(__VA_ARGS__); }
#define INGOT_A(T) T a
#define INGOT_AB(T) T a, T b
#define INGOT_ABC(T) T a, T b, T c
#define INGOT_OF_ONE(name) INGOT_MATH(name, INGOT_A, a)
#define INGOT_OF_TWO(name) INGOT_MATH(name, INGOT_AB, a, b)
// clang-format off
INGOT_OF_ONE(acos) INGOT_OF_ONE(acosh) INGOT_OF_ONE(asin) INGOT_OF_ONE(asinh) INGOT_OF_ONE(atan)
INGOT_OF_ONE(atanh) INGOT_OF_ONE(ceil) INGOT_OF_ONE(cos) INGOT_OF_ONE(cosh) INGOT_OF_ONE(erf)
INGOT_OF_ONE(erfc) INGOT_OF_ONE(exp) INGOT_OF_ONE(exp2) INGOT_OF_ONE(expm1) INGOT_OF_ONE(fabs)
INGOT_OF_ONE(floor) INGOT_OF_ONE(j0) INGOT_OF_ONE(j1) INGOT_OF_ONE(lgamma) INGOT_OF_ONE(log)
INGOT_OF_ONE(log10) INGOT_OF_ONE(log1p) INGOT_OF_ONE(log2) INGOT_OF_ONE(logb) INGOT_OF_ONE(rint)
INGOT_OF_ONE(rsqrt) INGOT_OF_ONE(sin) INGOT_OF_ONE(sinh) INGOT_OF_ONE(sqrt) INGOT_OF_ONE(tan)
INGOT_OF_ONE(tanh) INGOT_OF_ONE(trunc) INGOT_OF_ONE(y0) INGOT_OF_ONE(y1)
INGOT_OF_TWO(atan2) INGOT_OF_TWO(copysign) INGOT_OF_TWO(fmax) INGOT_OF_TWO(fmin) INGOT_OF_TWO(fmod)
INGOT_OF_TWO(hypot) INGOT_OF_TWO(nextafter) INGOT_OF_TWO(pow)
INGOT_MATH(fma, INGOT_ABC, a, b, c)
    // clang-format on
