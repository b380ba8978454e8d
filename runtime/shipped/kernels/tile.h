// Memory access for generated kernels.
#pragma once

#include "scalar_ops.h"

namespace ingot_device {

// Neighbouring elements that move in accesses of up to 16 bytes.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T at[N];
};

// Whole words travel between memory and registers; left alone, compilers split a pack of small elements.
template <int Bytes>
struct alignas(Bytes < 16 ? Bytes : 16) Words {
  uint32_t at[Bytes / 4];
};

template <int N, class T>
INGOT_DEVICE Pack<T, N> load(const T* from) {
  if constexpr (sizeof(T) * N >= 4 && sizeof(T) < 4) {
    return bit_cast<Pack<T, N>>(Words<sizeof(T) * N>(*reinterpret_cast<const Words<sizeof(T) * N>*>(from)));
  } else {
    return *reinterpret_cast<const Pack<T, N>*>(from);
  }
}

template <class T, class From, int N>
INGOT_DEVICE void store(T* to, const From (&values)[N]) {
  if constexpr (kIsHalf<T> && N % 2 == 0) {
    Words<sizeof(T) * N> pairs;
    INGOT_EACH (i, N / 2) pairs.at[i] = round_pair<T>(values[2 * i], values[2 * i + 1]);
    *reinterpret_cast<Words<sizeof(T) * N>*>(to) = pairs;
  } else if constexpr (kIsFloat8<T> && N % 4 == 0) {
    Words<N> words = {};
    INGOT_EACH (i, N) words.at[i / 4] |= uint32_t{convert<T>(values[i]).bits} << i % 4 * 8;
    *reinterpret_cast<Words<N>*>(to) = words;
  } else {
    Pack<T, N> pack;
    INGOT_EACH (i, N) pack.at[i] = convert<T>(values[i]);
    *reinterpret_cast<Pack<T, N>*>(to) = pack;
  }
}

// 16 bytes of an operand. Where they are not present they count as zero, and the address is not used.
struct Chunk {
  const void* address;
  bool present;
};

// A hint to bring this place into the L2 cache.
INGOT_DEVICE void prefetch([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
#endif
}

// Whether a loaded position lies in [0, bound), or [-bound, bound) if it wraps. One that does not is reported.
template <bool Wraps>
INGOT_DEVICE bool check_position(bool wanted, i64 position, i64 bound, int* fault) {
  const bool inside = position < bound && position >= (Wraps ? -bound : 0);
  if (wanted && !inside) *fault = 1;
  return wanted && inside;
}

// Cheaper forms of scalar_ops.h, for kernels whose results are all stored in 16 bits.
namespace quick {

constexpr float kLog2E = 1.4426950408889634F;

INGOT_DEVICE float exp(float a) { return quick_exp2(a * kLog2E); }
INGOT_DEVICE float sigmoid(float a) { return quick_reciprocal(1 + quick_exp2(a * -kLog2E)); }

INGOT_DEVICE float tanh(float a) {
  // Near zero the formula cancels, and tanh(a) is a to within 2^-13.
  return fabsf(a) < 0.02F ? a : 1 - 2 * quick_reciprocal(1 + quick_exp2(a * (2 * kLog2E)));
}

// The polynomial is a least-squares fit of log2 of the normal distribution's tail; the result is within 4e-6.
INGOT_DEVICE float gelu(float a) {
  const float t = fminf(fabsf(a), 10.0F);
  const float high = ((1.9072214e-05F * t - 5.6841447e-04F) * t + 7.0923352e-03F) * t - 5.1304130e-02F;
  const float tail = quick_exp2(((high * t - 0.46070327F) * t - 1.1506014F) * t - 1);
  return (a < 0 ? 0 : a) - t * tail;
}

}  // namespace quick
}  // namespace ingot_device
