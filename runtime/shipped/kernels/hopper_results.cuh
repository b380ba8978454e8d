// Takes one warp's sums of hopper_gemm.cuh through the epilogue, in units of 8 rows by a run of 32 columns.
//
// With aligned or windowed rows, B's rows arrive dealt out so that a lane's sums in a unit are 8 neighbouring columns,
// and go straight from its registers. Otherwise the warp turns each unit around in shared memory.
#pragma once

#include <utility>

#include "hopper.cuh"
#include "hopper_moments.cuh"
#include "hopper_windows.cuh"

namespace ingot_device {

struct GemmSizes {
  int batches, rows, columns;
  int steps;
  // With shared taps, the rows come in lines that include the padding, and only the first of each have results.
  int line = 0, kept = 0;
};

struct GemmPlace {
  int batch, row, column;
  int top, left;  // The results of earlier rows and columns are another tile's.
};

// Holds some values, and gives them to a function.
template <class... T>
INGOT_DEVICE auto keep(T... values) {
  return [=](auto visit) { return visit(values...); };
}

// Keeps packs in their compute type, so that the rows that share them do not each widen them.
struct Widen {
  template <class T, int N>
  static INGOT_DEVICE auto widened(Pack<T, N> pack) {
    Pack<decltype(widen(pack.at[0])), N> wide;
    INGOT_EACH (i, N) wide.at[i] = widen(pack.at[i]);
    return wide;
  }

  template <class... Packs>
  INGOT_DEVICE auto operator()(Packs... packs) const {
    return keep(widened(packs)...);
  }
};

// of_columns(batch, n) keeps what all rows share. of_row(batch, m, is_first) loads what all columns share, and returns
// a function that keeps what follows from it; a row is first in one lane of the grid. of_pack(batch, m, n) loads the
// rest, and returns a function that takes the sums from column n on, and then the kept values. If that returns
// RowMoments, they are stored in `moments`.
template <class OfPack, class OfColumns, class OfRow>
struct SharingEpilogue {
  OfPack of_pack;
  OfColumns of_columns;
  OfRow of_row;
  float* moments;
};

template <class OfPack, class OfColumns, class OfRow>
INGOT_DEVICE auto sharing_epilogue(OfPack of_pack, OfColumns of_columns, OfRow of_row, float* moments = nullptr) {
  return SharingEpilogue<OfPack, OfColumns, OfRow>{of_pack, of_columns, of_row, moments};
}

template <class OfPack>
INGOT_DEVICE auto sharing_nothing(OfPack of_pack) {
  return sharing_epilogue(
      of_pack, [](int, int) { return keep(); }, [](int, int, bool) { return [] { return keep(); }; });
}

// A tile's steps may be taken in two goes, with other work between them.
enum class StepsTaken { kAll, kMost, kLast };

template <class Config>
class HopperResults : Config {
  using Config::kLanes;
  using Config::kSplitK;
  using Config::kWindowed;

 public:
  static constexpr int kSlabs = Config::kTileM / (Config::kPingPong ? 1 : Config::kGroups) / 64;
  static constexpr int kRegisters =
      Config::kMovesRegisters ? (Config::kGroups == 3 ? 160 : 232) : (Config::kGroups == 1 ? 160 : 96);
  using Sums = float[kSlabs][Config::kTileN / 2];

 private:
  // With split depth, a block sums and finishes one of a lane's two rows, in every kTakers-th run.
  static constexpr int kRuns = Config::kTileN / 32;
  static constexpr int kTakers = (kSplitK + 1) / 2;
  static constexpr int kRows = kSplitK > 1 ? 1 : 2 * kSlabs;
  static constexpr int kUnits = (kRuns + kTakers - 1) / kTakers * kRows;
  static constexpr int kUnitBytes = 1024;
  static constexpr bool kStagesUnits = kLanes == 1 || kWindowed;
  static constexpr int kRowStep = kWindowed ? 8 : 1;  // Between the rows of a unit.
  static_assert(kSplitK == 1 || kSlabs == 1);

