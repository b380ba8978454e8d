// The small numbers that a packed weight is made of, for every target and for the generator's own evaluation.
#pragma once

#include "scalar_types.h"

namespace ingot_device {

// A weight is (code - zero) * scale.
enum class Code : uint8_t { kU4, kE2M1, kU8, kI8, kE4M3 };

template <Code kCode>
constexpr int kCodeBits = kCode == Code::kU4 || kCode == Code::kE2M1 ? 4 : 8;

// Codes of 4 bits lie in blocks of 32, which are four words. Word j has codes 8i + 2j in nibble i and the next in
// nibble i + 4, so one mask gives a pair as the matrix instructions want it. This is the nibble of a row that has code
// k.
template <class Index>
INGOT_DEVICE Index nibble_of(Index k) {
  return k / 32 * 32 + k % 8 / 2 * 8 + k % 2 * 4 + k % 32 / 8;
}

template <Code kCode>
INGOT_DEVICE float value_of(uint32_t code) {
  if constexpr (kCode == Code::kE4M3) return widen(f8e4m3{static_cast<uint8_t>(code)});
  if constexpr (kCode == Code::kE2M1) return bit_cast<float>((code & 8) << 28 | (code & 7) << 22) * 0x1p126F;
  // In a float of this size, an integer is the low bits. That is cheaper than a conversion.
  if constexpr (kCode == Code::kI8) return bit_cast<float>(0x4b000080 ^ code) - (0x1p23F + 128);
  return bit_cast<float>(0x4b000000 | code) - 0x1p23F;
}

struct ValuePair {
  float first, second;
};

#ifdef __CUDA_ARCH__
// Nibbles 0 and 4 less a zero, exactly, as two halves.
template <class Element>
INGOT_DEVICE uint32_t centred_nibbles(uint32_t codes, u8 zero) {
  // In a half of this size, a code is the low bits.
  constexpr uint32_t kBase = kSame<Element, f16> ? 0x64006400 : 0x43004300;
  const uint32_t negated = (kBase | 0x80008000) + zero * 0x10001U;
  asm("lop3.b32 %0, %0, 0x000f000f, %1, 0xea;" : "+r"(codes) : "n"(kBase));
  if constexpr (kSame<Element, f16>) asm("add.f16x2 %0, %0, %1;" : "+r"(codes) : "r"(negated));
  if constexpr (kSame<Element, bf16>)
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(codes) : "r"(0x3f803f80), "r"(negated));
  return codes;
}

// From sm_89 on.
INGOT_DEVICE uint32_t halves_of_e4m3(uint32_t codes) {
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(codes) : "h"(static_cast<uint16_t>(codes)));
  return codes;
}
#endif

// Of 8-bit codes in the two low bytes, or of 4-bit codes in nibbles 0 and 4.
template <Code kCode>
INGOT_DEVICE ValuePair pair_of(uint32_t codes) {
  if constexpr (kCodeBits<kCode> == 4) return {value_of<kCode>(codes & 15), value_of<kCode>(codes >> 16 & 15)};
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  if constexpr (kCode == Code::kE4M3) {
    codes = halves_of_e4m3(codes);
    return {widen(f16{static_cast<uint16_t>(codes)}), widen(f16{static_cast<uint16_t>(codes >> 16)})};
  }
#endif
  return {value_of<kCode>(codes & 255), value_of<kCode>(codes >> 8 & 255)};
}

}  // namespace ingot_device
