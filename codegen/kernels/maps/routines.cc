// Launches of the fixed kernels in solvers.h and boxes.h. Each takes its operands, its result, and then its sizes.
#include "codegen/kernels/builder/kernel_builder.h"
#include "codegen/kernels/maps/maps.h"

namespace ingot {

namespace {

struct RoutineLaunch {
  const char* function;
  const char* header;
  int threads;
  Expr blocks;
  std::vector<Expr> sizes;
};

RoutineLaunch launch_of(const Lowering& lowering, const Node& node) {
  const Shape& first = lowering.graph[node.inputs[0]].shape;
  const op::Routine::Kind kind = node.as<op::Routine>()->kind;
  if (kind == op::Routine::kSuppress) return {"suppress", "boxes.h", 1024, 1, first};
  if (kind == op::Routine::kAlignRegions) {
    constexpr int kThreads = 128;
    return {"align_regions",
            "boxes.h",
            kThreads,
            ceil_div(element_count(node.shape), kThreads),
            {first[0], first[1], first[2], first[3], node.shape[0], node.shape[1], node.shape[2]}};
  }
  const Shape matrix(first.end() - 2, first.end());
  const int threads = lowering.example(element_count(matrix)) > 1024 ? 256 : lowering.plan.target.warp_size;
  return {kind == op::Routine::kEliminate ? "eliminate" : "cholesky", "solvers.h", threads,
          element_count(without_last(first, 2)), matrix};
}

}  // namespace

void generate_routine(const Lowering& lowering, const Group& group) {
  const NodeId id = group.anchor.value_or(0);
  const Node& node = lowering.graph[id];
  const RoutineLaunch launch = launch_of(lowering, node);
  KernelBuilder builder(lowering, layer_of(lowering.graph, group));
  std::vector<std::string> arguments;
  for (const NodeId input : node.inputs)
    arguments.push_back(builder.pointer(lowering.storage.at(input), Access::kRead));
  arguments.push_back(builder.pointer(lowering.storage.at(id), Access::kWrite));
  for (const Expr& size : launch.sizes) arguments.push_back(builder.int_parameter(size));
  for (const double parameter : node.as<op::Routine>()->parameters) arguments.push_back(fmt::format("{}", parameter));
  builder.body().line("let_next_kernel_start();\nwait_for_earlier_kernels();");
  builder.body().line("{}({});", launch.function, join(arguments));
  builder.add_launch(
      {.family = launch.function, .header = launch.header, .threads = launch.threads, .blocks = launch.blocks});
}

}  // namespace ingot
