#pragma once

#include <string>
#include <vector>

#include "codegen/kernels/builder/group.h"

namespace ingot {

// How a row kernel spreads its rows over threads.
struct RowLayout {
  int row_threads;
  int block_threads;
  int chunks;
  int lanes;
  // Whether the threads hold the whole row at once. Otherwise each round, and the result, is a pass over memory.
  bool resident = true;
  // Neighbouring threads take neighbouring rows, which is what lies together when a row runs down a column.
  bool interleaved = false;
  int cluster = 1;
  // Packs cover only the aligned middle of each row, and its ends are taken element by element.
  bool windowed = false;
  int window_alignment = 0;  // In elements.
  // It spends arithmetic to save registers and exchanges: it holds only what it loaded, computes the rest again in
  // each round, and joins rounds where it can.
  bool lean = false;
  int blocks_per_multiprocessor = 0;
  // Where it sums columns or keeps weights: how many blocks, or sets of blocks on one row, take the rows in turn.
  Expr slots = 0;
  // If not 0, a row asks L2 for the one that many rows later, or that many turns later where there are slots.
  int rows_ahead = 0;
  // A slot loads its next row into registers before it works on the present one.
  bool loads_early = false;
  // A slot keeps its sums down the columns in shared memory, and so many bytes of what each column loads.
  bool sums_in_shared = false;
  int shared_weight_bytes = 0;
  // A row's results wait in registers, so that its weights need not be loaded between stores.
  bool stores_last = false;
  Expr condition = 1;
  std::string problem = {};
  // It stands in for the layout before it, on a GPU with no room for that one's cluster.
  bool is_fallback = false;

  int rows_per_block() const { return std::max(block_threads / row_threads, 1); }
  int blocks_per_row() const { return std::max(row_threads / block_threads, 1); }
  bool keeps_in_shared() const { return sums_in_shared || shared_weight_bytes > 0; }
  std::string name() const;
};

// One layout, or for a width that varies, one for each range of it.
std::vector<RowLayout> choose_row_layouts(const Lowering& lowering, const Group& group);

// Whether a kernel that reduces such rows has the registers, and enough rows, to sum their columns too.
bool can_also_sum_columns(int64_t rows, int64_t width, const Target& target);

}  // namespace ingot
