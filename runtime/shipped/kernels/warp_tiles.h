// What the warp-level kernels are built from. A device's prelude supplies these three:
//
// WarpTile: 16 rows by 16 columns across a warp. As an operand it has kDepthBytes of depth.
//   kValues, column(value), own_row(value), row(own)   a lane's sums and where they lie; it has part of kRowsEach rows
//   kRun                       that many values in turn are neighbours in a row
//   kRowPartners               lanes that differ by these bits share their rows
//   Fragment                   an operand; a left one has its elements in the order of the sums
//   load_left, load_right      from rows of depth; `at(row, chunk)` gives the address of 16 bytes in shared memory
//   load_right_transposed      from rows of columns
//   multiply                   sums[m][n] += left[m][k] * right[n][k]
// SharedCopies: 16 bytes at a time into shared memory. A copy is started and later landed; `commit` closes a batch, and
//   `wait<N>` returns once all but the thread's last N batches have arrived.
// block_memory(): the launch's dynamic shared memory.
#pragma once

#include "tile.h"

namespace ingot_device {

INGOT_DEVICE SharedCopies::Copy start_copy(SharedCopies& copies, char* to, Chunk from) {
  return copies.start(to, from.address, from.present);
}

// It waits in registers, and is widened as it lands.
template <class Packed>
struct WideningCopy {
  char* to;
  Packed from;
  INGOT_DEVICE void land() const { from.write(to); }
};

template <class Packed>
INGOT_DEVICE WideningCopy<Packed> start_copy(SharedCopies& /*copies*/, char* to, Packed from) {
  return {to, from};
}

// Rows in shared memory, with their chunks shuffled so that a column of them has no bank conflicts.
template <int Rows, int RowBytes, int Threads>
struct SharedTile {
  static constexpr int kBytes = Rows * RowBytes;
  static constexpr int kChunks = RowBytes / 16;
  static constexpr int kEach = Rows * kChunks / Threads;
  static_assert(Rows * kChunks % Threads == 0 && (kChunks == 4 || kChunks % 8 == 0));

  char* start;

  template <class Copy>
  struct Filling {
    Copy copies[kEach];
    INGOT_DEVICE void land() const {
      INGOT_EACH (i, kEach) copies[i].land();
    }
  };

  static INGOT_DEVICE int offset(int row, int chunk) {
    return row * RowBytes + (chunk ^ (kChunks == 4 ? row >> 1 & 3 : row & 7)) * 16;
  }

  // source(row, chunk) gives a Chunk, or a PackedChunk.
  template <class Source>
  INGOT_DEVICE auto fill(SharedCopies& copies, Source source) const {
    Filling<decltype(start_copy(copies, start, source(0, 0)))> filling;
    INGOT_EACH (i, kEach) {
      const unsigned flat = i * Threads + threadIdx.x;
      // Spelt so that the compiler sees that a thread keeps to one column.
      const auto row =
          static_cast<int>(Threads % kChunks == 0 ? i * (Threads / kChunks) + threadIdx.x / kChunks : flat / kChunks);
      const auto chunk = static_cast<int>((Threads % kChunks == 0 ? threadIdx.x : flat) % kChunks);
      filling.copies[i] = start_copy(copies, start + offset(row, chunk), source(row, chunk));
    }
    return filling;
  }

  // A WarpTile's place, counted in such tiles.
  template <class Tile = WarpTile>
  INGOT_DEVICE auto place(int down, int across) const {
    return [top = start + down * 16 * RowBytes, across](int row, int chunk) -> const char* {
      return top + offset(row, Tile::kDepthBytes / 16 * across + chunk);
    };
  }
};

// Stores the run of a lane's sums that starts at `value`.
template <class Tile = WarpTile, class T>
INGOT_DEVICE void store_run(T* to, const float (&sums)[Tile::kValues], int value, float scale = 1) {
  float run[Tile::kRun];
  INGOT_EACH (i, Tile::kRun) run[i] = sums[value + i] * scale;
  store(to, run);
}

}  // namespace ingot_device
