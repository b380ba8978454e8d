// streamed_gemm.h with the copy engine. It needs fewer instructions, and can tell L2 that the weights are read once:
// ptxas 13.0 turns that hint on a cp.async into an illegal instruction.
#pragma once

#include "hopper.cuh"
#include "streamed_gemm.h"

namespace ingot_device {

// See CopiedPieces. The map is over the weights' bytes, by [depth, outputs, 1].
struct BoxedPieces {
  const TensorMap& map;
  uint32_t barriers = 0;

  static INGOT_DEVICE char* memory() { return aligned_dynamic_memory(); }

  template <int Stages>
  INGOT_DEVICE void open(char* room) {
    barriers = shared_address(room);
    if (elect_one()) Barrier{barriers}.initialize<Stages>(1);
    publish_barriers();
    if (threadIdx.x < 32) prefetch_maps(map);
    __syncwarp();
  }

  template <class Weights>
  INGOT_DEVICE void copy(SharedCopies& /*copies*/, const Weights& /*weights*/, int slot, char* to, int output,
                         int piece) const {
    if (!elect_one()) return;
    Barrier{barriers}[slot].arrive_expecting(Weights::Tile::kBytes);
    copy_box_as(read_once_policy(), shared_address(to), Barrier{barriers}[slot], map, piece * Weights::kPieceElements,
                output, 0);
  }

  INGOT_DEVICE void wait(int slot, uint32_t lap) const { Barrier{barriers}[slot].wait(lap); }
};

}  // namespace ingot_device
