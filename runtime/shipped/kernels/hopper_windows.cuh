// Finishes a tile's unaligned rows in aligned packs of 8 columns, without shared memory, which the products keep busy.
//
// Rows that lie 8 apart are equally far out of line, and TMA deals A out so that a warp's 8 rows are such. Their lanes
// pass a few sums to a neighbour. That leaves 8 columns at the tile's two ends, which go one by one.
#pragma once

#include "unaligned.h"

namespace ingot_device {

// of_pack takes one column. of_window takes 8, from a place in the result that is a multiple of 8, and may read up to 7
// columns more. It is called only if `is_aligned`, which says that the tensors start at multiples of 16 bytes.
template <class OfPack, class OfWindow>
struct WindowedEpilogue {
  OfPack of_pack;
  OfWindow of_window;
  bool is_aligned;
};

template <class OfPack, class OfWindow, class... Tensors>
INGOT_DEVICE auto windowed_epilogue(OfPack of_pack, OfWindow of_window, const Tensors*... tensors) {
  return WindowedEpilogue<OfPack, OfWindow>{of_pack, of_window, ((reinterpret_cast<size_t>(tensors) % 16 == 0) && ...)};
}

// One lane's quarter of a row. sum_at(run, i) is its sum for the tile's column 32 * run + 8 * (lane % 4) + i.
template <int TileN>
class WindowedRow {
  static constexpr int kRuns = TileN / 32;
  // More would leave too few registers for the epilogue.
  static constexpr int kRunsAtOnce = kRuns <= 5 ? kRuns : kRuns / 2;
  static_assert(kRuns % kRunsAtOnce == 0);

 public:
  static INGOT_DEVICE bool has_room(int column, int columns) { return column + TileN + 7 <= columns; }

  // `place` is where the row starts in the result. All the lanes give the same, but for a multiple of 8.
  INGOT_DEVICE WindowedRow(int batch, int row, int column, unsigned place, bool exists)
      : batch_(batch), row_(row), column_(column), offset_(4 - static_cast<int>((place + 4) % 8)), exists_(exists) {}

  template <class Epilogue, class SumAt>
  INGOT_DEVICE void finish(Epilogue epilogue, SumAt sum_at) const {
    INGOT_EACH (part, kRuns / kRunsAtOnce) {
      float packs[kRunsAtOnce][8];
      INGOT_EACH (i, 8) {
        if (offset_ != i - 3) continue;
        INGOT_EACH (run, kRunsAtOnce) take(packs[run], part * kRunsAtOnce + run, i - 3, sum_at);
      }
      if (!exists_) continue;
      INGOT_EACH (i, kRunsAtOnce) {
        const int run = part * kRunsAtOnce + i;
        const int first = 8 * member() + offset_;
        if ((run > 0 || first >= 0) && (run < kRuns - 1 || first <= 24))
          epilogue.of_window(batch_, row_, column_ + 32 * run + first)(packs[i]);
      }
    }
    if (offset_ != 0) finish_ends(epilogue.of_pack, sum_at);
  }

 private:
  static INGOT_DEVICE int member() { return static_cast<int>(threadIdx.x % 4); }
  static INGOT_DEVICE float from_member(float value, int source) {
    return bit_cast<float>(__shfl_sync(~0U, bit_cast<int>(value), static_cast<int>(threadIdx.x & 28) | (source & 3)));
  }

  template <class SumAt>
  static INGOT_DEVICE void take(float (&pack)[8], int run, int offset, SumAt sum_at) {
    const int way = offset < 0 ? -1 : 1;
    // The quad's last lane that way takes from the next run.
    const bool gives_next = member() == (offset < 0 ? 3 : 0);
    INGOT_EACH (i, 8) {
      const int from = (i + offset) & 7;
      const float own = sum_at(run, from), next = sum_at(min_of(max_of(run + way, 0), kRuns - 1), from);
      pack[i] = from == i + offset ? own : from_member(gives_next ? next : own, member() + way);
    }
  }

  // The windows leave the first few of the tile's first 8 columns, and the others of its last 8. Each lane takes two.
  template <class OfPack, class SumAt>
  INGOT_DEVICE void finish_ends(OfPack of_pack, SumAt sum_at) const {
    const int head = offset_ & 7;
    INGOT_EACH (half, 2) {
      float sum[1] = {};
      INGOT_EACH (taker, 4) {
        const int i = 4 * half + taker;
        const float first = sum_at(0, i), last = sum_at(kRuns - 1, i);
        const float given = from_member(i < head ? first : last, i < head ? 0 : 3);
        if (member() == taker) sum[0] = given;
      }
      const int own = 4 * half + member();
      if (exists_) of_pack(batch_, row_, column_ + own + (own < head ? 0 : TileN - 8))(sum);
    }
  }

  int batch_, row_, column_;
  int offset_;  // From the lane's columns to the nearest aligned ones: -3 to 4.
  bool exists_;
};

}  // namespace ingot_device
