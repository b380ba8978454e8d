// Hopper's barriers, copy engine and clusters. Shared memory is named by 32-bit addresses throughout.
#pragma once

#include "ring.h"
#include "tile.h"

namespace ingot_device {

struct alignas(128) TensorMap {
  char opaque[128];
};

INGOT_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Swizzled tiles repeat every 1024 bytes, and must start on such a boundary.
constexpr int kTileAlignment = 1024;

INGOT_DEVICE char* aligned_dynamic_memory() {
  extern __shared__ __align__(kTileAlignment) char aligned_memory[];
  return aligned_memory;
}
INGOT_DEVICE uint32_t aligned_dynamic_shared() { return shared_address(aligned_dynamic_memory()); }

INGOT_DEVICE bool elect_one() {
  uint32_t chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(chosen));
  return chosen != 0;
}

// The assembler puts work off until its result is used, even from before a wait to after it. It cannot put off this
// check, which never fails: its words must all be even, or all have no sign bit.
template <class... Words>
INGOT_DEVICE void finish_computing(Words... words) {
  asm volatile("{ .reg .pred p; setp.eq.u32 p, %0, 0x80000001; @p trap; }" ::"r"((static_cast<uint32_t>(words) | ...))
               : "memory");
}

// The same place in another block of the cluster.
INGOT_DEVICE uint32_t in_block(uint32_t address, uint32_t rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

INGOT_DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
INGOT_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// An mbarrier: a phase ends when `count` threads have arrived and all expected bytes have landed.
struct Barrier {
  uint32_t address;

  INGOT_DEVICE Barrier operator[](int i) const { return {address + 8 * i}; }

  // This barrier and those after it, by one thread. Lanes that took one each would go in turns, each after a fence.
  template <int Barriers>
  INGOT_DEVICE void initialize(int count) const {
    INGOT_EACH (i, Barriers)
      asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address + 8 * i), "r"(count) : "memory");
  }
  INGOT_DEVICE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  INGOT_DEVICE void arrive_in_block(uint32_t rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(address, rank)) : "memory");
  }
  INGOT_DEVICE void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }

  // Waits for the end of a phase of this parity. On a new barrier, parity 1 passes at once.
  INGOT_DEVICE void wait(uint32_t parity) const {
    asm volatile(
        "{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

// Makes initialised barriers visible to the copy engine and to the cluster.
INGOT_DEVICE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// The first warp runs `initialize`, which leaves the loading warp free. In a cluster, a thread calls cluster_wait
// before it signals another block.
template <int Cluster, class Initialize>
INGOT_DEVICE void open_barriers(int warp, Initialize initialize) {
  if (warp == 0 && elect_one()) {
    initialize();
    publish_barriers();
  }
  __syncthreads();
  if constexpr (Cluster > 1) cluster_arrive();
}

// Sends 16 bytes to a block of the cluster, and counts them on a barrier there.
INGOT_DEVICE void send(uint32_t to, Barrier landed, uint32_t rank, float4 value) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
                   in_block(to, rank)),
               "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w), "r"(in_block(landed.address, rank))
               : "memory");
}

INGOT_DEVICE void store_shared(uint32_t to, float4 value) {
  asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(to), "f"(value.x), "f"(value.y), "f"(value.z),
               "f"(value.w));
}

INGOT_DEVICE float2 load_shared_pair(uint32_t from) {
  float2 value;
  asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(value.x), "=f"(value.y) : "r"(from));
  return value;
}

INGOT_DEVICE Pack<float, 4> load_shared_four(uint32_t from) {
  Pack<float, 4> four;
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(four.at[0]), "=f"(four.at[1]), "=f"(four.at[2]), "=f"(four.at[3])
               : "r"(from));
  return four;
}

INGOT_DEVICE float load_shared(uint32_t from) {
  float value;
  asm volatile("ld.shared.f32 %0, [%1];" : "=f"(value) : "r"(from));
  return value;
}

// A whole warp calls it.
template <class... Maps>
INGOT_DEVICE void prefetch_maps(const Maps&... maps) {
  const auto prefetch = [](const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); };
  if (elect_one()) (prefetch(maps), ...);
}

// Coordinates run from the innermost axis out. Elements outside the tensor arrive as zero.
INGOT_DEVICE void copy_box(uint32_t to, Barrier landed, const TensorMap& map, int x, int y, int z) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5}], [%2];" ::
          "r"(to),
      "l"(&map), "r"(landed.address), "r"(x), "r"(y), "r"(z)
      : "memory");
}

// As copy_box, and says how long L2 should keep it.
INGOT_DEVICE void copy_box_as(uint64_t policy, uint32_t to, Barrier landed, const TensorMap& map, int x, int y, int z) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%3, %4, %5}], [%2], %6;" ::"r"(to),
      "l"(&map), "r"(landed.address), "r"(x), "r"(y), "r"(z), "l"(policy)
      : "memory");
}

