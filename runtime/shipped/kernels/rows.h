// What row kernels need for unaligned and wide rows, and for summing down columns while they go from row to row.
#pragma once

#include "joint_reduce.h"
#include "unaligned.h"

namespace ingot_device {

// A result waits in registers as a pack, and is stored later.
template <class From, int N>
INGOT_DEVICE Pack<float, N> pack_of(const From (&values)[N]) {
  Pack<float, N> pack;
  INGOT_EACH (i, N) pack.at[i] = convert<float>(values[i]);
  return pack;
}

// Assignment, for arrays too.
template <class T>
INGOT_DEVICE void assign(T& to, const T& from) {
  to = from;
}

template <class T, int N>
INGOT_DEVICE void assign(T (&to)[N], const T (&from)[N]) {
  INGOT_EACH (i, N) assign(to[i], from[i]);
}

// Changes nothing, but the compiler cannot tell, and so lets go of whatever it has computed from the pack.
template <class T, int N>
INGOT_DEVICE void forget([[maybe_unused]] Pack<T, N>& pack) {
#ifdef __CUDA_ARCH__
  auto words = bit_cast<Words<sizeof pack>>(pack);
  INGOT_EACH (i, int{sizeof pack / 4}) asm volatile("" : "+r"(words.at[i]));
  pack = bit_cast<Pack<T, N>>(words);
#endif
}

// Adds the sums of a block's other rows to those of its first. Every thread of the block must call it.
template <int RowThreads, int BlockThreads, int Chunks, int Lanes>
INGOT_DEVICE void gather_column_sums([[maybe_unused]] float (&sums)[Chunks][Lanes]) {
  if constexpr (BlockThreads > RowThreads) {
    __shared__ float of_thread[Lanes][BlockThreads];
    INGOT_EACH (c, Chunks) {
      __syncthreads();
      INGOT_EACH (e, Lanes) of_thread[e][threadIdx.x] = sums[c][e];
      __syncthreads();
      for (int row = 1; row < BlockThreads / RowThreads && threadIdx.x < RowThreads; ++row) {
        INGOT_EACH (e, Lanes) sums[c][e] += of_thread[e][row * RowThreads + threadIdx.x];
      }
    }
  }
}

}  // namespace ingot_device
