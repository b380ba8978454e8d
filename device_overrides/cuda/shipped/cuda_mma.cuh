// The warp-level instructions of sm_80 and later. See warp_tiles.h.
#pragma once

#include "scalar_types.h"

namespace ingot_device {

INGOT_DEVICE char* block_memory() {
  extern __shared__ __align__(128) char dynamic_block_memory[];
  return dynamic_block_memory;
}

INGOT_DEVICE uint32_t shared_offset(const char* place) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(place));
}

INGOT_DEVICE void sync_warp() { __syncwarp(); }

// The compiler keeps what follows from this in uniform registers.
INGOT_DEVICE int warp_index() { return __shfl_sync(~0U, static_cast<int>(threadIdx.x) / 32, 0); }

struct SharedCopies {
  struct Copy {
    INGOT_DEVICE void land() const {}
  };

  INGOT_DEVICE Copy start(char* to, const void* from, bool wanted) const {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_offset(to)), "l"(from),
                 "r"(wanted ? 16 : 0)
                 : "memory");
    return {};
  }
  INGOT_DEVICE void commit() const { asm volatile("cp.async.commit_group;" ::: "memory"); }
  template <int Pending>
  INGOT_DEVICE void wait() const {
    asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
  }
};

#define INGOT_LDMATRIX(FORM)                                                           \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" FORM ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])        \
               : "r"(shared_offset(own_row))                                           \
               : "memory")

template <bool Transposed>
INGOT_DEVICE void load_matrices(uint32_t (&words)[4], const char* own_row) {
  if constexpr (Transposed) INGOT_LDMATRIX(".trans");
  if constexpr (!Transposed) INGOT_LDMATRIX("");
}

#define INGOT_MMA(SHAPE, TYPE)                                              \
  asm volatile("mma.sync.aligned." SHAPE ".row.col.f32." TYPE "." TYPE      \
               ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

template <class T>
INGOT_DEVICE void mma_sync(float* sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  if constexpr (kSame<T, f16>) INGOT_MMA("m16n8k16", "f16");
  if constexpr (kSame<T, bf16>) INGOT_MMA("m16n8k16", "bf16");
  if constexpr (kSame<T, float>) INGOT_MMA("m16n8k8", "tf32");
}

#undef INGOT_LDMATRIX
#undef INGOT_MMA

INGOT_DEVICE uint32_t round_to_tf32(uint32_t bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
}

}  // namespace ingot_device

#include "mma_tile.h"
