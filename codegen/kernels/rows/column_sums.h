#pragma once

#include "codegen/kernels/rows/row_tile.h"

namespace ingot {

// A group's sums down its columns. The row kernel's blocks go from row to row and keep them in registers. Each then
// stores its own in a slot, and a second kernel adds the slots in a fixed order.
class ColumnSums {
 public:
  ColumnSums(const Lowering& lowering, const Group& group, const RowLayout& layout);

  void declare(KernelBuilder& builder) const;
  void add_row(RowTile& tile, Expr predicate) const;
  // Its code uses the kernel's `slot`.
  void store(KernelBuilder& builder) const;
  void add_finishing_launch() const;

 private:
  const Lowering& lowering_;
  const Group& group_;
  const RowLayout& layout_;
  Expr width_;
  std::vector<NodeId> sums_;
  std::vector<BufferId> slots_;
};

}  // namespace ingot
