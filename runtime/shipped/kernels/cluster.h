// What a block may do with the others of its cluster, on a GPU or on the host:
//
//   open_mailboxes         makes some, and arrives at the barrier after which the others may use them
//   cluster_wait           waits at that barrier
//   INGOT_CLUSTER_SHARED   declares an array of words in shared memory that the others may store in
//   Mailbox::send          stores words in such an array of a block that has started and not finished
//   Mailbox::receive       waits until that many words have come, for the time after `lap` others
#pragma once

#ifdef __CUDACC__
#include "hopper.cuh"
#else
#include "host_warp.h"
#endif

namespace ingot_device {

#ifdef __CUDACC__

#define INGOT_CLUSTER_SHARED(name, words) __shared__ uint32_t name[words]

// A cluster's own barrier would also wait for the block's stores to global memory, and then empty its L1 cache.
struct Mailbox {
  Barrier barrier;

  INGOT_DEVICE Mailbox operator[](int i) const { return {barrier[i]}; }

  template <int Size, int Count>
  INGOT_DEVICE void send(uint32_t (&array)[Size], unsigned first, unsigned rank, const uint32_t (&words)[Count]) const {
    const uint32_t slot = in_block(shared_address(array + first), rank);
    INGOT_EACH (i, Count) {
      asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %1, [%2];" ::"r"(slot + 4 * i),
                   "r"(words[i]), "r"(in_block(barrier.address, rank))
                   : "memory");
    }
  }

  INGOT_DEVICE void receive(int words, int lap) const {
    if (threadIdx.x == 0) barrier.arrive_expecting(4 * words);
    barrier.wait(lap & 1);
  }
};

template <int Count>
INGOT_DEVICE Mailbox open_mailboxes() {
  __shared__ uint64_t barriers[Count];
  const Barrier first{shared_address(barriers)};
  if (threadIdx.x == 0) {
    first.initialize<Count>(1);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  cluster_arrive();
  return {first};
}

#else

// A cluster's blocks take turns in plain __shared__ memory, so it keeps nothing while they wait for each other.
constexpr int kLargestCluster = 16;
#define INGOT_CLUSTER_SHARED(name, words)                              \
  static thread_local uint32_t name##_by_rank[kLargestCluster][words]; \
  auto& name = name##_by_rank[host_thread().rank]

inline void cluster_wait() { host_cluster_wait(); }

struct Mailbox {
  Mailbox operator[](int) const { return {}; }

  template <int Size, int Count>
  void send(uint32_t (&array)[Size], unsigned first, unsigned rank, const uint32_t (&words)[Count]) const {
    if (host_reach_block(rank)) memcpy((&array - host_thread().rank)[rank] + first, words, sizeof words);
  }

  static void receive(int, int) {
    host_cluster_arrive();
    host_cluster_wait();
  }
};

template <int Count>
Mailbox open_mailboxes() {
  host_cluster_arrive();
  return {};
}

#endif

}  // namespace ingot_device