 public:
  static constexpr int kStagingBytes = (kSplitK > 1 ? kUnits * kSplitK : (kStagesUnits ? 2 : 0)) * kUnitBytes;

  // Which of a tile's rows is at this place in shared memory.
  static INGOT_DEVICE constexpr int row_at(int place) {
    constexpr int kEights = Config::kTileM / 8;
    static_assert(!kWindowed || (kEights & (kEights - 1)) == 0, "the rows of two places must add up");
    return kWindowed ? place % kEights * 8 + place / kEights : place;
  }

  // `landed` counts the partial sums that come to `staging`.
  INGOT_DEVICE HopperResults(GemmSizes sizes, int rank, uint32_t staging, Barrier landed)
      : sizes_(sizes), rank_(kSplitK > 1 ? rank : 0), staging_(staging), landed_(landed) {
    if (kSplitK > 1 && lane() == 0)
      landed.arrive_expecting((kRuns - rank_ / 2 + kTakers - 1) / kTakers * kSplitK * kUnitBytes);
  }

  // The epilogue's loads are in flight while multiply(sums, steps) runs, as far as registers allow. That returns
  // whether the sums are whole, and so for this warp to finish. Only weights are read before wait().
  template <class Epilogue, class Wait, class Multiply>
  INGOT_DEVICE void make(GemmPlace at, Epilogue epilogue, Wait wait, Multiply multiply) const {
    if constexpr (!Config::kColumnsEarly) wait();
    if constexpr (!kStagesUnits) {
      make_packs(at, epilogue, wait, multiply, std::make_index_sequence<kRows>(),
                 std::make_index_sequence<units_to_fetch<Epilogue>(0, 0)>());
    } else {
      Sums sums;
      if (!multiply(sums, StepsTaken::kAll)) return;
      exchange(sums);
      if constexpr (kWindowed) {
        if (epilogue.is_aligned && WindowedRow<Config::kTileN>::has_room(at.left, sizes_.columns))
          return finish_windows(sums, at, epilogue);
      }
      INGOT_EACH (unit, kUnits) finish_columns(sums, unit, at, epilogue.of_pack);
    }
  }

 private:
  static INGOT_DEVICE int lane() { return static_cast<int>(threadIdx.x % 32); }
  INGOT_DEVICE int run_of(int unit) const { return unit / kRows * kTakers + rank_ / 2; }
  INGOT_DEVICE bool is_in_tile(int unit) const { return kRuns % kTakers == 0 || run_of(unit) < kRuns; }
  INGOT_DEVICE int first_row(int unit) const { return row_at(unit % kRows / 2 * 64 + (unit % kRows + rank_) % 2 * 8); }

  INGOT_DEVICE bool has_result(GemmPlace at, int row) const {
    return (!Config::kShiftsRows || row >= at.top) && is_within(row, sizes_.rows, Config::kTileM) &&
           (Config::kTaps == 1 || row % sizes_.line < sizes_.kept);
  }
  INGOT_DEVICE bool has_column(int column) const { return is_within(column, sizes_.columns, Config::kTileN); }
  // Where a fixed size is whole tiles, no branch is left between the units, and their work overlaps.
  static INGOT_DEVICE bool is_within(int place, int size, int tile) {
    return (Config::kOneTile && size % tile == 0) || place < size;
  }

  // Clamped, so that loads need no branch and can be issued together.
  INGOT_DEVICE int result_row(int row) const {
    row = min_of(row, sizes_.rows - 1);
    return Config::kTaps == 1 ? row : row / sizes_.line * sizes_.kept + min_of(row % sizes_.line, sizes_.kept - 1);
  }

  static INGOT_DEVICE float sum_at(const Sums& sums, int row, int run, int i) {
    const int eight = kLanes == 8 ? i / 2 * kRuns + run : run * 4 + i / 2;
    return sums[row / 2][eight * 4 + row % 2 * 2 + i % 2];
  }

  // Where lane `quad * 4 + member` keeps half of its 8 sums. The twist keeps reads free of bank conflicts.
  static INGOT_DEVICE uint32_t staged_offset(int half, int quad, int member) {
    return half * 512 + (quad * 4 + (member ^ ((quad >> 1 & 1) | half << 1))) * 16;
  }

