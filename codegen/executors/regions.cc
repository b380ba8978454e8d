#include "codegen/executors/regions.h"

#include "codegen/kernels/builder/kernel_builder.h"
#include "codegen/kernels/maps/maps.h"

namespace ingot {

RegionWriter::RegionWriter(const Lowering& lowering, const Placement& placement)
    : lowering_(lowering), placement_(placement) {
  const std::vector<bool> live = lowering.graph.live_nodes();
  for (NodeId id = 0; id < lowering.graph.size(); ++id) {
    if (const auto* end = lowering.graph[id].as<op::Close>(); end != nullptr && live[id]) closes_[end->region] = id;
  }
}

void RegionWriter::enter(int region) {
  if (region == 0 || first_launches_.contains(region)) return;
  enter(lowering_.graph.regions[region].parent);
  if (lowering_.graph.regions[region].kind != Region::kRepeat) decide(region);
  lowering_.launches.separate();
  first_launches_[region] = lowering_.plan.launches.size();
}

void RegionWriter::close(int region) {
  const Region& own = lowering_.graph.regions[region];
  enter(region);
  commit(region);
  if (own.kind == Region::kWhile) decide(region);
  lowering_.launches.separate();
  const Block::Kind kind =
      own.kind == Region::kRepeat ? Block::kRepeat : (own.kind == Region::kIf ? Block::kIf : Block::kWhile);
  const Block block{kind, first_launches_.at(region), lowering_.plan.launches.size(), own.trips, own.step};
  if (block.first < block.end) lowering_.plan.blocks.push_back(block);
}

void RegionWriter::commit(int region) const {
  if (!placement_.commits.contains(region)) return;
  for (const auto& [from, to] : placement_.commits.at(region))
    generate_copy(lowering_, from, to, lowering_.plan.buffers[to].name);
}

void RegionWriter::decide(int region) const {
  const Node& close = lowering_.graph[closes_.at(region)];
  const BufferId flag = lowering_.storage.at(close.inputs[close.as<op::Close>()->carried - 1]);
  const BufferId report = lowering_.plan.add_buffer({"decision", Role::kReport, DType::kI64, {}, 0});
  KernelBuilder builder(lowering_, layer_of(lowering_.graph, {.anchor = closes_.at(region)}));
  const std::string handle = builder.condition_handle();
  const std::string from = builder.pointer(flag, Access::kRead);
  builder.body().line("decide({}, {}, {});", handle, from, builder.pointer(report, Access::kWrite));
  builder.add_launch({.family = "decide", .header = "decide.h", .threads = 1, .blocks = 1});
}

}  // namespace ingot
