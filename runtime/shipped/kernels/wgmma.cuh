// Warpgroup matrix instructions, over CuTe's wrappers: 64 x N x 32 bytes of depth.
//
// Of each 8 columns, a thread holds four sums: columns 2 * (lane % 4) and the next, of row 16 * warp + lane / 4 and
// of the row 8 below.
#pragma once

#include <cute/arch/mma_sm90_gmma.hpp>
#include <type_traits>
#include <utility>

#include "hopper.cuh"

namespace ingot_device {

namespace gmma = cute::SM90::GMMA;

template <class T, int N>
struct WgmmaAtoms;

#define INGOT_WGMMA(T, TYPES, N)                                                                  \
  template <>                                                                                     \
  struct WgmmaAtoms<T, N> {                                                                       \
    using FromShared = gmma::MMA_64x##N##x16_F32##TYPES##_SS<gmma::Major::K, gmma::Major::K>;     \
    using FromRegisters = gmma::MMA_64x##N##x16_F32##TYPES##_RS<gmma::Major::K, gmma::Major::MN>; \
    using ByRows = gmma::MMA_64x##N##x16_F32##TYPES##_RS<gmma::Major::K, gmma::Major::K>;         \
  };
#define INGOT_WGMMA_WIDTH(N)                                        \
  INGOT_WGMMA(f16, F16F16, N)                                       \
  INGOT_WGMMA(bf16, BF16BF16, N)                                    \
  template <>                                                       \
  struct WgmmaAtoms<f8e4m3, N> {                                    \
    using FromShared = gmma::MMA_64x##N##x32_F32E4M3E4M3_SS_TN<>;   \
  };                                                                \
  template <>                                                       \
  struct WgmmaAtoms<i8, N> {                                        \
    using FromShared = gmma::MMA_64x##N##x32_S32S8S8_SS_TN;         \
  };                                                                \
  template <>                                                       \
  struct WgmmaAtoms<float, N> {                                     \
    using FromShared = gmma::MMA_64x##N##x8_F32TF32TF32_SS_TN<>;    \
    using FromRegisters = gmma::MMA_64x##N##x8_F32TF32TF32_RS_TN<>; \
  };
INGOT_WGMMA_WIDTH(16)
INGOT_WGMMA_WIDTH(32)
INGOT_WGMMA_WIDTH(64)
INGOT_WGMMA_WIDTH(96)
INGOT_WGMMA_WIDTH(128)
INGOT_WGMMA_WIDTH(192)
INGOT_WGMMA_WIDTH(256)
#undef INGOT_WGMMA_WIDTH
#undef INGOT_WGMMA

// Describes a tile whose rows are RowBytes long and swizzled at that width, as the copy engine leaves them.
// `panel_bytes` is the distance to the tile that holds the next RowBytes of each row.
template <int RowBytes>
INGOT_DEVICE uint64_t describe_tile(uint32_t address, uint32_t panel_bytes = 16) {
  static_assert(RowBytes == 128 || RowBytes == 64);
  constexpr uint64_t kSwizzle = RowBytes == 128 ? 1 : 2;
  constexpr uint64_t kEightRows = 8 * RowBytes;
  return kSwizzle << 62 | (kEightRows >> 4) << 32 | ((panel_bytes >> 4) << 16 | (address & 0x3ffff) >> 4);
}

// The description of the place `bytes` further on.
INGOT_DEVICE uint64_t advanced(uint64_t tile, uint32_t bytes) {
  return (tile & 0xffffffff00000000) | (static_cast<uint32_t>(tile) + (bytes >> 4));
}

// What an instruction adds up in. The integers are signed, whatever CuTe calls them.
template <class T>
using WgmmaSum = std::conditional_t<kSame<T, i8>, uint32_t, float>;

INGOT_DEVICE float as_number(float sum) { return sum; }
INGOT_DEVICE float as_number(uint32_t sum) { return static_cast<float>(static_cast<int>(sum)); }

template <class Atom, class Sum, int Count, size_t... I, class... Operands>
INGOT_DEVICE void issue_wgmma(Sum (&sums)[Count], bool accumulate, std::index_sequence<I...>, Operands... operands) {
  Atom::fma(operands..., sums[I]..., static_cast<gmma::ScaleOut>(accumulate));
}

// a[64, 16] times b[N, 16].
template <class T, int Count>
INGOT_DEVICE void wgmma(WgmmaSum<T> (&sums)[Count], uint64_t a, uint64_t b, bool accumulate) {
  issue_wgmma<typename WgmmaAtoms<T, 2 * Count>::FromShared>(sums, accumulate, std::make_index_sequence<Count>(), a, b);
}

// a[64, 16], laid out like sums and packed in pairs, times b[16, N]. tf32 has half the depth, and takes b[N, 8].
template <class T, int Count>
INGOT_DEVICE void wgmma(float (&sums)[Count], const uint32_t (&a)[4], uint64_t b, bool accumulate) {
  issue_wgmma<typename WgmmaAtoms<T, 2 * Count>::FromRegisters>(sums, accumulate, std::make_index_sequence<Count>(),
                                                                a[0], a[1], a[2], a[3], b);
}

// Likewise, but times b[N, 16].
template <class T, int Count>
INGOT_DEVICE void wgmma_by_rows(float (&sums)[Count], const uint32_t (&a)[4], uint64_t b) {
  issue_wgmma<typename WgmmaAtoms<T, 2 * Count>::ByRows>(sums, true, std::make_index_sequence<Count>(), a[0], a[1],
                                                         a[2], a[3], b);
}

// Stops the compiler from moving uses of registers across the point where an asynchronous wgmma starts or ends.
template <class T, int Count>
INGOT_DEVICE void pin_registers(T (&registers)[Count]) {
  INGOT_EACH (i, Count) {
    if constexpr (sizeof(T) == 4) {
      cute::warpgroup_fence_operand(registers[i]);
    } else {
      pin_registers(registers[i]);
    }
  }
}

// The product of one step of 128 bytes, on its own. It is complete once the warpgroup has waited.
template <class T, int Count>
INGOT_DEVICE void start_step(WgmmaSum<T> (&sums)[Count], uint64_t a, uint64_t b) {
  pin_registers(sums);
  cute::warpgroup_arrive();
  INGOT_EACH (i, 4) wgmma<T>(sums, advanced(a, i * 32), advanced(b, i * 32), i > 0);
  cute::warpgroup_commit_batch();
}

}  // namespace ingot_device
