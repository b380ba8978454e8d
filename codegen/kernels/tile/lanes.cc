#include "codegen/kernels/tile/lanes.h"

#include <algorithm>
#include <set>

namespace ingot {

int widest_lanes(Expr size, DType dtype) {
  int lanes = std::min(8, 16 / byte_size(dtype));
  while (lanes > 1 && !provably_divisible(size, lanes)) lanes /= 2;
  return lanes;
}

DType access_type(const Lowering& lowering, const std::vector<NodeId>& nodes) {
  DType narrowest = lowering.graph[nodes.at(0)].dtype;
  std::set<NodeId> seen(nodes.begin(), nodes.end());
  for (std::vector<NodeId> pending = nodes; !pending.empty();) {
    const Node& node = lowering.graph[pending.back()];
    const bool is_boundary =
        lowering.storage.contains(pending.back()) && std::ranges::count(nodes, pending.back()) == 0;
    pending.pop_back();
    const auto rank = [](DType type) { return std::pair(!is_float(type), byte_size(type)); };
    if (rank(node.dtype) < rank(narrowest)) narrowest = node.dtype;
    for (const NodeId input : node.inputs) {
      if (!is_boundary && seen.insert(input).second) pending.push_back(input);
    }
  }
  return narrowest;
}

}  // namespace ingot
