// Wide loads from places that are out of line.
#pragma once

#include "tile.h"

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

}  // namespace ingot_device
