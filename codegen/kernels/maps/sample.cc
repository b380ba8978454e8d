#include <algorithm>
#include <bit>

#include "codegen/kernels/builder/kernel_builder.h"
#include "codegen/kernels/maps/maps.h"

namespace ingot {

void generate_sample(const Lowering& lowering, const Group& group) {
  constexpr unsigned kTokensEach = 32;
  const NodeId id = group.anchor.value_or(0);
  const Node& node = lowering.graph[id];
  const Target& target = lowering.plan.target;
  const int64_t vocabulary = lowering.example(lowering.graph[node.inputs[0]].shape[1]);
  const int threads = std::clamp(static_cast<int>(std::bit_ceil(static_cast<unsigned>(vocabulary) / kTokensEach)),
                                 target.warp_size, target.largest_block);
  const BufferId scratch = lowering.plan.add_buffer(
      {"plain_tokens", Role::kTemporary, DType::kI32, {node.shape[0], (vocabulary + 31) / 32}});
  KernelBuilder builder(lowering, layer_of(lowering.graph, group));
  std::vector<std::string> arguments;
  for (const NodeId input : node.inputs)
    arguments.push_back(builder.pointer(lowering.storage.at(input), Access::kRead, 16));
  arguments.push_back(builder.pointer(scratch, Access::kWrite));
  arguments.push_back(builder.pointer(lowering.storage.at(id), Access::kWrite, 4));
  builder.body().line("sample<{}, {}>({});", vocabulary, threads, join(arguments));
  builder.add_launch({.family = "sample",
                      .header = "sample.h",
                      .threads = threads,
                      .blocks = node.shape[0],
                      .blocks_per_multiprocessor = 1});
}

}  // namespace ingot
