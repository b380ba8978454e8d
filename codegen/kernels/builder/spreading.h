// Blocks that start beside an earlier kernel's are spread unevenly, and two on one multiprocessor hold up the whole
// kernel. Asking for over half of a resource keeps them apart. If neighbouring kernels ask for different ones, each can
// still start beside the one before, and fetch its weights meanwhile.
#pragma once

#include "codegen/plan/plan.h"

namespace ingot {

enum class Spreading : uint8_t {
  kAsItComes,
  // All these fit in half a multiprocessor. Only the last two keep their blocks apart.
  kLeavesRoom,
  kBySharedMemory,
  kByRegisters,
};

// The way that the plan's last product did not take.
Spreading next_way_apart(const Plan& plan);

// For each thread.
int registers_for(Spreading spreading, int threads, const Target& target);

}  // namespace ingot
