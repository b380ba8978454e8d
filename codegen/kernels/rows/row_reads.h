#pragma once

#include "codegen/kernels/builder/group.h"

namespace ingot {

// What a group's rows take from memory, as far as it decides their layout.
struct RowReads {
  // The registers, in bytes, that hold what one element of a row loads.
  int element_bytes = 0;
  bool contiguous = false;  // Some tensor is read straight along the row,
  bool unaligned = false;   // and from a place that may not suit an access of that many lanes.
  bool per_row = false;     // Some value is read once for the whole row.
  // The bytes that each column loads, and that are the same in every row.
  int column_bytes = 0;
};

RowReads find_row_reads(const Lowering& lowering, const Group& group, int lanes);

}  // namespace ingot
