#pragma once

#include <map>
#include <vector>

#include "codegen/executors/buffers.h"
#include "codegen/kernels/builder/group.h"

namespace ingot {

// Turns a graph's regions into a plan's blocks, as their launches are added.
class RegionWriter {
 public:
  RegionWriter(const Lowering& lowering, const Placement& placement);

  void enter(int region);
  void close(int region);
  // Copies what the region could not write in place.
  void commit(int region) const;

 private:
  void decide(int region) const;

  const Lowering& lowering_;
  const Placement& placement_;
  std::map<int, NodeId> closes_;
  std::map<int, size_t> first_launches_;
};

}  // namespace ingot
