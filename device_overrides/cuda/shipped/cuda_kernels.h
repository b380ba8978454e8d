#pragma once

#include <mutex>
#include <vector>

#include "cuda_context.h"
#include "gpu_device.h"

namespace ingot_runtime::cuda {

// The kernel driver: one variant's kernels in the current context, which must be current again to destroy this.
class Kernels {
 public:
  Kernels(Span<Kernel> kernels, Index most_shared_bytes);

  static Handle handle_of(Stream stream) { return stream; }

  bool can_launch(int kernel) const { return loaded_[kernel].cluster_fits; }
  void prepare(const Launch& launch);
  void launch(const Launch& launch, Stream stream, bool may_overlap = true) const;
  std::unique_ptr<LaunchGraph> build_graph(const std::vector<Launch>& launches) const;
  KernelNode node_of(const Launch& launch) const;

 private:
  struct Loaded {
    Handle function;
    Index shared_limit;
    Index shared_allowed;
    bool cluster_fits;
  };

  Span<Kernel> kernels_;
  std::vector<Module> modules_;
  std::vector<Loaded> loaded_;
  std::mutex attribute_mutex_;
};

}  // namespace ingot_runtime::cuda
