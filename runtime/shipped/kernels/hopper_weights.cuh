// The weights of one step of hopper_swapped_gemm.cuh: how they are copied, and how packed ones become operands.
//
// Config supplies, where kBits is under 16:
//   kCode, kGroup   the kind of code, and how many share a scale
//   Scale, Zero     their types in memory, where they lie by group and then by output
//   kHasZeros       or else all are kZero
#pragma once

#include "codes.h"
#include "hopper.cuh"

namespace ingot_device {

// Each is over [depth, outputs, experts], but the factors over [outputs, groups, experts].
struct WeightMaps {
  const TensorMap& weights;
  const TensorMap& scales;
  const TensorMap& zeros;
};

template <class T>
INGOT_DEVICE T load_shared_as(uint32_t from) {
  return *static_cast<const T*>(__cvta_shared_to_generic(from));
}

template <class Config, int kOutputs>
struct WeightStep {
  using Element = typename Config::Element;
  using Scale = typename Config::Scale;
  using Zero = typename Config::Zero;
  static constexpr bool kIsPacked = Config::kBits < 16;
  static constexpr int kRowBytes = Config::kRowBytes;
  static constexpr int kDepth = kRowBytes * 8 / Config::kBits;
  static constexpr int kGroups = !kIsPacked ? 0 : (kDepth > Config::kGroup ? kDepth / Config::kGroup : 1);
  static constexpr int kScalesAt = kOutputs * kRowBytes;
  static constexpr int kZerosAt = kScalesAt + kGroups * kOutputs * sizeof(Scale);
  static constexpr int kBytes = kZerosAt + (Config::kHasZeros ? kGroups * kOutputs * sizeof(Zero) : 0);

  static INGOT_DEVICE int column_of(int step) { return step * (kIsPacked ? kRowBytes : kDepth); }
  static INGOT_DEVICE int group_of(int step) { return step * kDepth / Config::kGroup; }

  static INGOT_DEVICE void copy(uint64_t policy, uint32_t to, Barrier landed, WeightMaps maps, int expert, int output,
                                int step) {
    copy_box_as(policy, to, landed, maps.weights, column_of(step), output, expert);
    if constexpr (kIsPacked) copy_box(to + kScalesAt, landed, maps.scales, output, group_of(step), expert);
    if constexpr (Config::kHasZeros) copy_box(to + kZerosAt, landed, maps.zeros, output, group_of(step), expert);
  }

  // What a row's codes of one group are widened with.
  struct Factors {
    Scale scale;
    Zero zero;

    INGOT_DEVICE uint32_t widen_pair(uint32_t codes) const {
      constexpr auto kCode = static_cast<Code>(Config::kCode);
      if constexpr (kCode == Code::kU4 && kSame<Scale, Element> && kSame<Zero, u8>) {
        uint32_t pair = centred_nibbles<Element>(codes, zero);
        if constexpr (kSame<Element, f16>) asm("mul.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(scale.bits * 0x10001U));
        if constexpr (kSame<Element, bf16>) asm("mul.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(scale.bits * 0x10001U));
        return pair;
      } else {
        const ValuePair pair = pair_of<kCode>(codes);
        const auto offset = static_cast<float>(widen(zero));
        return round_pair<Element>((pair.first - offset) * widen(scale), (pair.second - offset) * widen(scale));
      }
    }
  };

  static INGOT_DEVICE Factors factors_at(uint32_t start, int row, int depth) {
    const int place = (kGroups > 1 ? depth / Config::kGroup : 0) * kOutputs + row;
    const auto scale = load_shared_as<Scale>(start + kScalesAt + place * sizeof(Scale));
    if constexpr (Config::kHasZeros) return {scale, load_shared_as<Zero>(start + kZerosAt + place * sizeof(Zero))};
    if constexpr (!Config::kHasZeros) return {scale, Config::kZero};
  }

  // The left operands of two instructions, for the 32 columns from `depth` on. `half` is 0 for the thread's upper row.
  static INGOT_DEVICE void widen_block(uint32_t (&first)[4], uint32_t (&second)[4], uint32_t start, int row, int half,
                                       int depth, Factors factors) {
    const int member = static_cast<int>(threadIdx.x % 4);
    const int swizzle = row * kRowBytes / 128 % (kRowBytes / 16);
    const auto chunk_at = [&](int byte) { return start + row * kRowBytes + (byte / 16 ^ swizzle) * 16; };
    uint32_t word = 0;
    if constexpr (Config::kBits == 4) word = load_shared_as<uint32_t>(chunk_at(depth / 2) + member * 4);
    INGOT_EACH (i, 4) {
      if constexpr (Config::kBits == 8)
        word = load_shared_as<uint16_t>(chunk_at(depth + i * 8) + i % 2 * 8 + member * 2);
      (i < 2 ? first : second)[i % 2 * 2 + half] = factors.widen_pair(Config::kBits == 4 ? word >> 4 * i : word);
    }
  }
};

}  // namespace ingot_device
