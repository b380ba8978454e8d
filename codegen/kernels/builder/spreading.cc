#include "codegen/kernels/builder/spreading.h"

#include <ranges>

namespace ingot {

Spreading next_way_apart(const Plan& plan) {
  // Light kernels between two products do not keep the second from starting.
  constexpr size_t kFurthest = 32;
  const Launch* previous = nullptr;
  for (const Launch& launch : plan.launches | std::views::reverse | std::views::take(kFurthest)) {
    if (launch.flops == 0) continue;
    // A product's launches for other sizes lie together.
    if (previous != nullptr && (previous->condition == 1 || launch.layer != previous->layer)) break;
    previous = &launch;
    const bool takes_over_half = launch.shared_bytes.constant().value_or(0) > plan.target.shared_bytes_each(2);
    if (plan.kernels[launch.kernel].shares_multiprocessor && takes_over_half) return Spreading::kByRegisters;
  }
  return Spreading::kBySharedMemory;
}

// Each of a multiprocessor's schedulers has its own registers, and takes whole warps.
int registers_for(Spreading spreading, int threads, const Target& target) {
  constexpr int kSchedulers = 4;
  constexpr int kStep = 8;
  const int each_lane = target.registers / kSchedulers / target.warp_size;
  const int warps = threads / target.warp_size;
  const int too_many_for_two = each_lane / ((2 * warps - 1) / kSchedulers + 1) / kStep * kStep + kStep;
  if (spreading == Spreading::kByRegisters) return too_many_for_two;
  return (each_lane - (warps + kSchedulers - 1) / kSchedulers * too_many_for_two) / (warps / kSchedulers) / kStep *
         kStep;
}

}  // namespace ingot
