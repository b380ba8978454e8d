#include <ranges>
#include "codegen/plan/plan.h"
#include "codegen/support/text.h"

namespace ingot {

std::string print(const Plan& plan) {
  constexpr std::array kRoles = {"input", "output", "weight", "state", "temporary", "report"};
  constexpr std::array kAccess = {"read", "write", "update"};
  CodeWriter out;
  out.line("target {}", plan.target.name);
  for (const Requirement& requirement : plan.requirements) out.line("require {}", requirement.condition);
  for (size_t id = 0; id < plan.buffers.size(); ++id) {
    const Buffer& buffer = plan.buffers[id];
    out.line("@{} = {} {}: {}[{}]{}", id, kRoles.at(static_cast<size_t>(buffer.role)), to_comment(buffer.name),
             buffer.dtype, join(buffer.shape),
             buffer.role == Role::kTemporary ? fmt::format(" in slot {}", buffer.position) : "");
  }
  for (size_t position = 0; position < plan.launches.size(); ++position) {
    const Launch& launch = plan.launches[position];
    for (const Block& block : std::views::reverse(plan.blocks)) {
      const std::string repeats = fmt::format("for {} below {}", block.step, block.trips);
      if (block.first == position)
        out.open("{}", block.kind == Block::kRepeat ? repeats : (block.kind == Block::kIf ? "if" : "while"));
    }
    const auto describe = [&](const BufferUse& use) {
      return fmt::format("{} @{}", kAccess.at(static_cast<size_t>(use.access)), use.buffer);
    };
    out.line("{} {} grid ({}) {}{}  # {}", launch.is_fallback ? "or else launch" : "launch",
             plan.kernels[launch.kernel].name, join(launch.grid), join(launch.uses(), ", ", describe),
             launch.condition == 1 ? "" : fmt::format(" if {}", launch.condition), to_comment(launch.layer));
    for (const Block& block : plan.blocks) {
      if (block.end == position + 1) out.close();
    }
  }
  return out.text();
}

}  // namespace ingot
