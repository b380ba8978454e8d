#include <algorithm>

#include "codegen/plan/plan.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

void verify_sizes(const Plan& plan, Expr e, const std::string& where) {
  for_each_variable(e, [&](const Atom& atom) {
    ensure(std::ranges::count(plan.sizes, atom.name, &SizeVariable::name) > 0, "{} uses the unknown size {}", where,
           atom.name);
  });
}

void verify_launch(const Plan& plan, const Launch& launch) {
  ensure(launch.kernel >= 0 && launch.kernel < std::ssize(plan.kernels), "a launch in {} has no kernel", launch.layer);
  const Kernel& kernel = plan.kernels[launch.kernel];
  ensure(plan.target.has_clusters || kernel.cluster == std::array{1, 1, 1}, "{} needs clusters", kernel.name);
  ensure(launch.shared_bytes.range().low <= plan.target.shared_bytes, "{} needs too much shared memory", kernel.name);
  for (const Expr& e : {launch.grid[0], launch.grid[1], launch.grid[2], launch.shared_bytes, launch.condition}) {
    verify_sizes(plan, e, kernel.name);
  }
  for (const LaunchArgument& given : launch.arguments) {
    if (const auto* size = std::get_if<argument::Size>(&given)) verify_sizes(plan, size->value, kernel.name);
    if (const auto* map = std::get_if<argument::TensorMap>(&given)) {
      ensure(plan.target.has_tensor_maps && map->strides.size() + 1 == map->sizes.size(), "{} has a bad tensor map",
             kernel.name);
    }
  }
}

}  // namespace

void verify(const Plan& plan) {
  std::vector<bool> written(plan.buffers.size());
  std::vector<BufferId> occupant(plan.slots.size(), -1);
  for (const Launch& launch : plan.launches) {
    verify_launch(plan, launch);
    std::vector<BufferUse> uses = launch.uses();
    // Writes first, so that one which takes the slot of this launch's own input is caught.
    std::ranges::stable_partition(uses, [](const BufferUse& use) { return use.access == Access::kWrite; });
    for (const auto& [id, access] : uses) {
      const Buffer& buffer = plan.buffers.at(id);
      const bool constant = buffer.role == Role::kInput || buffer.role == Role::kWeight;
      ensure(!constant || buffer.is_cache || access == Access::kRead, "{} writes '{}', which is read-only",
             launch.layer, buffer.name);
      if (constant || buffer.role == Role::kState) continue;
      ensure(access == Access::kWrite || written[id], "{} reads '{}' before it is written", launch.layer, buffer.name);
      written[id] = true;
      if (buffer.role != Role::kTemporary) continue;
      ensure(buffer.position >= 0 && buffer.position < std::ssize(occupant), "'{}' has no slot", buffer.name);
      if (access == Access::kWrite) occupant[buffer.position] = id;
      ensure(occupant[buffer.position] == id, "{} reads '{}' after its memory was reused", launch.layer, buffer.name);
    }
  }
  for (const Block& block : plan.blocks) {
    ensure(block.first < block.end && block.end <= plan.launches.size() &&
               (block.kind == Block::kRepeat || block.first > 0),
           "a branch or a loop has no launches");
    verify_sizes(plan, block.trips, "a loop");
  }
  for (size_t id = 0; id < plan.buffers.size(); ++id) {
    const Buffer& buffer = plan.buffers[id];
    ensure(buffer.role != Role::kOutput || written[id] || buffer.bytes() == 0, "nothing writes the output '{}'",
           buffer.name);
  }
}

}  // namespace ingot
