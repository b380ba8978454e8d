// CUDA's warps of 32 lanes on an AMD GPU. A wavefront of 64 holds two, so that masks, ballots and lane numbers mean
// what the kernel's author and the plan's grid took them to mean.
#pragma once

namespace cuda_warp {

constexpr int size = 32;

namespace wavefront {

__device__ inline unsigned lane() { return __builtin_amdgcn_mbcnt_hi(~0U, __builtin_amdgcn_mbcnt_lo(~0U, 0)); }

// The bits of this thread's own warp.
__device__ inline unsigned ballot(bool vote) {
#ifdef __GFX9__
  return static_cast<unsigned>(__builtin_amdgcn_ballot_w64(vote) >> (lane() & size));
#else
  return __builtin_amdgcn_ballot_w32(vote);
#endif
}

template <class T>
__device__ inline T read_lane(const T& own, unsigned from) {
  int words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &own, sizeof(T));
  for (int& word : words) word = __builtin_amdgcn_ds_bpermute(static_cast<int>(from * 4), word);
  T value = own;
  __builtin_memcpy(static_cast<void*>(&value), words, sizeof(T));
  return value;
}

}  // namespace wavefront

// A wavefront's lanes run in step, so a shuffle has none to wait for and needs no mask. Like the PTX instruction, it
// takes five bits of a lane or a distance.
template <class T>
__device__ inline T shfl_sync(unsigned /*mask*/, T value, int from, int width = size) {
  return wavefront::read_lane(value, (wavefront::lane() & ~(width - 1)) | (from & (width - 1)));
}

template <class T>
__device__ inline T shfl_up_sync(unsigned /*mask*/, T value, unsigned distance, int width = size) {
  const unsigned lane = wavefront::lane();
  return wavefront::read_lane(value, (lane & (width - 1)) >= distance % size ? lane - distance % size : lane);
}

template <class T>
__device__ inline T shfl_down_sync(unsigned /*mask*/, T value, unsigned distance, int width = size) {
  const unsigned lane = wavefront::lane();
  const unsigned from = lane + distance % size;
  return wavefront::read_lane(value, from <= (lane | (width - 1)) ? from : lane);
}

// It may read from an earlier group of `width` lanes, but not from a later one.
template <class T>
__device__ inline T shfl_xor_sync(unsigned /*mask*/, T value, int flipped, int width = size) {
  const unsigned lane = wavefront::lane();
  const unsigned from = lane ^ (flipped & (size - 1));
  return wavefront::read_lane(value, from <= (lane | (width - 1)) ? from : lane);
}

__device__ inline unsigned activemask() { return wavefront::ballot(true); }
__device__ inline unsigned ballot_sync(unsigned mask, int vote) { return wavefront::ballot(vote != 0) & mask; }
__device__ inline int any_sync(unsigned mask, int vote) { return ballot_sync(mask, vote) != 0; }
__device__ inline int all_sync(unsigned mask, int vote) { return ballot_sync(mask, vote == 0) == 0; }
__device__ inline int uni_sync(unsigned mask, int vote) { return all_sync(mask, vote) >= any_sync(mask, vote); }

__device__ inline void syncwarp(unsigned /*mask*/ = ~0U) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

template <class T>
__device__ inline unsigned match_any_sync(unsigned mask, T value) {
  static_assert(sizeof(T) <= 8);
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  unsigned same = 0;
  for (int lane = 0; lane < size; ++lane) same |= static_cast<unsigned>(shfl_sync(mask, bits, lane) == bits) << lane;
  return same & mask & activemask();
}

template <class T>
__device__ inline unsigned match_all_sync(unsigned mask, T value, int* all_match) {
  *all_match = match_any_sync(mask, value) == (mask & activemask());
  return *all_match != 0 ? mask : 0;
}

// Any set of lanes may take part, so this visits each in turn.
template <class T, class Combine>
__device__ inline T reduce(unsigned mask, T value, Combine combine) {
  unsigned rest = mask & activemask();
  T total = shfl_sync(mask, value, __builtin_ctz(rest));
  while ((rest &= rest - 1) != 0) total = combine(total, shfl_sync(mask, value, __builtin_ctz(rest)));
  return total;
}

#define INGOT_REDUCTION(name, combined)                                   \
  template <class T>                                                      \
  __device__ inline auto reduce_##name##_sync(unsigned mask, T value) {   \
    return reduce(mask, +value, [](auto a, auto b) { return combined; }); \
  }
INGOT_REDUCTION(add, static_cast<unsigned>(a) + static_cast<unsigned>(b))
INGOT_REDUCTION(min, a < b ? a : b)
INGOT_REDUCTION(max, a < b ? b : a)
INGOT_REDUCTION(and, (a & b))
INGOT_REDUCTION(or, a | b)
INGOT_REDUCTION(xor, a ^ b)
#undef INGOT_REDUCTION

}  // namespace cuda_warp
