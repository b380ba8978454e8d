// A recurrent layer's steps in one launch. A block keeps the weights of some units, for 16 sequences of one direction.
// The blocks that share those sequences pass each step's state through the result, and wait for each other.
//
// Config supplies:
//   Element        f16, bf16 or float
//   kCell, kGates  0 for tanh, 1 for relu, 2 for a GRU and 3 for an LSTM, and how many gates that has
//   kWidth         the state's
//   kUnits         those that one block computes
//   kWarpsK        warps that share the depth of 16 columns, or in float32 of them all
//   kRowBytes      a row of the state in shared memory
#pragma once

#include "fma_tile.h"
#include "scan.h"
#include "warp_tiles.h"

namespace ingot_device {

template <class Config, class Index, class Tile = WarpTile>
class Recurrence {
  using Element = typename Config::Element;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kUnits = Config::kUnits;
  static constexpr int kGates = Config::kGates;
  static constexpr int kColumns = kGates * kUnits;
  static constexpr bool kWeightsInRegisters = sizeof(Element) == 2;
  static constexpr int kThreads = (kWeightsInRegisters ? kColumns / 16 : 1) * Config::kWarpsK * kWarpSize;
  static constexpr int kPeers = (kWidth + kUnits - 1) / kUnits;
  static constexpr int kEach = (16 * kUnits + kThreads - 1) / kThreads;
  static constexpr int kDeep = Config::kRowBytes / Tile::kDepthBytes / Config::kWarpsK;
  static constexpr int kStride = kColumns + 8;
  static constexpr int kFewRows = 3;
  using Rows = SharedTile<16, Config::kRowBytes, 16>;

 public:
  // `counters` has a ticket, and a word for each set of peers. They start at zero, and one step alone needs none.
  INGOT_DEVICE Recurrence(Index length, Index batch, int directions, Index first, Index end, i64* counters)
      : length_(length), batch_(batch), directions_(directions), first_(first), end_(end) {
    const unsigned block = end - first > 1 ? take_ticket(counters) : blockIdx.x;
    const unsigned set = block / kPeers;
    arrivals_ = reinterpret_cast<uint32_t*>(counters + 1 + set);
    first_unit_ = static_cast<int>(block % kPeers) * kUnits;
    direction_ = static_cast<int>(set % directions);
    first_row_ = Index(set / directions) * 16;
  }

  // gate(time, row, direction, column), and start and extra(direction, row, unit), give floats. `cells` is
  // [batch, directions, width], and keeps an LSTM's between launches.
  template <class Gate, class Start, class Extra>
  INGOT_DEVICE void run(Gate gate, Start start, Extra extra, const Element* weights, float* cells, Element* out) const {
    decltype(Tile::template load_right<Element>(
        state_rows().template place<Tile>(0, 0))) kept[kWeightsInRegisters ? kDeep : 1];
    load_weights(weights + Index(direction_) * kGates * kWidth * kWidth, kept);
    float own[kEach];
    INGOT_EACH (i, kEach) {
      const bool resumes = Config::kCell == 3 && first_ > 0;
      own[i] = resumes ? cells[place(0, row_of(i), unit_of(i))] : extra(direction_, row_of(i), unit_of(i));
    }
    for (Index step = first_; step < end_; ++step) {
      const Index time = direction_ == 0 ? step : length_ - 1 - step;
      float given[kEach][kGates];
      INGOT_EACH (i, kEach) {
        INGOT_EACH (g, kGates) given[i][g] = gate(time, row_of(i), direction_, g * kWidth + unit_of(i));
      }
      if (step > first_) wait_for_peers(static_cast<uint32_t>(step - first_));
      step == 0 ? fill_state(start) : copy_state(out, direction_ == 0 ? time - 1 : time + 1);
      __syncthreads();
      if constexpr (kWeightsInRegisters) multiply(kept);
      if constexpr (!kWeightsInRegisters) multiply_exactly();
      __syncthreads();
      INGOT_EACH (i, kEach) {
        const float state = advance(i, given[i], own[i]);
        if (exists(i)) out[place(time, row_of(i), unit_of(i))] = convert<Element>(state);
      }
    }
    INGOT_EACH (i, kEach) {
      if (exists(i)) cells[place(0, row_of(i), unit_of(i))] = own[i];
      if (exists(i)) out[place(length_, row_of(i), unit_of(i))] = convert<Element>(own[i]);
    }
  }

