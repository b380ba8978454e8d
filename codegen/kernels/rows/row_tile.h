#pragma once

#include "codegen/kernels/rows/row_layout.h"
#include "codegen/kernels/tile/tile_writer.h"

namespace ingot {

// The elements of a row that one thread handles at a time. Its code uses the kernel's `row` and `thread`.
struct RowTile {
  enum Part : uint8_t {
    kPacks,
    kEnds,  // The single elements on both sides of a window.
    kNoColumns,
  };

  using StandIn = decltype(TileWriter::Options::stands_in);

  // `first_pack` names the thread's first pack, where that is not `thread`.
  RowTile(KernelBuilder& builder, const Group& group, const RowLayout& layout, Expr rows, Part part,
          const std::string& first_pack = "thread", StandIn stands_in = {});

  // What a statement about every element varies with.
  unsigned varies() const { return TileWriter::kByChunk | (options.lanes > 1 ? TileWriter::kByLane : 0); }
  // The element of an array that has the tile's chunks and lanes.
  std::string element_of(const std::string& array) const { return array + (options.lanes > 1 ? "[c][e]" : "[c][0]"); }

  TileWriter::Options options;
  TileWriter writer;
  Expr row = 0;
  Expr column = 0;
  Expr live = 1;
};

// The tiles that together cover a row in one step.
std::vector<RowTile::Part> parts_of(const RowLayout& layout);
TileWriter::Options tile_options(const Lowering& lowering, const Group& group, const RowLayout& layout,
                                 RowTile::Part part, RowTile::StandIn stands_in = {});

// Declares what the tiles of `row` need to find its window, if the layout has one.
void declare_window(KernelBuilder& builder, const RowLayout& layout, Expr rows, Expr width);
// How many packs the row has.
std::string pack_count(KernelBuilder& builder, const RowLayout& layout, Expr width);

}  // namespace ingot
