// Element types and conversions, for every target and for the generator's own evaluation of weights.
#pragma once

#include <stdint.h>

// A GPU's kernels have no C library; their prelude gives what they need of one.
#if __STDC_HOSTED__ && !defined(__NVCC__)
#include <math.h>
#include <string.h>
#endif

#if defined(__CUDACC__) || defined(__HIP__)
#define INGOT_DEVICE __device__ __forceinline__
#else
#define INGOT_DEVICE inline
#endif

namespace ingot_device {

using u8 = uint8_t;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;

// The 16-bit floats are storage formats; arithmetic on them is done in float.
struct f16 {
  uint16_t bits;
};
struct bf16 {
  uint16_t bits;
};

// So are these. The first has no infinity, and its one NaN has every bit but the sign set.
template <int MantissaBits>
struct Float8 {
  static constexpr int kBias = MantissaBits == 3 ? 7 : 15;
  static constexpr uint32_t kPastLargest = MantissaBits == 3 ? 0x7f : 0x7c;
  uint8_t bits;
};
using f8e4m3 = Float8<3>;
using f8e5m2 = Float8<2>;

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;
template <class T>
constexpr bool kIsReal = kSame<T, float> || kSame<T, double>;
template <class T>
constexpr bool kIsHalf = kSame<T, f16> || kSame<T, bf16>;
template <class T>
constexpr bool kIsFloat8 = kSame<T, f8e4m3> || kSame<T, f8e5m2>;

template <class To, class From>
INGOT_DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
INGOT_DEVICE T widen(T value) {
  return value;
}

INGOT_DEVICE float widen(bf16 value) { return bit_cast<float>(uint32_t{value.bits} << 16); }

#ifdef __CUDA_ARCH__

INGOT_DEVICE float widen(f16 value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}

INGOT_DEVICE f16 round_to_f16(float value) {
  f16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
}

INGOT_DEVICE bf16 round_to_bf16(float value) {
  bf16 narrow;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
}

#else

// Drops the low bits of a float, to nearest with ties to even.
INGOT_DEVICE uint32_t shift_rounding(uint32_t bits, int dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

INGOT_DEVICE bf16 round_to_bf16(float value) {
  return {static_cast<uint16_t>(value != value ? 0x7fc0 : shift_rounding(bit_cast<uint32_t>(value), 16))};
}

#ifdef __AMDGCN__

INGOT_DEVICE float widen(f16 value) { return bit_cast<_Float16>(value); }
INGOT_DEVICE f16 round_to_f16(float value) { return bit_cast<f16>(static_cast<_Float16>(value)); }

#else

INGOT_DEVICE float widen(f16 value) {
  const uint32_t sign = uint32_t{value.bits & 0x8000U} << 16;
  const uint32_t magnitude = value.bits & 0x7fffU;
  if (magnitude >= 0x7c00) return bit_cast<float>(sign | 0x7f800000 | magnitude << 13);
  const float size = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24F
                                       : bit_cast<float>((magnitude << 13) + ((127U - 15) << 23));
  return bit_cast<float>(bit_cast<uint32_t>(size) | sign);
}

INGOT_DEVICE f16 round_to_f16(float value) {
  const uint32_t sign = bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const float size = fabsf(value);
  uint32_t magnitude = shift_rounding(bit_cast<uint32_t>(size) - ((127U - 15) << 23), 13);
  // A float at 0.5 has the spacing of f16's subnormals, so the addition does the rounding.
  if (size < 0x1p-14F) magnitude = bit_cast<uint32_t>(size + 0.5F) - bit_cast<uint32_t>(0.5F);
  if (size >= 65520.0F) magnitude = 0x7c00;
  if (value != value) magnitude = 0x7e00;
  return {static_cast<uint16_t>(sign | magnitude)};
}

#endif
#endif

template <int Mantissa>
INGOT_DEVICE float widen(Float8<Mantissa> value) {
  using Type = Float8<Mantissa>;
  const uint32_t magnitude = value.bits & 0x7fU;
  float size = bit_cast<float>(magnitude << (23 - Mantissa)) * bit_cast<float>((254U - Type::kBias) << 23);
  if (magnitude >= Type::kPastLargest) size = magnitude == 0x7c ? INFINITY : NAN;
  return value.bits > 0x7f ? -size : size;
}

// To nearest with ties to even. What is too large becomes an infinity, or NaN where there is none.
template <int Mantissa>
INGOT_DEVICE void round_into(Float8<Mantissa>& narrow, float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  if constexpr (Mantissa == 3) {
    uint16_t pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
    narrow.bits = static_cast<uint8_t>(fabsf(value) > 464 ? pair | 0x7f : pair);
    return;
  }
#endif
  using Type = Float8<Mantissa>;
  constexpr int kDropped = 23 - Mantissa;
  constexpr uint32_t kSmallestNormal = (128U - Type::kBias) << 23;
  const uint32_t bits = bit_cast<uint32_t>(value) & 0x7fffffff;
  uint32_t magnitude =
      (bits - kSmallestNormal + (1U << 23) + (1U << (kDropped - 1)) - 1 + (bits >> kDropped & 1)) >> kDropped;
  // A float of this size has the spacing of the subnormals, so the addition does the rounding.
  const uint32_t spaced = kSmallestNormal + (kDropped << 23);
  if (bits < kSmallestNormal) magnitude = bit_cast<uint32_t>(bit_cast<float>(bits) + bit_cast<float>(spaced)) - spaced;
  if (magnitude > Type::kPastLargest) magnitude = value != value ? 0x7f : Type::kPastLargest;
  narrow.bits = static_cast<uint8_t>(magnitude | (bit_cast<uint32_t>(value) >> 24 & 0x80));
}

template <class To, class From>
INGOT_DEVICE To convert(From from) {
  if constexpr (kSame<To, From>) {
    return from;
  } else if constexpr (kIsHalf<From> || kIsFloat8<From>) {
    return convert<To>(widen(from));
  } else if constexpr (kIsFloat8<To>) {
    To narrow;
    round_into(narrow, static_cast<float>(from));
    return narrow;
  } else if constexpr (kSame<To, f16>) {
    return round_to_f16(static_cast<float>(from));
  } else if constexpr (kSame<To, bf16>) {
    return round_to_bf16(static_cast<float>(from));
  } else if constexpr (kSame<To, bool> || kIsReal<To> || !kIsReal<From>) {
    return static_cast<To>(from);
  } else {
    if (kSame<To, uint64_t> && from >= From(0x1p63) && from < From(0x1p64)) return static_cast<To>(from);
    // Out of range, C++ leaves this undefined; every target gives what PyTorch gives on x86.
    return static_cast<To>(from > From(-0x1p63) && from < From(0x1p63) ? static_cast<i64>(from) : INT64_MIN);
  }
}

// The value that `from` has once it is stored as To, in the type that To computes in.
template <class To, class From>
INGOT_DEVICE auto round_as(From from) {
  return widen(convert<To>(from));
}

// As round_as, but a finite value stays finite.
template <class To>
INGOT_DEVICE float saturate_as(float from) {
  const float limit = kSame<To, f16> ? 65504.0F : 0x1.fep127F;
  const bool too_large = fabsf(from) > limit && fabsf(from) != INFINITY;
  return round_as<To>(too_large ? copysignf(limit, from) : from);
}

// Index arithmetic. Division rounds down, and gives 0 for the zero divisor of an empty tensor.
template <class A, class B>
INGOT_DEVICE auto floor_div(A a, B b) -> decltype(a / b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

template <class A, class B>
INGOT_DEVICE auto floor_mod(A a, B b) -> decltype(a / b) {
  return b == 0 ? 0 : a - floor_div(a, b) * b;
}

template <class A, class B>
INGOT_DEVICE auto min_of(A a, B b) -> decltype(a + b) {
  return b < a ? b : a;
}

template <class A, class B>
INGOT_DEVICE auto max_of(A a, B b) -> decltype(a + b) {
  return a < b ? b : a;
}

}  // namespace ingot_device
