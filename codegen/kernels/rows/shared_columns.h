#pragma once

#include "codegen/kernels/rows/row_tile.h"

namespace ingot {

// What a block keeps in shared memory for the columns of its packs, while it goes from row to row.
class SharedColumns {
 public:
  SharedColumns(KernelBuilder& builder, const Group& group, const RowLayout& layout)
      : builder_(builder), group_(group), layout_(layout) {}

  // Makes room for an element of each column, and gives the declaration of the array.
  std::string declaration(const std::string& name, DType type);
  // Stands in for a load that is the same in every row, if the layout keeps those and there is room.
  std::optional<TileWriter::Operand> keep(const TileWriter::Load& load);
  // Copies in what `keep` stood in for. Its code uses the kernel's `row`, and that row's window.
  void write_copies(Expr rows);

  int bytes() const { return bytes_; }

 private:
  int bytes_of(DType type) const;

  KernelBuilder& builder_;
  const Group& group_;
  const RowLayout& layout_;
  std::vector<TileWriter::Load> kept_;
  std::string declarations_;
  int bytes_ = 0;
  int kept_bytes_ = 0;
};

}  // namespace ingot
