// The order in which a contraction's tiles are taken.
#pragma once

#include "tile.h"

namespace ingot_device {

// Counted in tiles.
struct TilePlace {
  unsigned batch, row, column;
};

// In bands of rows, so that the tiles in flight together share operands in L2.
template <unsigned Band>
struct BandedTiles {
  unsigned batches, down, across;

  INGOT_DEVICE unsigned count() const { return batches * down * across; }

  INGOT_DEVICE TilePlace operator[](unsigned tile) const {
    const unsigned batch = batches == 1 ? 0 : tile / (down * across);
    tile -= batch * down * across;
    if (down <= Band) return {batch, tile % down, tile / down};
    const unsigned top = tile / (Band * across) * Band;
    const unsigned height = min_of(Band, down - top);
    tile -= top * across;
    return {batch, top + tile % height, tile / height};
  }
};

}  // namespace ingot_device