  template <class Put>
  static INGOT_DEVICE void stage(const Sums& sums, int row, int run, Put put) {
    INGOT_EACH (half, 2) {
      const auto at = [&](int i) { return sum_at(sums, row, run, 4 * half + i); };
      put(staged_offset(half, lane() / 4, lane() % 4), float4{at(0), at(1), at(2), at(3)});
    }
  }

  // A block sends its own part too, since a branch around that would take longer.
  INGOT_DEVICE void exchange(const Sums& sums) const {
    if constexpr (kSplitK > 1) {
      INGOT_EACH (run, kRuns) {
        const uint32_t slot = staging_ + (run / kTakers * kSplitK + rank_) * kUnitBytes;
        INGOT_EACH (row, 2) {
          const int taker = run % kTakers * 2 + row;
          stage(sums, row, run, [&](uint32_t offset, float4 four) { send(slot + offset, landed_, taker, four); });
        }
      }
      landed_.wait(0);
    }
  }

  template <class Epilogue>
  INGOT_DEVICE void finish_windows(const Sums& sums, GemmPlace at, Epilogue epilogue) const {
    INGOT_EACH (row, kRows) {
      const unsigned first = static_cast<unsigned>(at.batch) * sizes_.rows + at.row + first_row(row);
      const int own = own_row(at, row);
      WindowedRow<Config::kTileN>(at.batch, own, at.column, first * sizes_.columns, has_result(at, own))
          .finish(epilogue, [&](int run, int i) { return sum_at(sums, row, run, i); });
    }
  }

  // Each lane takes one column, so that unaligned rows are still written in runs.
  template <class OfPack>
  INGOT_DEVICE void finish_columns(const Sums& sums, int unit, GemmPlace at, OfPack of_pack) const {
    const uint32_t staged = staging_ + (kSplitK > 1 ? unit * kSplitK : unit % 2) * kUnitBytes;
    if constexpr (kSplitK == 1) {
      stage(sums, unit % kRows, unit / kRows,
            [&](uint32_t offset, float4 four) { store_shared(staged + offset, four); });
      __syncwarp();
    }
    const int member = kLanes == 8 ? lane() / 8 : lane() % 8 / 2;
    const int sum = kLanes == 8 ? lane() % 8 : lane() / 8 * 2 + lane() % 2;
    float values[8][1];
    INGOT_EACH (row, 8) {
      const uint32_t from = staged + staged_offset(sum / 4, row, member) + sum % 4 * 4;
      values[row][0] = load_shared(from);
      INGOT_EACH (part, kSplitK - 1) values[row][0] += load_shared(from + (part + 1) * kUnitBytes);
    }
    const int top = at.row + first_row(unit);
    const int column = at.column + run_of(unit) * 32 + lane();
    if (!is_in_tile(unit) || !has_column(column) || (kWindowed && column < at.left)) return;
    // Without a branch for each row, their loads and stores overlap.
    const auto finish_rows = [&](bool has_all) {
      INGOT_EACH (row, 8) {
        const int m = top + row * kRowStep;
        if (has_all || has_result(at, m))
          of_pack(at.batch, Config::kTaps == 1 ? m : result_row(m), column)(values[row]);
      }
    };
    // Only the last of a row's tiles is not windowed, which is not worth the code.
    const bool has_all = Config::kTaps == 1 && !kWindowed && has_result(at, top) && has_result(at, top + 7);
    has_all ? finish_rows(true) : finish_rows(false);
  }

  template <class Epilogue>
  using ColumnValues = decltype(std::declval<Epilogue>().of_columns(0, 0));

  // Of a thread's registers, when it starts on its first unit.
  template <class Epilogue>
  static INGOT_DEVICE constexpr int free_bytes() {
    constexpr int kWorkingRegisters = 52;
    constexpr int kFreshBytes = kSame<typename Config::Element, f8e4m3> ? 2 * Config::kTileN : 0;
    constexpr int kSharedBytes = sizeof(std::declval<ColumnValues<Epilogue>>()(Widen{})) +
                                 kRows * sizeof(std::declval<Epilogue>().of_row(0, 0, false)());
    return 4 * (kRegisters - kWorkingRegisters) - int{sizeof(Sums)} - kFreshBytes - kSharedBytes;
  }

