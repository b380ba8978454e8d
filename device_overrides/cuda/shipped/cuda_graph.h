#pragma once

#include <vector>

#include "cuda_kernels.h"

namespace ingot_runtime::cuda {

// Adds launches to the graph that a stream is capturing, with a conditional node for each branch and loop.
class Capture {
 public:
  Capture(const Kernels& kernels, const std::vector<Launch>& launches, Handle stream);

  // Gives one launch of an instance of that graph new arguments.
  void update(Handle executable, size_t position, const Launch& launch) const;

 private:
  void add(const std::vector<Launch>& launches, size_t first, size_t end, Handle stream);
  void add_branch(const std::vector<Launch>& launches, size_t decider, Handle stream);

  const Kernels& kernels_;
  std::vector<Handle> nodes_;
  std::vector<uint64_t> conditions_;  // The one that each launch sets, or 0.
};

}  // namespace ingot_runtime::cuda