 private:
  static INGOT_DEVICE int warp() { return static_cast<int>(threadIdx.x / kWarpSize); }
  static INGOT_DEVICE int slot_of(int i) {
    return min_of(i * kThreads + static_cast<int>(threadIdx.x), 16 * kUnits - 1);
  }
  INGOT_DEVICE Index row_of(int i) const { return min_of(first_row_ + slot_of(i) / kUnits, batch_ - 1); }
  INGOT_DEVICE int unit_of(int i) const { return min_of(first_unit_ + slot_of(i) % kUnits, kWidth - 1); }
  INGOT_DEVICE bool exists(int i) const {
    return i * kThreads + static_cast<int>(threadIdx.x) < 16 * kUnits && first_row_ + slot_of(i) / kUnits < batch_ &&
           first_unit_ + slot_of(i) % kUnits < kWidth;
  }
  INGOT_DEVICE Index place(Index time, Index row, int unit) const {
    return ((time * batch_ + row) * directions_ + direction_) * kWidth + unit;
  }

  static INGOT_DEVICE float* sums(int part, int row) {
    return reinterpret_cast<float*>(block_memory()) + (part * 16 + row) * kStride;
  }
  static INGOT_DEVICE Rows state_rows() { return {reinterpret_cast<char*>(sums(Config::kWarpsK, 0))}; }
  static INGOT_DEVICE Rows weight_rows(int tile) {
    return {state_rows().start + (kWeightsInRegisters ? 0 : 1 + tile) * Rows::kBytes};
  }

  // row(r) gives the start of a row in global memory, or null for zeros.
  template <class Row>
  static INGOT_DEVICE void copy_rows(Rows to, Row row) {
    constexpr int kCopies = (16 * Rows::kChunks + kThreads - 1) / kThreads;
    Words<16> chunks[kCopies];
    INGOT_EACH (i, kCopies) {
      const int flat = i * kThreads + static_cast<int>(threadIdx.x);
      const Element* from = flat < 16 * Rows::kChunks ? row(flat / Rows::kChunks) : nullptr;
      const bool present = from != nullptr && flat % Rows::kChunks * 16 < kWidth * static_cast<int>(sizeof(Element));
      chunks[i] = present ? reinterpret_cast<const Words<16>*>(from)[flat % Rows::kChunks] : Words<16>{};
    }
    INGOT_EACH (i, kCopies) {
      const int flat = i * kThreads + static_cast<int>(threadIdx.x);
      if (flat < 16 * Rows::kChunks)
        memcpy(__builtin_assume_aligned(to.start + Rows::offset(flat / Rows::kChunks, flat % Rows::kChunks), 16),
               &chunks[i], 16);
    }
  }

  static INGOT_DEVICE Element* state_at(int row, int unit) {
    constexpr int kInChunk = 16 / sizeof(Element);
    return reinterpret_cast<Element*>(state_rows().start + Rows::offset(row, unit / kInChunk)) + unit % kInChunk;
  }

  template <class Start>
  INGOT_DEVICE void fill_state(Start start) const {
    constexpr int kPadded = Config::kRowBytes / sizeof(Element);
    for (int flat = static_cast<int>(threadIdx.x); flat < 16 * kPadded; flat += kThreads) {
      const bool present = first_row_ + flat / kPadded < batch_ && flat % kPadded < kWidth;
      *state_at(flat / kPadded, flat % kPadded) =
          convert<Element>(present ? start(direction_, first_row_ + flat / kPadded, flat % kPadded) : 0.0F);
    }
  }

  INGOT_DEVICE void copy_state(const Element* out, Index time) const {
    copy_rows(state_rows(),
              [&](int row) { return first_row_ + row < batch_ ? out + place(time, first_row_ + row, 0) : nullptr; });
  }

  template <class Kept>
  INGOT_DEVICE void load_weights(const Element* weights, Kept& kept) const {
    for (int tile = 0; tile < kColumns / 16; ++tile) {
      const int first = first_unit_ + tile * 16 % kUnits;
      copy_rows(weight_rows(tile), [&](int row) {
        return first + row < kWidth ? weights + Index(tile * 16 / kUnits * kWidth + first + row) * kWidth : nullptr;
      });
      __syncthreads();
      if constexpr (kWeightsInRegisters) {
        if (tile == warp() / Config::kWarpsK)
          INGOT_EACH (k, kDeep) kept[k] = right_of(k);
        __syncthreads();
      }
    }
  }

  static INGOT_DEVICE int depth_of(int k) { return warp() % Config::kWarpsK * kDeep + k; }
  static INGOT_DEVICE auto right_of(int k) {
    return Tile::template load_right<Element>(
        weight_rows(warp() / Config::kWarpsK).template place<Tile>(0, depth_of(k)));
  }

