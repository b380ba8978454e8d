// Reduces a row that is spread over the blocks of a cluster, through their distributed shared memory.
#pragma once

#include "cluster.h"
#include "rows.h"

namespace ingot_device {

// As reduce_row. The kernel opens a mailbox for each turn of each site as it starts, so that site 0 knows that its
// neighbours are ready. A kernel that takes turns calls cluster_wait itself, before its loop.
template <int RowThreads, int BlockThreads, int Site, int Turns = 1, class Reducer>
INGOT_DEVICE Reducer reduce_cluster(Mailbox mailboxes, Reducer own, unsigned turn = 0) {
  constexpr unsigned kBlocks = RowThreads / BlockThreads;
  constexpr int kWords = (sizeof(Reducer) + 3) / 4;
  INGOT_CLUSTER_SHARED(of_block, Turns * kBlocks * kWords);
  own = reduce_row<BlockThreads, BlockThreads, Site, Turns>(own, turn);
  if constexpr (Site == 0 && Turns == 1) cluster_wait();
  const Mailbox mailbox = mailboxes[Site * Turns + turn % Turns];
  const unsigned first = turn % Turns * kBlocks;
  if (threadIdx.x < kBlocks) {
    uint32_t words[kWords] = {};
    memcpy(words, &own, sizeof own);
    mailbox.send(of_block, (first + blockIdx.x % kBlocks) * kWords, threadIdx.x, words);
  }
  mailbox.receive(kBlocks * kWords, turn / Turns);
  memcpy(&own, of_block + (first + threadIdx.x % kBlocks) * kWords, sizeof own);
  return reduce_lanes<kBlocks>(own);
}

}  // namespace ingot_device
