#pragma once

#include "codegen/kernels/rows/shared_columns.h"

namespace ingot {

// A group's sums down its columns. The row kernel's blocks go from row to row and keep them in registers or
// shared memory. Each then stores its own in a slot, and a second kernel adds the slots in a fixed order. Blocks that
// do not hold their rows add straight to their slots.
class ColumnSums {
 public:
  ColumnSums(const Lowering& lowering, const Group& group, const RowLayout& layout);

  void declare(KernelBuilder& builder, SharedColumns& shared) const;
  // For a tile whose `row` is the slot.
  void clear_slot(RowTile& tile) const;
  void add_row(RowTile& tile, Expr predicate) const;
  // Its code uses the kernel's `slot`.
  void store(KernelBuilder& builder) const;
  void add_finishing_launch() const;

 private:
  bool is_in_shared(const TileWriter::Options& tile) const { return layout_.sums_in_shared && tile.lanes > 1; }
  void add_to_slot(RowTile& tile, BufferId slots, const TileWriter::Operand& element, Expr predicate) const;

  const Lowering& lowering_;
  const Group& group_;
  const RowLayout& layout_;
  Expr width_;
  std::vector<NodeId> sums_;
  std::vector<BufferId> slots_;
};

}  // namespace ingot
