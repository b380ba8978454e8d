// Warpgroup matrix instructions: 64 x N x 32 bytes of depth.
//
// Of each 8 columns, a thread holds four sums: columns 2 * (lane % 4) and the next, of row 16 * warp + lane / 4 and
// of the row 8 below.
#pragma once

#include <type_traits>
#include <utility>

#include "hopper.cuh"
#include "wgmma_instructions.cuh"

namespace ingot_device {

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

// What an instruction adds up in. The integers are signed.
template <class T>
using WgmmaSum = std::conditional_t<kSame<T, i8>, uint32_t, float>;

INGOT_DEVICE float as_number(float sum) { return sum; }
INGOT_DEVICE float as_number(uint32_t sum) { return static_cast<float>(static_cast<int>(sum)); }

// a[64, 16] times b[N, 16].
template <class T, int Count>
INGOT_DEVICE void wgmma(WgmmaSum<T> (&sums)[Count], uint64_t a, uint64_t b, bool accumulate) {
  Wgmma<2 * Count>::template from_shared<T>(sums, a, b, accumulate);
}

// a[64, 16], laid out like sums and packed in pairs, times b[16, N]. tf32 has half the depth, and takes b[N, 8].
template <class T, int Count>
INGOT_DEVICE void wgmma(float (&sums)[Count], const uint32_t (&a)[4], uint64_t b, bool accumulate) {
  Wgmma<2 * Count>::template from_registers<T, 1>(sums, a, b, accumulate);
}

// Likewise, but times b[N, 16].
template <class T, int Count>
INGOT_DEVICE void wgmma_by_rows(float (&sums)[Count], const uint32_t (&a)[4], uint64_t b) {
  Wgmma<2 * Count>::template from_registers<T, 0>(sums, a, b, true);
}

// A batch of instructions is opened and closed, and later waited for until at most Pending are left.
INGOT_DEVICE void open_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INGOT_DEVICE void close_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Pending>
INGOT_DEVICE void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Stops the compiler from moving uses of registers across the point where an asynchronous wgmma starts or ends.
template <class T, int Count>
INGOT_DEVICE void pin_registers(T (&registers)[Count]) {
  INGOT_EACH (i, Count) {
    if constexpr (kSame<T, float>) {
      asm volatile("" : "+f"(registers[i])::"memory");
    } else if constexpr (kSame<T, uint32_t>) {
      asm volatile("" : "+r"(registers[i])::"memory");
    } else {
      pin_registers(registers[i]);
    }
  }
}

// The product of one step of 128 bytes, on its own. It is complete once the warpgroup has waited.
template <class T, int Count>
INGOT_DEVICE void start_step(WgmmaSum<T> (&sums)[Count], uint64_t a, uint64_t b) {
  pin_registers(sums);
  open_products();
  INGOT_EACH (i, 4) wgmma<T>(sums, advanced(a, i * 32), advanced(b, i * 32), i > 0);
  close_products();
}

}  // namespace ingot_device
