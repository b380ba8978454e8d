// Kernels that overlap their predecessor wait for it before touching a temporary, so launch order is all that counts.
#include <algorithm>

#include "codegen/plan/plan.h"

namespace ingot {
namespace {

int64_t example_slot_bytes(const std::vector<Expr>& slot, const Plan& plan) {
  int64_t bytes = 0;
  for (const Expr& size : slot) bytes = std::max(bytes, example_value(size, plan.sizes));
  return bytes;
}

// Prefers a slot that is large enough at every size, then the closest fit at the example's sizes.
std::pair<int, int64_t> misfit(const std::vector<Expr>& slot, Expr bytes, const Plan& plan) {
  const bool always_fits = std::ranges::any_of(slot, [&](Expr size) { return provably_non_negative(size - bytes); });
  return {always_fits ? 0 : 1, std::abs(example_slot_bytes(slot, plan) - example_value(bytes, plan.sizes))};
}

void make_room(std::vector<Expr>& slot, Expr bytes) {
  if (std::ranges::any_of(slot, [&](Expr size) { return provably_non_negative(size - bytes); })) return;
  std::erase_if(slot, [&](Expr size) { return provably_non_negative(bytes - size); });
  slot.push_back(bytes);
}

}  // namespace

void plan_memory(Plan& plan) {
  std::vector<size_t> last_use(plan.buffers.size());
  for (size_t step = 0; step < plan.launches.size(); ++step) {
    for (const BufferUse& use : plan.launches[step].uses()) last_use[use.buffer] = step;
  }
  // What a loop takes from before it must last through every turn.
  std::vector<size_t> first_use(plan.buffers.size(), SIZE_MAX);
  for (size_t step = plan.launches.size(); step-- > 0;) {
    for (const BufferUse& use : plan.launches[step].uses()) first_use[use.buffer] = step;
  }
  for (const Block& block : plan.blocks) {
    for (size_t id = 0; id < last_use.size(); ++id) {
      if (first_use[id] < block.first && last_use[id] >= block.first)
        last_use[id] = std::max(last_use[id], block.end - 1);
    }
  }
  std::vector<size_t> busy_until;
  for (size_t step = 0; step < plan.launches.size(); ++step) {
    for (const BufferUse& use : plan.launches[step].uses()) {
      Buffer& buffer = plan.buffers[use.buffer];
      if (buffer.role != Role::kTemporary || buffer.position >= 0) continue;
      const auto cost = [&](size_t slot) { return misfit(plan.slots[slot], buffer.bytes(), plan); };
      size_t best = plan.slots.size();
      for (size_t slot = 0; slot < plan.slots.size(); ++slot) {
        if (busy_until[slot] < step && (best == plan.slots.size() || cost(slot) < cost(best))) best = slot;
      }
      if (best == plan.slots.size()) {
        plan.slots.emplace_back();
        busy_until.emplace_back();
      }
      make_room(plan.slots[best], buffer.bytes());
      busy_until[best] = last_use[use.buffer];
      buffer.position = static_cast<int>(best);
    }
  }
}

int64_t example_workspace_bytes(const Plan& plan) {
  int64_t total = 0;
  for (const std::vector<Expr>& slot : plan.slots) total += (example_slot_bytes(slot, plan) + 255) / 256 * 256;
  return total;
}

}  // namespace ingot
