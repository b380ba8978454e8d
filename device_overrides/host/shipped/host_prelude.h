// What kernels may use of a device, for the host compiler.
#pragma once

#include <utility>

#include "host_threads.h"
#include "scalar_types.h"

#ifndef INGOT_HOST_WARP_SIZE
#define INGOT_HOST_WARP_SIZE 32
#endif

#define INGOT_KERNEL(...) inline void
#define INGOT_EACH(variable, count) for (int variable = 0; variable < (count); ++variable)
// A long loop that need not be unrolled. If it were, Clang would load ahead until the registers spill.
#define INGOT_STEPS(variable, count) INGOT_EACH (variable, count)

// NOLINTBEGIN(bugprone-reserved-identifier)
#define __shared__ static thread_local
#define __syncthreads() ::ingot_device::host_block_barrier()
// NOLINTEND(bugprone-reserved-identifier)
#define threadIdx (::ingot_device::host_thread().thread)
#define blockIdx (::ingot_device::host_thread().block)
#define blockDim (::ingot_device::host_thread().block_size)
#define gridDim (::ingot_device::host_thread().grid_size)

namespace ingot_device {

constexpr int kWarpSize = INGOT_HOST_WARP_SIZE;

inline uint32_t shuffle_xor(uint32_t word, int lane_mask) {
  const int source = host_lane() ^ lane_mask;
  return static_cast<uint32_t>(host_warp_exchange(word)[source]);
}

// One OS thread runs all of a launch, so nothing comes between the read and the write.
template <class Word>
Word compare_and_swap(Word* word, Word expected, Word desired) {
  Word found;
  memcpy(&found, word, sizeof found);
  if (found == expected) memcpy(word, &desired, sizeof desired);
  return found;
}

inline uint32_t fetch_and_add(uint32_t* counter, uint32_t step) { return std::exchange(*counter, *counter + step); }

// Whether one instruction adds N neighbouring elements to global memory.
template <class T, int N>
constexpr bool kAddsAtomically = false;

template <class T, class Value, int N>
void add_atomically(T* first, const Value (&values)[N]);

inline void wait_for_earlier_kernels() {}
inline void let_next_kernel_start() {}
inline void fence_for_device() {}
inline void set_graph_condition(uint64_t, bool) {}
inline float quick_exp2(float x) { return exp2f(x); }
inline float quick_reciprocal(float x) { return 1 / x; }

template <class T>
uint32_t round_pair(float first, float second) {
  return convert<T>(first).bits | uint32_t{convert<T>(second).bits} << 16;
}

template <class T>
T read_argument(const void* bytes) {
  T value;
  memcpy(&value, bytes, sizeof value);
  return value;
}

template <class... Parameters, size_t... I>
void call_kernel(void (*kernel)(Parameters...), [[maybe_unused]] void* const* arguments, std::index_sequence<I...>) {
  kernel(read_argument<Parameters>(arguments[I])...);
}

template <class... Parameters>
void call_kernel(void (*kernel)(Parameters...), void* const* arguments) {
  call_kernel(kernel, arguments, std::index_sequence_for<Parameters...>());
}

template <auto Function>
constexpr HostEntry kHostEntry = {[](void* const* arguments) { call_kernel(Function, arguments); }, kWarpSize};

}  // namespace ingot_device
