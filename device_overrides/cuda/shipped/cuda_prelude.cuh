// What kernels may use of a CUDA device.
#pragma once

#if !defined(CUDART_VERSION) && __CUDACC_VER_MAJOR__ <= 13
#include "cuda_builtins.cuh"
#elif !defined(CUDART_VERSION)
// A later nvcc may name its builtins differently.
#undef __CUDA_RUNTIME_H__
#include <cuda_runtime.h>
#endif

#include "scalar_types.h"

#define INGOT_KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)
#define INGOT_EACH(variable, count) _Pragma("unroll") for (int variable = 0; variable < (count); ++variable)
// A long loop that need not be unrolled. If it were, Clang would load ahead until the registers spill.
#define INGOT_STEPS(variable, count) INGOT_EACH (variable, count)

namespace ingot_device {

constexpr int kWarpSize = 32;

INGOT_DEVICE uint32_t shuffle_xor(uint32_t word, int lane_mask) { return __shfl_xor_sync(~0U, word, lane_mask); }

INGOT_DEVICE uint32_t compare_and_swap(uint32_t* word, uint32_t expected, uint32_t desired) {
  return atomicCAS(word, expected, desired);
}
INGOT_DEVICE uint64_t compare_and_swap(uint64_t* word, uint64_t expected, uint64_t desired) {
  return atomicCAS(reinterpret_cast<unsigned long long*>(word), expected, desired);
}

// A kernel may start while the one before it still runs. Until it has waited, it may touch only weights.
INGOT_DEVICE void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

INGOT_DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Orders this thread's accesses for every other block.
INGOT_DEVICE void fence_for_device() { __threadfence(); }

INGOT_DEVICE void set_graph_condition(uint64_t handle, bool value) { cudaGraphSetConditional(handle, value ? 1 : 0); }

// Good to about 22 bits, for results that are stored in 16.
INGOT_DEVICE float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
INGOT_DEVICE float quick_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

template <class T>
INGOT_DEVICE uint32_t round_pair(float first, float second) {
  uint32_t pair;
  if constexpr (kSame<T, f16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
}

INGOT_DEVICE uint32_t fetch_and_add(uint32_t* counter, uint32_t step) { return atomicAdd(counter, step); }

// Whether one instruction adds N neighbouring elements to global memory.
template <class T, int N>
constexpr bool kAddsAtomically = (N == 1 && sizeof(T) >= 4) || (kSame<T, f16> && N == 2)
#if __CUDA_ARCH__ >= 900
                                 || (kSame<T, float> && N == 4) || (kIsHalf<T> && (N == 2 || N == 8))
#endif
    ;

template <class T, class Value, int N>
INGOT_DEVICE void add_atomically(T* first, const Value (&values)[N]) {
  const size_t to = __cvta_generic_to_global(first);
  if constexpr (kIsHalf<T>) {
    uint32_t pairs[N / 2];
    INGOT_EACH (i, N / 2) pairs[i] = round_pair<T>(values[2 * i], values[2 * i + 1]);
#define INGOT_ADD_PAIRS(TYPE)                                                                                        \
  if constexpr (N == 2) asm volatile("red.global.add.noftz." TYPE " [%0], %1;" ::"l"(to), "r"(pairs[0]) : "memory"); \
  if constexpr (N == 8)                                                                                              \
    asm volatile("red.global.add.noftz.v4." TYPE " [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(pairs[0]), "r"(pairs[1]), \
                 "r"(pairs[2]), "r"(pairs[3])                                                                        \
                 : "memory");
    if constexpr (kSame<T, f16>) {
      INGOT_ADD_PAIRS("f16x2")
    } else {
      INGOT_ADD_PAIRS("bf16x2")
    }
#undef INGOT_ADD_PAIRS
  } else if constexpr (N == 4) {
    asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(values[0]), "f"(values[1]),
                 "f"(values[2]), "f"(values[3])
                 : "memory");
  } else if constexpr (kSame<T, i64>) {
    atomicAdd(reinterpret_cast<unsigned long long*>(first), values[0]);
  } else {
    atomicAdd(first, values[0]);
  }
}

}  // namespace ingot_device

#include "cuda_mma.cuh"
