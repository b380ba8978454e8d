// What row kernels need for unaligned and wide rows, and for summing down columns while they go from row to row.
#pragma once

#include "joint_reduce.h"

namespace ingot_device {

// As load(tensor + start), for any start, by shifting aligned loads. It reads from the aligned place at or before
// `start`, and up to N - 1 elements past the pack.
template <int N, class T, class Index>
INGOT_DEVICE Pack<T, N> load_unaligned(const T* tensor, Index start) {
  constexpr int kBytes = sizeof(T) * N;
  constexpr int kAccess = kBytes < 16 ? kBytes : 16;
  constexpr int kWords = kBytes / 4;
  constexpr int kSpare = kAccess / 4;
  const unsigned early = static_cast<unsigned>(start) % (kAccess / sizeof(T));
  const unsigned skew = early * sizeof(T);
  const auto* accesses = reinterpret_cast<const Words<kAccess>*>(tensor + (start - Index(early)));
  uint32_t words[kWords + kSpare];
  INGOT_EACH (i, kBytes / kAccess + 1) {
    const Words<kAccess> loaded = accesses[i == kBytes / kAccess && skew == 0 ? i - 1 : i];
    INGOT_EACH (j, kSpare) words[i * kSpare + j] = loaded.at[j];
  }
  // Registers cannot be indexed at run time, so each bit of the skew is a step of its own.
  if constexpr (kAccess == 16) {
    INGOT_EACH (i, kWords + 2) words[i] = (skew & 8) != 0 ? words[i + 2] : words[i];
  }
  if constexpr (kAccess >= 8) {
    INGOT_EACH (i, kWords + 1) words[i] = (skew & 4) != 0 ? words[i + 1] : words[i];
  }
  Words<kBytes> pack;
  INGOT_EACH (i, kWords) pack.at[i] = static_cast<uint32_t>((uint64_t{words[i + 1]} << 32 | words[i]) >> skew % 4 * 8);
  return bit_cast<Pack<T, N>>(pack);
}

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