  // Whether the lanes load all of a tile's column values beforehand, 8 columns each. Otherwise each run loads its own.
  // A lane that has only one run loads that one's.
  template <class Epilogue>
  static constexpr bool kHoldsColumns =
      int{sizeof(ColumnValues<Epilogue>)} + (kUnits + 1) / 2 * Config::kFetchedBytes <= free_bytes<Epilogue>();

  template <class Epilogue>
  static INGOT_DEVICE constexpr int spare_bytes() {
    return free_bytes<Epilogue>() - (kHoldsColumns<Epilogue> ? int{sizeof(ColumnValues<Epilogue>)} : 0);
  }

  // Finished units make room for later ones' loads. Those go out in few batches, since a warp that waits for one load
  // also waits for others that it has issued since.
  template <class Epilogue>
  static INGOT_DEVICE constexpr int units_to_fetch(int finished, int fetched) {
    const int room = spare_bytes<Epilogue>() + finished * (kHoldsColumns<Epilogue> ? 24 : 16);
    int end = fetched;
    while (Config::kFetchedBytes > 0 && end < kUnits && (end + 1 - finished) * Config::kFetchedBytes <= room) ++end;
    if (fetched > finished) return end == kUnits ? end - fetched : 0;
    return end > fetched ? end - fetched : 1;
  }

  INGOT_DEVICE int own_row(GemmPlace at, int unit) const { return at.row + first_row(unit) + lane() / 4 * kRowStep; }
  INGOT_DEVICE int own_column(GemmPlace at, int unit) const { return at.column + run_of(unit) * 32 + lane() % 4 * 8; }

  template <class Epilogue>
  INGOT_DEVICE auto fetch(GemmPlace at, Epilogue epilogue, int unit) const {
    return epilogue.of_pack(at.batch, result_row(own_row(at, unit)), min_of(own_column(at, unit), sizes_.columns - 8));
  }

  // What the units of one tile share.
  template <class Epilogue, class OfColumns, class OfRow>
  struct Shared {
    GemmPlace at;
    Epilogue epilogue;
    OfColumns columns;
    OfRow rows[kRows];
  };

  template <class Epilogue, class Wait, class Multiply, size_t... Row, size_t... Unit>
  INGOT_DEVICE void make_packs(GemmPlace at, Epilogue epilogue, Wait wait, Multiply multiply,
                               std::index_sequence<Row...>, std::index_sequence<Unit...>) const {
    const int held = kUnits == kRows ? own_column(at, 0) : at.column + min_of(lane() * 8, Config::kTileN - 8);
    const auto columns = epilogue.of_columns(at.batch, min_of(held, sizes_.columns - 8));
    if constexpr (Config::kColumnsEarly) wait();
    const auto fetched = keep(fetch(at, epilogue, Unit)...);
    const auto of_row = [&](int row) {
      return epilogue.of_row(at.batch, result_row(row), own_column(at, 0) == 0 && has_result(at, row));
    };
    const decltype(of_row(0)) rows[] = {of_row(own_row(at, Row))...};
    // Those loads queue behind the first tiles, so a kernel that has nothing else to do must not wait for them yet.
    constexpr int kBytesIdleTillThen = 80;
    constexpr bool kRowsLate =
        !Config::kPingPong && sizeof(rows[0]()) > 1 && int{sizeof rows} <= spare_bytes<Epilogue>() + kBytesIdleTillThen;
    Sums sums;
    if constexpr (kRowsLate) multiply(sums, StepsTaken::kMost);
    const Shared<Epilogue, decltype(columns), decltype(rows[0]())> shared{at, epilogue, columns, {rows[Row]()...}};
    if (!multiply(sums, kRowsLate ? StepsTaken::kLast : StepsTaken::kAll)) return;
    exchange(sums);
    fetched([&](const auto&... first) { finish_from<0>(sums, shared, of_run(shared, 0), first...); });
  }