// For what is read once: L2 drops it first, and so keeps the kernels' code and their small operands.
INGOT_DEVICE uint64_t read_once_policy() {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

INGOT_DEVICE uint64_t usual_policy() {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

INGOT_DEVICE void copy_box(uint32_t to, Barrier landed, const TensorMap& map, int x, int y, int z, int w) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5, %6}], "
      "[%2];" ::"r"(to),
      "l"(&map), "r"(landed.address), "r"(x), "r"(y), "r"(z), "r"(w)
      : "memory");
}

// Where a box of five axes starts.
struct BoxCorner {
  int at[5];
};

#define INGOT_CORNER "r"(corner.at[0]), "r"(corner.at[1]), "r"(corner.at[2]), "r"(corner.at[3]), "r"(corner.at[4])

INGOT_DEVICE void copy_box(uint32_t to, Barrier landed, const TensorMap& map, BoxCorner corner) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6, %7}], [%2];" ::"r"(to),
      "l"(&map), "r"(landed.address), INGOT_CORNER
      : "memory");
}

INGOT_DEVICE void copy_box_as(uint64_t policy, uint32_t to, Barrier landed, const TensorMap& map, BoxCorner corner) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%4, %5, %6, %7, %8}], [%2], %3;" ::"r"(to),
      "l"(&map), "r"(landed.address), "l"(policy), INGOT_CORNER
      : "memory");
}

// To the same place and barrier in each block whose bit is set.
INGOT_DEVICE void multicast_box(uint32_t to, Barrier landed, const TensorMap& map, BoxCorner corner, uint16_t blocks) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1, {%4, %5, %6, %7, %8}], [%2], %3;" ::"r"(to),
      "l"(&map), "r"(landed.address), "h"(blocks), INGOT_CORNER
      : "memory");
}

INGOT_DEVICE void multicast_box_as(uint64_t policy, uint32_t to, Barrier landed, const TensorMap& map, BoxCorner corner,
                                   uint16_t blocks) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint"
      " [%0], [%1, {%5, %6, %7, %8, %9}], [%2], %3, %4;" ::"r"(to),
      "l"(&map), "r"(landed.address), "h"(blocks), "l"(policy), INGOT_CORNER
      : "memory");
}

INGOT_DEVICE void prefetch_box(const TensorMap& map, BoxCorner corner) {
  asm volatile("cp.async.bulk.prefetch.tensor.5d.L2.global [%0, {%1, %2, %3, %4, %5}];" ::"l"(&map), INGOT_CORNER);
}
#undef INGOT_CORNER

#define INGOT_COPY_WINDOWS(RANK, CORNER, TAP, ...)                                   \
  asm volatile("cp.async.bulk.tensor." RANK                                          \
               ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes"         \
               " [%0], [%1, {%3, " CORNER ", %4}], [%2], {" TAP "};" ::"r"(to),      \
               "l"(&map), "r"(landed.address), "r"(channel), "r"(image), __VA_ARGS__ \
               : "memory")

// One tap of consecutive convolution windows, the first of which starts at `corner` of the image.
template <int Rank>
INGOT_DEVICE void copy_windows(uint32_t to, Barrier landed, const TensorMap& map, int channel, int image,
                               const int (&corner)[Rank], const uint16_t (&tap)[Rank]) {
  if constexpr (Rank == 1) {
    INGOT_COPY_WINDOWS("3d", "%5", "%6", "r"(corner[0]), "h"(tap[0]));
  } else if constexpr (Rank == 2) {
    INGOT_COPY_WINDOWS("4d", "%5, %6", "%7, %8", "r"(corner[0]), "r"(corner[1]), "h"(tap[0]), "h"(tap[1]));
  } else {
    INGOT_COPY_WINDOWS("5d", "%5, %6, %7", "%8, %9, %10", "r"(corner[0]), "r"(corner[1]), "r"(corner[2]), "h"(tap[0]),
                       "h"(tap[1]), "h"(tap[2]));
  }
}
#undef INGOT_COPY_WINDOWS

// Moves registers between the warpgroups of a block.
template <int Count>
INGOT_DEVICE void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}
template <int Count>
INGOT_DEVICE void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

// A kernel of which two blocks fit on a multiprocessor, unless it holds all the registers that it may have.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204
#define INGOT_SHARING_KERNEL(threads, registers) extern "C" __global__ void __maxnreg__(registers)
// The assembler gives a kernel its whole allowance only if it sets its own count.
template <int Count>
INGOT_DEVICE void hold_registers() {
  if (threadIdx.x < 128) take_registers<Count>();
}
#else
#define INGOT_SHARING_KERNEL(threads, registers) INGOT_KERNEL(threads, 2)
template <int Count>
INGOT_DEVICE void hold_registers() {}
#endif

}  // namespace ingot_device
