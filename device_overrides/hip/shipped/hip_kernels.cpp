#include "hip_kernels.h"

#include <algorithm>

namespace ingot_runtime::hip {
namespace {

// A chain of kernel nodes. It is built without a capture, so no other code can break it.
class ChainGraph final : public LaunchGraph {
 public:
  ChainGraph(const Kernels& kernels, const std::vector<Launch>& launches) : kernels_(kernels) {
    Handle graph = nullptr;
    INGOT_HIP(hipGraphCreate, &graph, 0);
    graph_.reset(graph);
    nodes_.reserve(launches.size());
    for (const Launch& launch : launches) {
      const KernelNode parameters = kernels.node_of(launch);
      const Handle* previous = nodes_.empty() ? nullptr : &nodes_.back();
      Handle node = nullptr;
      INGOT_HIP(hipGraphAddKernelNode, &node, graph, previous, previous != nullptr ? 1 : 0, &parameters);
      nodes_.push_back(node);
    }
    instantiate();
  }

  void update(size_t position, const Launch& launch) override {
    const KernelNode node = kernels_.node_of(launch);
    INGOT_HIP(hipGraphKernelNodeSetParams, nodes_[position], &node);
    INGOT_HIP(hipGraphExecKernelNodeSetParams, executable_.get(), nodes_[position], &node);
    ++updates_;
  }

  void launch(Stream stream) override {
    // HIP gives each update new memory for its arguments, and frees that only with the executable.
    constexpr size_t kMostUpdates = 4096;
    if (updates_ >= kMostUpdates + 16 * nodes_.size()) instantiate();
    INGOT_HIP(hipGraphLaunch, executable_.get(), Kernels::handle_of(stream));
  }

 private:
  void instantiate() {
    const OutsideCaptures relaxed;
    Handle executable = nullptr;
    INGOT_HIP(hipGraphInstantiateWithFlags, &executable, graph_.get(), 0);
    executable_.reset(executable);
    updates_ = 0;
  }

  const Kernels& kernels_;
  Owned graph_{nullptr, driver().hipGraphDestroy};
  Owned executable_{nullptr, driver().hipGraphExecDestroy};
  std::vector<Handle> nodes_;
  size_t updates_ = 0;
};

}  // namespace

Kernels::Kernels(Span<Kernel> kernels, Index most_shared_bytes)
    : kernels_(kernels), most_shared_bytes_(most_shared_bytes) {
  modules_.reserve(kernels.size);
  for (const Kernel& kernel : kernels) modules_.emplace_back(kernel);
}

void Kernels::prepare(const Launch& launch) const {
  const Kernel& kernel = kernels_[launch.kernel];
  // An AMD GPU counts a grid in threads, with 32 bits for each axis.
  const auto most = [](Index blocks, Index threads) { return std::min(blocks, Index{UINT32_MAX} / threads); };
  const Dim3 limit{most(INT32_MAX, kernel.block.x), most(65535, kernel.block.y), most(65535, kernel.block.z)};
  check_limits(kernel, launch, limit, most_shared_bytes_ - modules_[launch.kernel].static_shared_bytes);
}

KernelNode Kernels::node_of(const Launch& launch) const {
  const auto narrow = [](Index size) { return static_cast<unsigned>(size); };
  const Dim3 block = kernels_[launch.kernel].block;
  return {{narrow(block.x), narrow(block.y), narrow(block.z)},
          nullptr,
          modules_[launch.kernel].function,
          {narrow(launch.grid.x), narrow(launch.grid.y), narrow(launch.grid.z)},
          const_cast<void**>(launch.arguments.data),
          narrow(launch.shared_bytes)};
}

void Kernels::launch(const Launch& launch, Stream stream) const {
  const Kernel& kernel = kernels_[launch.kernel];
  const KernelNode node = node_of(launch);
  const auto call = [&](auto function, auto... rest) {
    return function(node.function, node.grid[0], node.grid[1], node.grid[2], node.block[0], node.block[1],
                    node.block[2], node.shared_bytes, handle_of(stream), node.arguments, rest...);
  };
  if (!kernel.cooperative)
    return check(call(driver().hipModuleLaunchKernel, nullptr), "hipModuleLaunchKernel", kernel.name);
  // HIP 6 would run it at once and leave it out of the capture.
  int capture = 0;
  if (handle_of(stream) != nullptr) INGOT_HIP(hipStreamIsCapturing, stream, &capture);
  if (capture != 0) reject(kernel.name, " in ", launch.layer, " is cooperative, which HIP cannot capture");
  check(call(driver().hipModuleLaunchCooperativeKernel), "hipModuleLaunchCooperativeKernel", kernel.name);
}

std::unique_ptr<LaunchGraph> Kernels::build_graph(const std::vector<Launch>& launches) const {
  const auto is_cooperative = [&](const Launch& launch) { return kernels_[launch.kernel].cooperative; };
  if (std::any_of(launches.begin(), launches.end(), is_cooperative) || has_branches(launches)) return nullptr;
  return std::make_unique<ChainGraph>(*this, launches);
}

}  // namespace ingot_runtime::hip