  // Two chains of sums, so that each instruction need not wait for the last.
  template <class Kept>
  static INGOT_DEVICE void multiply(const Kept& kept) {
    float chains[2][Tile::kValues] = {};
    INGOT_EACH (k, kDeep) {
      const auto left = Tile::template load_left<Element>(state_rows().template place<Tile>(0, depth_of(k)));
      Tile::template multiply<Element>(chains[k % 2], left, kept[k]);
    }
    INGOT_EACH (value, Tile::kValues) {
      sums(warp() % Config::kWarpsK,
           Tile::row(Tile::own_row(value)))[warp() / Config::kWarpsK * 16 + Tile::column(value)] =
          chains[0][value] + chains[1][value];
    }
  }

  // Without tensor cores, a warp takes part of the depth for all the columns, and a lane `Each` rows of some of them.
  template <int RowLanes, int Each>
  static INGOT_DEVICE void multiply_exactly(int first_row) {
    constexpr int kColumnLanes = kWarpSize / RowLanes;
    constexpr int kOwnColumns = (kColumns + kColumnLanes - 1) / kColumnLanes;
    constexpr int kChunks = Rows::kChunks / Config::kWarpsK;
    const int lane = static_cast<int>(threadIdx.x % kWarpSize);
    const auto own_row = [&](int i) { return first_row + lane % RowLanes + i * RowLanes; };
    const auto own_column = [&](int j) { return lane / RowLanes + j * kColumnLanes; };
    float totals[Each][kOwnColumns] = {};
    for (int chunk = warp() * kChunks; chunk < (warp() + 1) * kChunks; ++chunk) {
      const auto read = [&](Rows rows, int row) {
        return load<4>(reinterpret_cast<const float*>(rows.start + Rows::offset(row, chunk)));
      };
      Pack<float, 4> states[Each];
      INGOT_EACH (i, Each) states[i] = read(state_rows(), own_row(i));
      INGOT_EACH (j, kOwnColumns) {
        const int column = min_of(own_column(j), kColumns - 1);
        const Pack<float, 4> weights = read(weight_rows(column / 16), column % 16);
        INGOT_EACH (n, 4 * Each)
          totals[n % Each][j] = fmaf(states[n % Each].at[n / Each], weights.at[n / Each], totals[n % Each][j]);
      }
    }
    INGOT_EACH (n, Each * kOwnColumns) {
      if (own_column(n / Each) < kColumns)
        sums(warp(), own_row(n % Each))[own_column(n / Each)] = totals[n % Each][n / Each];
    }
  }

  // A tile's absent rows would cost as much as its real ones.
  INGOT_DEVICE void multiply_exactly() const {
    if (batch_ - first_row_ > kFewRows) return multiply_exactly<4, 4>(0);
    for (int row = 0; row < batch_ - first_row_; ++row) multiply_exactly<1, 1>(row);
  }

  static INGOT_DEVICE float squashed(float x) { return kWeightsInRegisters ? quick::tanh(x) : op::tanh(x); }
  static INGOT_DEVICE float opened(float x) { return kWeightsInRegisters ? quick::sigmoid(x) : op::sigmoid(x); }

  INGOT_DEVICE float advance(int i, const float (&given)[kGates], float& own) const {
    float hidden[kGates] = {};
    INGOT_EACH (g, kGates) {
      INGOT_EACH (part, Config::kWarpsK) hidden[g] += sums(part, slot_of(i) / kUnits)[g * kUnits + slot_of(i) % kUnits];
    }
    if constexpr (kGates == 1) {
      return Config::kCell == 0 ? squashed(given[0] + hidden[0]) : op::maximum(given[0] + hidden[0], 0.0F);
    } else if constexpr (kGates == 3) {
      const float fresh = squashed(given[2] + opened(given[0] + hidden[0]) * (hidden[2] + own));
      return fresh + opened(given[1] + hidden[1]) * (widen(*state_at(slot_of(i) / kUnits, unit_of(i))) - fresh);
    } else {
      own = opened(given[1] + hidden[1]) * own + opened(given[0] + hidden[0]) * squashed(given[2] + hidden[2]);
      return opened(given[3] + hidden[3]) * squashed(own);
    }
  }

  INGOT_DEVICE void wait_for_peers(uint32_t steps) const {
    __syncthreads();
    if (threadIdx.x == 0) {
      fence_for_device();
      fetch_and_add(arrivals_, 1);
      while (*static_cast<volatile uint32_t*>(arrivals_) < steps * kPeers) {
      }
      fence_for_device();
    }
    __syncthreads();
  }

  Index length_, batch_;
  int directions_;
  Index first_, end_;
  uint32_t* arrivals_;
  int first_unit_, direction_;
  Index first_row_;
};

}  // namespace ingot_device
