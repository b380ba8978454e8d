// Attention on Hopper's tensor cores, with an online softmax so that scores never leave registers.
//
// Config supplies:
//   Element           f16 or bf16
//   kHead             the head size, rounded up to 32 or a multiple of 64; the copy engine pads with zeros
//   kKeys             keys in one step
//   kGroups           warpgroups, each with 64 queries
//   kStages           steps of keys and of values in flight
//   kCausal, kMasked  whether later keys are hidden, and whether the bias function is used
//   kEmptyRowsAreZero a query that sees no key gives zeros, not NaN
//   kMovesRegisters   the loading warp has a whole warpgroup, which gives its registers to the others
//   kSplit            blocks of a cluster that share the keys of up to 8 queries; the grid then covers every head
//   kSharedBytes      what the launch provides
#pragma once

#include "wgmma.cuh"

namespace ingot_device {

struct AttentionSizes {
  int batches, heads, heads_per_key, queries, keys, value_size;
};

// The maps are over [head size, tokens, heads, batches].
struct AttentionMaps {
  const TensorMap& q;
  const TensorMap& k;
  const TensorMap& v;
};

template <class Config>
class HopperAttention : Config {
  using Element = typename Config::Element;
  using Config::kCausal;
  using Config::kGroups;
  using Config::kHead;
  using Config::kKeys;
  using Config::kMasked;
  using Config::kSplit;
  using Config::kStages;

  static constexpr int kQueries = 64 * kGroups;
  static constexpr int kWarps = 4 * kGroups;
  // Rows wider than the 128-byte swizzle are kept as several panels.
  static constexpr int kRowBytes = kHead == 32 ? 64 : 128;
  static constexpr int kPanels = kHead * 2 / kRowBytes;
  static constexpr int kQueryBytes = kQueries * kHead * 2;
  static constexpr int kKeyBytes = kKeys * kHead * 2;
  // Keys and values share one ring, in the order in which they are needed.
  static constexpr int kSlots = 2 * kStages;
  static constexpr int kBarriers = 2 * (kSlots + 1) + 1;
  // With split keys, each block sends the first its warp 0's first row: the output, then the running maximum and sum.
  static constexpr int kPartBytes = kSplit > 1 ? (kHead / 16 + 1) * 32 * 16 : 0;
  static_assert(kSplit == 1 || (kGroups == 1 && !kCausal));
  static_assert(kQueryBytes + kSlots * kKeyBytes + kSplit * kPartBytes + 8 * kBarriers + kTileAlignment <=
                Config::kSharedBytes);

  using Scores = float[kKeys / 2];
  using Weights = uint32_t[kKeys / 16][4];
  using Output = float[kHead / 2];

  struct Work {
    int batch, head, first_query, first_step, last_step;
  };
  // For each of a thread's two rows: the largest score so far, and its share of the sum of exponentials.
  struct Running {
    float peak[2] = {-INFINITY, -INFINITY};
    float sum[2] = {0, 0};
  };

 public:
  INGOT_DEVICE HopperAttention(AttentionSizes sizes, float scale)
      : sizes_(sizes),
        scale_(scale),
        tiles_((sizes.queries + kQueries - 1) / kQueries),
        queries_(aligned_dynamic_shared()) {}

  // bias(batch, head, query, key) is added to the scaled score. `out` is [batches, queries, heads, value size].
  template <class Bias>
  INGOT_DEVICE void run(AttentionMaps maps, Bias bias, Element* out) const {
    const int warp = warp_index();
    if (warp == kWarps) {
      const int lane = static_cast<int>(threadIdx.x % 32);
      if (lane == 0) prefetch_map(maps.q);
      if (lane == 1) prefetch_map(maps.k);
      if (lane == 2) prefetch_map(maps.v);
      if (lane < kBarriers) filled(lane).initialize(lane <= kSlots || lane == kBarriers - 1 ? 1 : kWarps);
      publish_barriers();
    }
    __syncthreads();
    if constexpr (kSplit > 1) {
      cluster_arrive();
      cluster_wait();
    }
    wait_for_earlier_kernels();
    let_next_kernel_start();
    if (warp >= kWarps) {
      if constexpr (Config::kMovesRegisters) give_up_registers<kGroups == 3 ? 32 : 40>();
      if (warp == kWarps && elect_one()) produce(maps);
    } else {
      if constexpr (Config::kMovesRegisters) take_registers<kGroups == 3 ? 160 : 232>();
      consume(warp, bias, out);
    }
  }

