// What a block keeps for its columns while it goes from row to row, where registers are too few.
#pragma once

#include "cluster_reduce.h"

namespace ingot_device {

// A pack in shared memory for each chunk of each thread. No other thread touches it, so it needs no barrier.
template <class T, int Lanes, int Threads>
struct SharedPacks {
  int first_byte;

  INGOT_DEVICE Pack<T, Lanes> operator[](int chunk) const {
    Pieces pieces;
    INGOT_EACH (i, kPieces) pieces.at[i] = piece(chunk, i);
    return bit_cast<Pack<T, Lanes>>(pieces);
  }

  INGOT_DEVICE void set(int chunk, const float (&values)[Lanes]) const {
    Pieces pieces;
    if constexpr (kIsHalf<T>) {
      INGOT_EACH (i, Lanes / 2) pieces.at[0].at[i] = round_pair<T>(values[2 * i], values[2 * i + 1]);
    } else {
      memcpy(&pieces, values, sizeof pieces);
    }
    INGOT_EACH (i, kPieces) piece(chunk, i) = pieces.at[i];
  }

  INGOT_DEVICE void add(int chunk, const float (&values)[Lanes]) const {
    Pack<T, Lanes> sums = (*this)[chunk];
    INGOT_EACH (e, Lanes) sums.at[e] += values[e];
    set(chunk, sums.at);
  }

 private:
  // Neighbouring threads have neighbouring pieces, which keeps them in different banks.
  using Piece = Words<alignof(Pack<T, Lanes>)>;
  static constexpr int kPieces = sizeof(Pack<T, Lanes>) / sizeof(Piece);
  struct Pieces {
    Piece at[kPieces];
  };

  INGOT_DEVICE Piece& piece(int chunk, int i) const {
    return reinterpret_cast<Piece*>(block_memory() + first_byte)[(chunk * kPieces + i) * Threads + threadIdx.x];
  }
};

// Changes nothing, but the compiler then does not carry what one row read of shared memory to the next in registers.
INGOT_DEVICE void forget_shared() {
#ifdef __CUDA_ARCH__
  asm volatile("" ::: "memory");
#endif
}

// For sums in global memory that only this thread touches.
template <int Lanes>
INGOT_DEVICE void add_to(float* sums, const float (&values)[Lanes]) {
  Pack<float, Lanes> pack = load<Lanes>(sums);
  INGOT_EACH (e, Lanes) pack.at[e] += values[e];
  store(sums, pack.at);
}

}  // namespace ingot_device
