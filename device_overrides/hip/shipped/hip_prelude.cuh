// What kernels may use of an AMD GPU.
#pragma once

#include "hip_builtins.cuh"
#include "scalar_types.h"

// The arguments are a block's threads and, optionally, how many blocks should fit a compute unit together.
#define INGOT_KERNEL(...)                                                                                       \
  extern "C" __global__ __attribute__((amdgpu_flat_work_group_size(1, ::ingot_device::threads_of(__VA_ARGS__)), \
                                       amdgpu_waves_per_eu(::ingot_device::waves_per_simd(__VA_ARGS__)))) void
#define INGOT_EACH(variable, count) _Pragma("unroll") for (int variable = 0; variable < (count); ++variable)
// A long loop that need not be unrolled. If it were, Clang would load ahead until the registers spill.
#define INGOT_STEPS(variable, count) _Pragma("unroll 2") for (int variable = 0; variable < (count); ++variable)

namespace ingot_device {

constexpr int kWarpSize = warpSize;

constexpr int threads_of(int threads, int /*blocks*/ = 1) { return threads; }
constexpr int waves_per_simd(int threads, int blocks = 1) {
  constexpr int kSimds = 4;
  constexpr int kMostWaves = 8;
  const int waves = (threads * blocks + kSimds * kWarpSize - 1) / (kSimds * kWarpSize);
  return waves < kMostWaves ? waves : kMostWaves;
}

INGOT_DEVICE uint32_t shuffle_xor(uint32_t word, int lane_mask) { return word_of_lane(word, __lane_id() ^ lane_mask); }

template <class Word>
INGOT_DEVICE Word compare_and_swap(Word* word, Word expected, Word desired) {
  __hip_atomic_compare_exchange_strong(word, &expected, desired, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                       __HIP_MEMORY_SCOPE_AGENT);
  return expected;
}

INGOT_DEVICE uint32_t fetch_and_add(uint32_t* counter, uint32_t step) {
  return __hip_atomic_fetch_add(counter, step, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

// Whether one instruction adds N neighbouring elements to global memory.
template <class T, int N>
constexpr bool kAddsAtomically = false;

template <class T, class Value, int N>
INGOT_DEVICE void add_atomically(T* first, const Value (&values)[N]);

// A kernel starts only once the one before it has ended.
INGOT_DEVICE void wait_for_earlier_kernels() {}
INGOT_DEVICE void let_next_kernel_start() {}

// Orders this thread's accesses for every other block.
INGOT_DEVICE void fence_for_device() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }

// HIP's graphs have no conditions, so no handle is ever given.
INGOT_DEVICE void set_graph_condition(uint64_t, bool) {}

// Good to about 22 bits, for results that are stored in 16.
INGOT_DEVICE float quick_exp2(float x) { return __builtin_amdgcn_exp2f(x); }
INGOT_DEVICE float quick_reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }

template <class T>
INGOT_DEVICE uint32_t round_pair(float first, float second) {
  return convert<T>(first).bits | uint32_t{convert<T>(second).bits} << 16;
}

}  // namespace ingot_device

#ifdef __GFX9__
#include "hip_mfma.cuh"
#endif