 private:
  INGOT_DEVICE uint32_t slot_address(int slot) const { return queries_ + kQueryBytes + slot * kKeyBytes; }
  INGOT_DEVICE uint32_t part_address(int rank) const { return slot_address(kSlots) + rank * kPartBytes; }
  // Slot kSlots is the queries'.
  INGOT_DEVICE Barrier filled(int slot) const { return Barrier{part_address(kSplit)}[slot]; }
  INGOT_DEVICE Barrier emptied(int slot) const { return filled(kSlots + 1 + slot); }

  INGOT_DEVICE void release(int slot) const {
    if (threadIdx.x % 32 == 0) emptied(slot).arrive();
  }

  template <class Visit>
  INGOT_DEVICE void for_each_work(Visit visit) const {
    if constexpr (kSplit > 1) {
      const int head = static_cast<int>(blockIdx.x / kSplit);
      const int rank = static_cast<int>(blockIdx.x % kSplit);
      const int steps = (sizes_.keys + kKeys - 1) / kKeys;
      visit(Work{head / sizes_.heads, head % sizes_.heads, 0, steps * rank / kSplit, steps * (rank + 1) / kSplit - 1},
            0);
    } else {
      sweep(visit);
    }
  }

  // Blocks sweep the work back and forth, which evens out the unequal lengths of causal rows.
  template <class Visit>
  INGOT_DEVICE void sweep(Visit visit) const {
    const unsigned tiles = tiles_;
    const unsigned all_heads = sizes_.batches * sizes_.heads;
    for (unsigned round = 0; round * gridDim.x < all_heads * tiles; ++round) {
      const unsigned index = round * gridDim.x + (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
      if (index >= all_heads * tiles) break;
      // Causal tiles go longest first, within a set of heads whose keys fit in L2.
      const unsigned set = kCausal ? max_of(1U, (24U << 20) / (4U * kHead) / sizes_.keys) : 1;
      const unsigned first_head = index / tiles / set * set;
      const unsigned width = min_of(set, all_heads - first_head);
      const unsigned within = index - first_head * tiles;
      const int head = static_cast<int>(first_head + within % width);
      const int first_query = static_cast<int>(tiles - 1 - within / width) * kQueries;
      const int seen = kCausal ? min_of(sizes_.keys, first_query + kQueries) : sizes_.keys;
      visit(Work{head / sizes_.heads, head % sizes_.heads, first_query, 0, (seen - 1) / kKeys}, round & 1);
    }
  }

  INGOT_DEVICE void produce(AttentionMaps maps) const {
    Ring<kSlots> ring;
    for_each_work([&](Work work, uint32_t parity) {
      const auto copy = [&](uint32_t to, int slot, const TensorMap& map, int rows, int first, int head) {
        filled(slot).arrive_expecting(rows * kHead * 2);
        INGOT_EACH (panel, kPanels)
          copy_box(to + panel * rows * kRowBytes, filled(slot), map, panel * 64, first, head, work.batch);
      };
      const auto copy_step = [&](const TensorMap& map, int step) {
        emptied(ring.slot).wait(ring.lap ^ 1);
        copy(slot_address(ring.slot), ring.slot, map, kKeys, step * kKeys, work.head / sizes_.heads_per_key);
        ring.advance();
      };
      // From the last step back, so that only the first steps need masking.
      copy_step(maps.k, work.last_step);
      emptied(kSlots).wait(parity ^ 1);
      copy(queries_, kSlots, maps.q, kQueries, work.first_query, work.head);
      for (int step = work.last_step; step >= work.first_step; --step) {
        if (step > work.first_step) copy_step(maps.k, step - 1);
        copy_step(maps.v, step);
      }
    });
  }

  // Each of these two starts a product on the ring's next slot, and returns the slot.
  INGOT_DEVICE int start_scores(Scores& scores, Ring<kSlots>& ring, int group) const {
    const uint64_t q = describe_tile<kRowBytes>(queries_ + group * 64 * kRowBytes);
    const uint64_t k = describe_tile<kRowBytes>(slot_address(ring.slot));
    filled(ring.slot).wait(ring.lap);
    pin_registers(scores);
    cute::warpgroup_arrive();
    INGOT_EACH (i, kHead / 16) {
      const int panel = i * 32 / kRowBytes;
      const int within = i * 32 % kRowBytes;
      wgmma<Element>(scores, advanced(q, panel * kQueries * kRowBytes + within),
                     advanced(k, panel * kKeys * kRowBytes + within), i > 0);
    }
    return commit(ring);
  }

  INGOT_DEVICE int start_output(Output& output, Weights& weights, Ring<kSlots>& ring) const {
    const uint64_t v = describe_tile<kRowBytes>(slot_address(ring.slot), kKeys * kRowBytes);
    filled(ring.slot).wait(ring.lap);
    pin_registers(output);
    pin_registers(weights);
    cute::warpgroup_arrive();
    INGOT_EACH (i, kKeys / 16) wgmma<Element>(output, weights[i], advanced(v, i * 16 * kRowBytes), true);
    return commit(ring);
  }

  static INGOT_DEVICE int commit(Ring<kSlots>& ring) {
    cute::warpgroup_commit_batch();
    const int slot = ring.slot;
    ring.advance();
    return slot;
  }

  template <class Bias>
  INGOT_DEVICE void mask(Scores& scores, Work work, int query, int step, bool at_edge, Bias bias) const {
    const int first_key = step * kKeys + static_cast<int>(threadIdx.x % 4) * 2;
    if constexpr (kMasked) {
      INGOT_EACH (i, kKeys / 2) {
        const int row = min_of(query + i / 2 % 2 * 8, sizes_.queries - 1);
        scores[i] = scores[i] * scale_ +
                    bias(work.batch, work.head, row, min_of(first_key + i / 4 * 8 + i % 2, sizes_.keys - 1));
      }
    }
    if (!at_edge) return;
    INGOT_EACH (row, 2) {
      const int visible = (kCausal ? min_of(sizes_.keys, query + row * 8 + 1) : sizes_.keys) - first_key;
      INGOT_EACH (i, kKeys / 4) {
        if (i / 2 * 8 + i % 2 >= visible) scores[i / 2 * 4 + row * 2 + i % 2] = -INFINITY;
      }
    }
  }

  INGOT_DEVICE float exponent_factor() const { return kMasked ? quick::kLog2E : scale_ * quick::kLog2E; }

  // Turns scores into exponentials, and gives the factor by which each row's earlier output shrinks.
  INGOT_DEVICE void exponentiate(Scores& scores, Running& running, float (&shrink)[2]) const {
    const float factor = exponent_factor();
    INGOT_EACH (row, 2) {
      float peak = running.peak[row];
      INGOT_EACH (i, kKeys / 8) peak = fmaxf(peak, fmaxf(scores[4 * i + 2 * row], scores[4 * i + 2 * row + 1]));
      peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, 1));
      peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, 2));
      const float base = peak == -INFINITY ? 0 : peak;
      shrink[row] = quick_exp2((running.peak[row] - base) * factor);
      running.peak[row] = peak;
      float sums[2] = {running.sum[row] * shrink[row], 0};
      INGOT_EACH (i, kKeys / 4) {
        float& score = scores[i / 2 * 4 + row * 2 + i % 2];
        // A mask's lowest float would overflow if it were scaled before the subtraction.
        score = quick_exp2(kMasked ? (score - base) * factor : fmaf(score, factor, -base * factor));
        sums[i % 2] += score;
      }
      running.sum[row] = sums[0] + sums[1];
    }
  }

  static INGOT_DEVICE void round_weights(const Scores& scores, Weights& weights) {
    INGOT_EACH (i, kKeys / 4) weights[i / 4][i % 4] = round_pair<Element>(scores[2 * i], scores[2 * i + 1]);
  }

  // Each step's softmax runs while the tensor cores multiply the previous step's weights by its values.
  template <class Bias>
  INGOT_DEVICE void consume(int warp, Bias bias, Element* out) const {
    const int group = warp / 4;
    Ring<kSlots> ring;
    for_each_work([&](Work work, uint32_t parity) {
      const int query = work.first_query + warp * 16 + static_cast<int>(threadIdx.x % 32 / 4);
      Scores scores;
      Weights weights;
      Output output = {};
      Running running;
      float shrink[2];

      filled(kSlots).wait(parity);
      const int first_slot = start_scores(scores, ring, group);
      cute::warpgroup_wait<0>();
      pin_registers(scores);
      release(first_slot);
      if (work.last_step == work.first_step) release(kSlots);
      mask(scores, work, query, work.last_step, kCausal || sizes_.keys % kKeys != 0, bias);
      exponentiate(scores, running, shrink);
      round_weights(scores, weights);

#pragma unroll 1
      for (int step = work.last_step - 1; step >= work.first_step; --step) {
        const int key_slot = start_scores(scores, ring, group);
        const int value_slot = start_output(output, weights, ring);
        cute::warpgroup_wait<1>();
        pin_registers(scores);
        release(key_slot);
        if (step == work.first_step) release(kSlots);
        mask(scores, work, query, step, kCausal && (step + 1) * kKeys > work.first_query + group * 64 + 1, bias);
        exponentiate(scores, running, shrink);
        cute::warpgroup_wait<0>();
        pin_registers(output);
        pin_registers(weights);
        release(value_slot);
        INGOT_EACH (i, kHead / 2) output[i] *= shrink[i / 2 % 2];
        round_weights(scores, weights);
      }
      const int last_slot = start_output(output, weights, ring);
      cute::warpgroup_wait<0>();
      pin_registers(output);
      release(last_slot);
      if (kSplit == 1 || (warp == 0 && gather_parts(output, running))) write_rows(output, running, work, query, out);
    });
  }

  // Combines the cluster's results in a fixed order. Returns whether this block now holds the whole.
  INGOT_DEVICE bool gather_parts(Output& output, Running& running) const {
    const Barrier landed = filled(kBarriers - 1);
    const uint32_t rank = blockIdx.x % kSplit;
    const auto place = [&](int part, int i) { return part_address(part) + (i * 32 + threadIdx.x) * 16; };
    if (rank > 0) {
      INGOT_EACH (i, kHead / 16)
        send(place(rank, i), landed, 0, {output[8 * i], output[8 * i + 1], output[8 * i + 4], output[8 * i + 5]});
      send(place(rank, kHead / 16), landed, 0, {running.peak[0], running.sum[0], 0, 0});
      return false;
    }
    if (threadIdx.x == 0) landed.arrive_expecting((kSplit - 1) * kPartBytes);
    landed.wait(0);
    INGOT_EACH (other, kSplit - 1) {
      const float2 theirs = load_shared_pair(place(other + 1, kHead / 16));
      const float peak = fmaxf(running.peak[0], theirs.x);
      const float base = peak == -INFINITY ? 0 : peak;
      const float own_share = quick_exp2((running.peak[0] - base) * exponent_factor());
      const float their_share = quick_exp2((theirs.x - base) * exponent_factor());
      running.peak[0] = peak;
      running.sum[0] = running.sum[0] * own_share + theirs.y * their_share;
      INGOT_EACH (i, kHead / 8) {
        const float2 pair = load_shared_pair(place(other + 1, i / 2) + i % 2 * 8);
        output[4 * i] = output[4 * i] * own_share + pair.x * their_share;
        output[4 * i + 1] = output[4 * i + 1] * own_share + pair.y * their_share;
      }
    }
    return true;
  }

  INGOT_DEVICE void write_rows(const Output& output, Running running, Work work, int query, Element* out) const {
    const int lane = static_cast<int>(threadIdx.x % 4);
    INGOT_EACH (row, 2) {
      float sum = running.sum[row];
      sum += __shfl_xor_sync(~0U, sum, 1);
      sum += __shfl_xor_sync(~0U, sum, 2);
      const float scale = Config::kEmptyRowsAreZero && sum == 0 ? 0 : quick_reciprocal(sum);
      const i64 token = i64{work.batch} * sizes_.queries + query + row * 8;
      Element* start = out + (token * sizes_.heads + work.head) * sizes_.value_size;
      INGOT_EACH (i, kHead / 16) {
        const float* own = &output[8 * i + 2 * row];
        const uint32_t left = round_pair<Element>(own[0] * scale, own[1] * scale);
        const uint32_t right = round_pair<Element>(own[4] * scale, own[5] * scale);
        // Neighbours trade a pair, so that each writes 8 bytes and the four together a whole sector.
        const uint32_t traded = __shfl_xor_sync(~0U, lane % 2 == 0 ? right : left, 1);
        const int column = 16 * i + lane % 2 * 8 + lane / 2 * 4;
        if (query + row * 8 < sizes_.queries && column < sizes_.value_size) {
          *reinterpret_cast<uint2*>(start + column) = lane % 2 == 0 ? uint2{left, traded} : uint2{traded, right};
        }
      }
    }
  }

  AttentionSizes sizes_;
  float scale_;
  int tiles_;
  uint32_t queries_;
};

}  // namespace ingot_device
