// Fences, votes, shuffles, bit operations and casts.
#pragma once

__device__ inline void __threadfence_block() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"); }
__device__ inline void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
__device__ inline void __threadfence_system() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }

// The device library's reduction has no barrier in a block of one wavefront.
extern "C" __device__ __attribute__((convergent)) int __ockl_wgred_add_i32(int value);
__device__ inline int __syncthreads_count(int vote) {
  __syncthreads();
  return __ockl_wgred_add_i32(vote != 0);
}
__device__ inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
__device__ inline int __syncthreads_and(int vote) { return __syncthreads_count(vote == 0) == 0; }

__device__ inline unsigned long long __ballot(int vote) {
#ifdef __GFX9__
  return __builtin_amdgcn_ballot_w64(vote != 0);
#else
  return __builtin_amdgcn_ballot_w32(vote != 0);
#endif
}
__device__ inline int __any(int vote) { return __ballot(vote) != 0; }
__device__ inline int __all(int vote) { return __ballot(vote == 0) == 0; }

namespace ingot_device {

// A lane past the end of this one's group of `width` gives the lane's own value.
template <class T>
__device__ inline T value_of_lane(T value, unsigned lane, int width) {
  if (lane > (__lane_id() | (width - 1))) lane = __lane_id();
  uint32_t words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof value);
  for (uint32_t& word : words) word = word_of_lane(word, lane);
  __builtin_memcpy(static_cast<void*>(&value), words, sizeof value);
  return value;
}

}  // namespace ingot_device

template <class T>
__device__ inline T __shfl(T value, int lane, int width = warpSize) {
  return ingot_device::value_of_lane(value, (__lane_id() & ~(width - 1)) | (lane & (width - 1)), width);
}
template <class T>
__device__ inline T __shfl_up(T value, unsigned distance, int width = warpSize) {
  return ingot_device::value_of_lane(value, __lane_id() - ((__lane_id() & (width - 1)) >= distance ? distance : 0),
                                     width);
}
template <class T>
__device__ inline T __shfl_down(T value, unsigned distance, int width = warpSize) {
  return ingot_device::value_of_lane(value, __lane_id() + distance, width);
}
template <class T>
__device__ inline T __shfl_xor(T value, int flipped, int width = warpSize) {
  return ingot_device::value_of_lane(value, __lane_id() ^ flipped, width);
}

#ifndef HIP_DISABLE_WARP_SYNC_BUILTINS
#define INGOT_WITH_MASK(name, body)                                                                \
  template <class Mask, class... Arguments>                                                        \
  __device__ inline auto name##_sync(Mask mask, Arguments... arguments) {                          \
    static_assert(sizeof mask == 8, "HIP's masks have 64 bits, one for each lane of a wavefront"); \
    return body;                                                                                   \
  }
INGOT_WITH_MASK(__shfl, __shfl(arguments...))
INGOT_WITH_MASK(__shfl_up, __shfl_up(arguments...))
INGOT_WITH_MASK(__shfl_down, __shfl_down(arguments...))
INGOT_WITH_MASK(__shfl_xor, __shfl_xor(arguments...))
INGOT_WITH_MASK(__ballot, (__ballot(arguments...) & mask))
INGOT_WITH_MASK(__any, static_cast<int>((__ballot(arguments...) & mask) != 0))
INGOT_WITH_MASK(__all, static_cast<int>((__ballot(!arguments...) & mask) == 0))
#undef INGOT_WITH_MASK

__device__ inline unsigned long long __activemask() { return __ballot(1); }
__device__ inline void __syncwarp(unsigned long long /*mask*/ = ~0ULL) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
#endif

template <class T>
__device__ inline T __ldg(const T* at) {
  return *at;
}

__device__ inline int __popc(unsigned x) { return __builtin_popcount(x); }
__device__ inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
__device__ inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
__device__ inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
__device__ inline int __ffs(int x) { return __builtin_ffs(x); }
__device__ inline int __ffsll(long long x) { return __builtin_ffsll(x); }
__device__ inline unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
__device__ inline unsigned long long __brevll(unsigned long long x) { return __builtin_bitreverse64(x); }
__device__ inline int __mulhi(int a, int b) { return static_cast<int>(int64_t{a} * b >> 32); }
__device__ inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned>(uint64_t{a} * b >> 32); }
__device__ inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned long long>(static_cast<unsigned __int128>(a) * b >> 64);
}
__device__ inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return static_cast<unsigned>((uint64_t{high} << 32 | low) << shift % 32 >> 32);
}
__device__ inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return static_cast<unsigned>((uint64_t{high} << 32 | low) >> shift % 32);
}
__device__ inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  unsigned chosen = 0;
  for (int i = 0; i < 4; ++i) chosen |= ((uint64_t{high} << 32 | low) >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
  return chosen;
}

#define INGOT_BIT_CAST(name, To, From) \
  __device__ inline To name(From x) { return __builtin_bit_cast(To, x); }
INGOT_BIT_CAST(__float_as_int, int, float)
INGOT_BIT_CAST(__float_as_uint, unsigned, float)
INGOT_BIT_CAST(__int_as_float, float, int)
INGOT_BIT_CAST(__uint_as_float, float, unsigned)
INGOT_BIT_CAST(__double_as_longlong, long long, double)
INGOT_BIT_CAST(__longlong_as_double, double, long long)
#undef INGOT_BIT_CAST

#define INGOT_ROUNDINGS(name, To, From)                                                                  \
  __device__ inline To name##_rn(From x) { return static_cast<To>(__builtin_elementwise_roundeven(x)); } \
  __device__ inline To name##_rz(From x) { return static_cast<To>(x); }                                  \
  __device__ inline To name##_rd(From x) { return static_cast<To>(__builtin_elementwise_floor(x)); }     \
  __device__ inline To name##_ru(From x) { return static_cast<To>(__builtin_elementwise_ceil(x)); }
INGOT_ROUNDINGS(__float2int, int, float)
INGOT_ROUNDINGS(__float2uint, unsigned, float)
INGOT_ROUNDINGS(__float2ll, long long, float)
INGOT_ROUNDINGS(__double2int, int, double)
INGOT_ROUNDINGS(__double2ll, long long, double)
#undef INGOT_ROUNDINGS

__device__ inline float __int2float_rn(int x) { return static_cast<float>(x); }
__device__ inline float __uint2float_rn(unsigned x) { return static_cast<float>(x); }
__device__ inline float __ll2float_rn(long long x) { return static_cast<float>(x); }
__device__ inline float __double2float_rn(double x) { return static_cast<float>(x); }