  template <class T>
  static INGOT_DEVICE auto from_lane(T value, int source) {
    uint32_t words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof(T));
    INGOT_EACH (i, (int{sizeof(T)} + 3) / 4) words[i] = __shfl_sync(~0U, words[i], source);
    memcpy(&value, words, sizeof(T));
    return value;
  }

  template <class Tile>
  INGOT_DEVICE auto of_run(const Tile& tile, int unit) const {
    if constexpr (kUnits == kRows) {
      return tile.columns(Widen{});
    } else if constexpr (kHoldsColumns<decltype(tile.epilogue)>) {
      return tile.columns([&](auto... values) { return Widen{}(from_lane(values, run_of(unit) * 4 + lane() % 4)...); });
    } else {
      return tile.epilogue.of_columns(tile.at.batch, min_of(own_column(tile.at, unit), sizes_.columns - 8))(Widen{});
    }
  }

  template <int Unit, class Tile, class OfRun, class Finish, class... Later>
  INGOT_DEVICE void finish_from(const Sums& sums, const Tile& tile, const OfRun& run, const Finish& finish,
                                const Later&... later) const {
    finish_pack(sums, Unit, tile, [&](const float (&values)[8]) {
      return run([&](const auto&... of_columns) {
        return tile.rows[Unit % kRows]([&](const auto&... of_row) { return finish(values, of_columns..., of_row...); });
      });
    });
    if constexpr (Unit + 1 < kUnits) {
      constexpr int kMore = units_to_fetch<decltype(tile.epilogue)>(Unit + 1, Unit + 1 + sizeof...(Later));
      fetch_and_finish<Unit + 1>(sums, tile, (Unit + 1) % kRows == 0 ? of_run(tile, Unit + 1) : run,
                                 std::make_index_sequence<kMore>(), later...);
    }
  }

  template <int Unit, class Tile, class OfRun, size_t... More, class... Fetched>
  INGOT_DEVICE void fetch_and_finish(const Sums& sums, const Tile& tile, const OfRun& run, std::index_sequence<More...>,
                                     const Fetched&... fetched) const {
    finish_from<Unit>(sums, tile, run, fetched..., fetch(tile.at, tile.epilogue, Unit + sizeof...(Fetched) + More)...);
  }

  template <class Tile, class Finish>
  INGOT_DEVICE void finish_pack(const Sums& sums, int unit, const Tile& tile, Finish finish) const {
    float values[8];
    if constexpr (kSplitK == 1) {
      INGOT_EACH (i, 8) values[i] = sum_at(sums, unit % kRows, unit / kRows, i);
    } else {
      sum_parts(unit, values);
    }
    const int row = own_row(tile.at, unit);
    const int column = own_column(tile.at, unit);
    const bool exists = is_in_tile(unit) && has_result(tile.at, row) && has_column(column);
    if constexpr (kSame<decltype(finish(values)), RowMoments>) {
      const RowMoments run = moments_of_run(exists ? finish(values) : RowMoments{});
      if (exists && lane() % 4 == 0)
        reinterpret_cast<RowMoments*>(tile.epilogue.moments)[i64{column / 32} * sizes_.rows + row] = run;
    } else {
      if (exists) finish(values);
    }
  }

  // In a fixed order.
  INGOT_DEVICE void sum_parts(int unit, float (&values)[8]) const {
    INGOT_EACH (part, kSplitK) {
      INGOT_EACH (half, 2) {
        const Pack<float, 4> four = load_shared_four(staging_ + (unit * kSplitK + part) * kUnitBytes +
                                                     staged_offset(half, lane() / 4, lane() % 4));
        INGOT_EACH (i, 4) values[4 * half + i] = part == 0 ? four.at[i] : values[4 * half + i] + four.at[i];
      }
    }
  }

  GemmSizes sizes_;
  int rank_;
  uint32_t staging_;
  Barrier landed_;
};

}  // namespace ingot_device
