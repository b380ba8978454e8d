// Attention on Hopper's tensor cores, with an online softmax so that scores never leave registers.
//
// Config supplies:
//   Element           f16, bf16, or float for tf32
//   kHead             the head size, rounded up to 32 or a multiple of 64; the copy engine pads with zeros
//   kUsedHead         how much of that the values need, as a width that wgmma has
//   kDepthSlices      how many 32 bytes of it the queries need
//   kKeys             keys in one step
//   kGroups           warpgroups, each with 64 queries
//   kSlots            in the ring that keys and values share, in the order in which they are needed
//   kQuerySlots       2 lets the next tile's loads start while this one's queries are in use
//   kCausal, kMasked  whether later keys are hidden, and whether the bias function is used
//   kSpans            whether each query has a span of keys, outside which nothing is read
//   kEmptyRowsAreZero a query that sees no key gives zeros, not NaN
//   kMovesRegisters   the loading warp has a whole warpgroup, which gives its registers to the others
//   kSplit            blocks of a cluster that share the keys of up to 8 queries; the grid then covers every head
//   kRows             of a thread's two rows, how many count; 1 is for tiles 8 queries apart and one step of keys,
//                     and the grid then covers every tile
//   kSharedBytes      what the launch provides
//
// With PagedReads, a batch is a tile of one sequence's queries, and its keys and values lie in pages.
#pragma once

#include "attention_reads.h"
#include "wgmma.cuh"

namespace ingot_device {

struct AttentionSizes {
  int batches, heads, heads_per_key, queries, keys, value_size;
};

// The maps are over [head size, tokens, heads, batches]. wgmma cannot transpose tf32, so those values come as
// [tokens, head size, ...], with the even keys of each eight before the odd ones.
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
  using Config::kQuerySlots;
  using Config::kRows;
  using Config::kSlots;
  using Config::kSpans;
  using Config::kSplit;
  using Config::kUsedHead;

  static constexpr int kQueries = 64 * kGroups;
  static constexpr int kWarps = 4 * kGroups;
  // Rows wider than the 128-byte swizzle are kept as several panels.
  static constexpr int kBytes = sizeof(Element);
  static constexpr int kRowBytes = kHead * kBytes == 64 ? 64 : 128;
  static constexpr int kPanels = kHead * kBytes / kRowBytes;
  static constexpr int kQueryBytes = kQueries * kHead * kBytes;
  static constexpr int kKeyBytes = kKeys * kHead * kBytes;
  static constexpr int kAllSlots = kSlots + kQuerySlots;
  static constexpr int kBarriers = 2 * kAllSlots + 1;
  // With split keys, each block sends the first its warp 0's first row: the output, then the running maximum and sum.
  static constexpr int kPartBytes = kSplit > 1 ? (kUsedHead / 16 + 1) * 32 * 16 : 0;
  // A thin block takes one tile and one step of keys, so nothing in its shared memory is filled twice.
  static constexpr bool kThin = kRows == 1;
  static_assert(kSplit == 1 || (kGroups == 1 && !kCausal));
  static_assert(!kThin || (kGroups == 1 && kSplit == 1));
  static_assert(kQuerySlots * (kQueryBytes + 32) + kSlots * kKeyBytes + kSplit * kPartBytes + 8 * kBarriers +
                    kTileAlignment <=
                Config::kSharedBytes);

  using Scores = float[kKeys / 2];
  using Weights = uint32_t[kKeys * kBytes / 32][4];
  using Output = float[kUsedHead / 2];

  struct Work {
    int batch, head, first_query;
    Ring<kQuerySlots> place;

    INGOT_DEVICE int query_slot() const { return kSlots + place.slot; }
  };

  // The steps cover the keys from `first` to `end`. Every query sees those from `common_first` to `common_end`.
  struct Steps : KeySpan {
    int count;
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

  // `out` is [batches, queries, heads, value size].
  template <class Reads>
  INGOT_DEVICE void run(AttentionMaps maps, Reads reads, Element* out) const {
    const int warp = warp_index();
    if (warp == kWarps) prefetch_maps(maps.k, maps.q, maps.v);
    open_barriers<kSplit>(warp, [&] {
      filled(0).template initialize<kAllSlots>(1);
      emptied(0).template initialize<kAllSlots>(kWarps);
      filled(kBarriers - 1).template initialize<1>(1);
    });
    if (warp >= kWarps) {
      if constexpr (Config::kMovesRegisters) give_up_registers<kGroups == 3 ? 32 : (kSpans ? 56 : 40)>();
      if (warp == kWarps && (kSpans || elect_one())) produce(maps, reads);
    } else {
      if constexpr (Config::kMovesRegisters) take_registers<kGroups == 3 ? 160 : (kSpans ? 224 : 232)>();
      if constexpr (kSplit > 1) cluster_wait();
      wait_for_earlier_kernels();
      let_next_kernel_start();
      consume(warp, reads, out);
    }
  }

 private:
  INGOT_DEVICE uint32_t slot_address(int slot) const { return queries_ + kQuerySlots * kQueryBytes + slot * kKeyBytes; }
  INGOT_DEVICE uint32_t queries_of(Work work) const { return queries_ + work.place.slot * kQueryBytes; }
  INGOT_DEVICE uint32_t part_address(int rank) const { return slot_address(kSlots) + rank * kPartBytes; }
  // The slots from kSlots on are the queries'.
  INGOT_DEVICE Barrier filled(int slot) const { return Barrier{part_address(kSplit)}[slot]; }
  INGOT_DEVICE Barrier emptied(int slot) const { return filled(kAllSlots + slot); }

  // Where the loading warp leaves the span that goes with the queries.
  INGOT_DEVICE KeySpan& shared_span(Work work) const {
    return *static_cast<KeySpan*>(__cvta_shared_to_generic(filled(kBarriers).address + 32 * work.place.slot));
  }
  INGOT_DEVICE void release(int slot) const {
    if (!kThin && threadIdx.x % 32 == 0) emptied(slot).arrive();
  }

  template <class Visit>
  INGOT_DEVICE void for_each_work(Visit visit) const {
    if constexpr (kSplit > 1) {
      const int head = static_cast<int>(blockIdx.x / kSplit);
      visit(Work{head / sizes_.heads, head % sizes_.heads, 0, {}});
    } else if constexpr (kThin) {
      const unsigned tiles = gridDim.x / (sizes_.batches * sizes_.heads);
      const auto head = static_cast<int>(blockIdx.x / tiles);
      const auto tile = static_cast<int>(blockIdx.x % tiles);
      visit(Work{head / sizes_.heads, head % sizes_.heads, tile / 2 * 64 + tile % 2 * 8, {}});
    } else {
      sweep(visit);
    }
  }

  // Causal tiles are unequal. A block takes one tile of a head and the opposite one of the next, which is always the
  // same work, and what does not divide among the blocks is swept back and forth, longest first.
  template <class Visit>
  INGOT_DEVICE void sweep(Visit visit) const {
    const unsigned tiles = tiles_;
    const unsigned all_heads = sizes_.batches * sizes_.heads;
    const unsigned all_pairs = kCausal ? all_heads / 2 * tiles : 0;
    // Too few left over would leave most blocks idle.
    const unsigned paired_rounds = (all_pairs - min_of(all_pairs, gridDim.x / 2)) / gridDim.x;
    const unsigned pairs = paired_rounds * gridDim.x;
    const unsigned first_left = pairs / tiles * 2;
    Ring<kQuerySlots> place;
    for (unsigned round = 0;; ++round) {
      unsigned head, tile;
      if (round < 2 * paired_rounds) {
        const unsigned pair = round / 2 * gridDim.x + blockIdx.x;
        head = pair / tiles * 2 + round % 2;
        tile = round % 2 == 0 ? tiles - 1 - pair % tiles : pair % tiles;
      } else {
        const unsigned left = all_heads - first_left;
        const unsigned index =
            (round - 2 * paired_rounds) * gridDim.x + (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
        if (index >= left * tiles) break;
        head = kCausal ? first_left + index % left : index / tiles;
        tile = tiles - 1 - (kCausal ? index / left : index % tiles);
        if (head / 2 * tiles + (head % 2 == 0 ? tiles - 1 - tile : tile) < pairs) continue;
      }
      const auto own = static_cast<int>(head);
      visit(Work{own / sizes_.heads, own % sizes_.heads, static_cast<int>(tile * kQueries), place});
      place.advance();
    }
  }

  INGOT_DEVICE KeySpan all_keys() const { return {0, sizes_.keys, 0, sizes_.keys, kMasked}; }

  // A block that has no keys takes one step in which all are hidden.
  template <class Reads>
  INGOT_DEVICE Steps steps_of(Work work, KeySpan span) const {
    if constexpr (kCausal) span.end = min_of(span.end, work.first_query + kQueries - (kThin ? 8 : 0));
    span.first = kSpans ? min_of(span.first, span.end) / Reads::kKeyAlignment * Reads::kKeyAlignment : 0;
    if constexpr (kSplit > 1) {
      const int rank = static_cast<int>(blockIdx.x % kSplit);
      const int all = (span.end - span.first + kKeys - 1) / kKeys;
      span.end = min_of(span.end, span.first + all * (rank + 1) / kSplit * kKeys);
      span.first += all * rank / kSplit * kKeys;
      span.common_end = min_of(span.common_end, span.end);
    }
    return {span, kThin ? 1 : max_of((span.end - span.first + kKeys - 1) / kKeys, 1)};
  }

  // With spans the whole warp comes here to read them, and one thread copies.
  template <class Reads>
  INGOT_DEVICE void produce(AttentionMaps maps, Reads reads) const {
    Ring<kSlots> ring;
    for_each_work([&](Work work) {
      // Here, so that finding the first work is done by then.
      if constexpr (kThin)
        finish_computing(work.batch, work.head, work.head / sizes_.heads_per_key, work.first_query, queries_);
      wait_for_earlier_kernels();
      let_next_kernel_start();
      KeySpan span = all_keys();
      if constexpr (kSpans)
        span = reads.template of_tile<kQueries>(work.batch, work.head, work.first_query, sizes_.queries);
      const Steps steps = steps_of<Reads>(work, span);
      if (!kSpans || elect_one()) copy_work(maps, work, reads, span, ring);
      if constexpr (kSpans) __syncwarp();
      ring.skip(2 * steps.count);
    });
  }

  template <class Reads>
  INGOT_DEVICE void copy_work(AttentionMaps maps, Work work, Reads reads, KeySpan span, Ring<kSlots> ring) const {
    const auto copy = [&](uint32_t to, int slot, const TensorMap& map, int rows, int first, int head, int batch) {
      filled(slot).arrive_expecting(rows * kHead * kBytes);
      INGOT_EACH (panel, kPanels)
        copy_box(to + panel * rows * kRowBytes, filled(slot), map, panel * 128 / kBytes, first, head, batch);
    };
    const Steps steps = steps_of<Reads>(work, span);
    const int key_head = work.head / sizes_.heads_per_key;
    const int key_batch = reads.slot(work.batch);
    const auto copy_step = [&](const TensorMap& map, int step, bool is_transposed) {
      const int first = steps.first + step * kKeys;
      if constexpr (!kThin) emptied(ring.slot).wait(ring.lap ^ 1);
      if constexpr (Reads::kIsPaged) {
        copy_pages(ring.slot, map, reads.pages_of(work.batch), first, steps.end, key_head);
      } else if (is_transposed) {
        filled(ring.slot).arrive_expecting(kKeyBytes);
        INGOT_EACH (panel, kKeys / 32)
          copy_box(slot_address(ring.slot) + panel * kHead * 128, filled(ring.slot), map, first + panel * 32, 0,
                   key_head, key_batch);
      } else {
        copy(slot_address(ring.slot), ring.slot, map, kKeys, first, key_head, key_batch);
      }
      ring.advance();
    };
    // From the last step back, so that only the first steps of causal rows need masking.
    copy_step(maps.k, steps.count - 1, false);
    if constexpr (!kThin) emptied(work.query_slot()).wait(work.place.lap ^ 1);
    if constexpr (kSpans) shared_span(work) = span;
    if constexpr (Reads::kIsPaged) {
      copy(queries_of(work), work.query_slot(), maps.q, kQueries, reads.first_token(work.batch) + work.first_query,
           work.head, 0);
    } else {
      copy(queries_of(work), work.query_slot(), maps.q, kQueries, work.first_query, work.head, work.batch);
    }
    for (int step = steps.count - 1; step >= 0; --step) {
      if (step > 0) copy_step(maps.k, step - 1, false);
      copy_step(maps.v, step, kBytes == 4);
    }
  }

  // A page that is not in the pool arrives as zeros.
  template <class Pages>
  INGOT_DEVICE void copy_pages(int slot, const TensorMap& map, Pages list, int first, int end, int head) const {
    constexpr int kPages = kKeys / Pages::kTokens;
    int pages[kPages];
    INGOT_EACH (i, kPages) pages[i] = first + i * Pages::kTokens < end ? list.page_of(first + i * Pages::kTokens) : -1;
    filled(slot).arrive_expecting(kKeyBytes);
    INGOT_EACH (i, kPages) {
      INGOT_EACH (panel, kPanels)
        copy_box(slot_address(slot) + (panel * kKeys + i * Pages::kTokens) * kRowBytes, filled(slot), map,
                 panel * 128 / kBytes, 0, head, pages[i]);
    }
  }

  // Each of these two starts a product on the ring's next slot, and returns the slot.
  INGOT_DEVICE int start_scores(Scores& scores, Ring<kSlots>& ring, Work work, int group) const {
    const uint64_t q = describe_tile<kRowBytes>(queries_of(work) + group * 64 * kRowBytes);
    const uint64_t k = describe_tile<kRowBytes>(slot_address(ring.slot));
    filled(ring.slot).wait(ring.lap);
    pin_registers(scores);
    open_products();
    INGOT_EACH (i, Config::kDepthSlices) {
      const int panel = i * 32 / kRowBytes;
      const int within = i * 32 % kRowBytes;
      wgmma<Element>(scores, advanced(q, panel * kQueries * kRowBytes + within),
                     advanced(k, panel * kKeys * kRowBytes + within), i > 0);
    }
    return commit(ring);
  }

  INGOT_DEVICE int start_output(Output& output, Weights& weights, Ring<kSlots>& ring) const {
    const uint64_t v = describe_tile<kRowBytes>(slot_address(ring.slot), kBytes == 4 ? 16 : kKeys * kRowBytes);
    filled(ring.slot).wait(ring.lap);
    pin_registers(output);
    pin_registers(weights);
    open_products();
    INGOT_EACH (i, kKeys * kBytes / 32)
      wgmma<Element>(output, weights[i],
                     advanced(v, kBytes == 4 ? i / 4 * kHead * 128 + i % 4 * 32 : i * 16 * kRowBytes), true);
    return commit(ring);
  }

  static INGOT_DEVICE int commit(Ring<kSlots>& ring) {
    close_products();
    const int slot = ring.slot;
    ring.advance();
    return slot;
  }

  // The keys that each of a thread's two rows sees.
  struct Visible {
    int query;
    int first[2], end[2];
  };

  template <class Reads>
  INGOT_DEVICE Visible visible_to(Work work, int query, Reads reads) const {
    Visible visible{query, {0, 0}, {sizes_.keys, sizes_.keys}};
    INGOT_EACH (row, kSpans ? kRows : 0) {
      const KeySpan own = reads.of_query(work.batch, work.head, min_of(query + row * 8, sizes_.queries - 1));
      visible.first[row] = own.common_first;
      visible.end[row] = own.common_end;
    }
    return visible;
  }

  // Such scores are scaled here, and others only after their maximum is taken.
  INGOT_DEVICE bool is_biased(const Steps& steps) const {
    return kSpans ? steps.biased != 0 || !(scale_ > 0) : kMasked;
  }

  template <class Reads>
  INGOT_DEVICE void mask(Scores& scores, Work work, const Steps& steps, const Visible& visible, int step, bool is_last,
                         int group, Reads reads) const {
    const int start = steps.first + step * kKeys;
    const int first_key = start + static_cast<int>(threadIdx.x % 4) * 2;
    if (is_biased(steps)) {
      INGOT_EACH (i, kKeys / 2) {
        if (i / 2 % 2 >= kRows) continue;
        const int row = min_of(visible.query + i / 2 % 2 * 8, sizes_.queries - 1);
        const int key = first_key + i / 4 * 8 + i % 2;
        // A test, unlike a clamp, leaves a row's addresses a constant apart.
        scores[i] =
            reads.capped(scores[i] * scale_) + (key < sizes_.keys ? reads.bias(work.batch, work.head, row, key) : 0);
      }
    }
    const bool may_pass_end = kSpans || is_last;
    const bool may_cross_diagonal = kCausal && (kSpans || kKeys < kQueries || is_last);
    const bool at_edge = (may_pass_end && start + kKeys > steps.common_end) || (kSpans && start < steps.common_first) ||
                         (may_cross_diagonal && start + kKeys > work.first_query + group * 64 + 1);
    if (!at_edge) return;
    INGOT_EACH (row, kRows) {
      const int own_end = kSplit > 1 ? min_of(visible.end[row], steps.end) : visible.end[row];
      const int end = (kCausal ? min_of(own_end, visible.query + row * 8 + 1) : own_end) - first_key;
      const int first = visible.first[row] - first_key;
      INGOT_EACH (i, kKeys / 4) {
        const int key = i / 2 * 8 + i % 2;
        if (key >= end || (kSpans && key < first)) scores[i / 2 * 4 + row * 2 + i % 2] = -INFINITY;
      }
    }
  }

  INGOT_DEVICE float exponent_factor(bool biased) const { return biased ? quick::kLog2E : scale_ * quick::kLog2E; }

  // Turns scores into exponentials, and gives the factor by which each row's earlier output shrinks.
  INGOT_DEVICE void exponentiate(Scores& scores, Running& running, float (&shrink)[2], bool biased) const {
    const float factor = exponent_factor(biased);
    INGOT_EACH (row, kRows) {
      float peak = running.peak[row];
      INGOT_EACH (i, kKeys / 8) peak = fmaxf(peak, fmaxf(scores[4 * i + 2 * row], scores[4 * i + 2 * row + 1]));
      peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, 1));
      peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, 2));
      const float base = peak == -INFINITY ? 0 : peak;
      shrink[row] = quick_exp2((running.peak[row] - base) * factor);
      running.peak[row] = peak;
      float sums[2] = {running.sum[row] * shrink[row], 0};
      // A mask's lowest float would overflow if it were scaled before the subtraction.
      if (biased)
        INGOT_EACH (i, kKeys / 4) scores[i / 2 * 4 + row * 2 + i % 2] -= base;
      const float offset = biased ? -0.0F : -base * factor;
      INGOT_EACH (i, kKeys / 4) {
        float& score = scores[i / 2 * 4 + row * 2 + i % 2];
        score = quick_exp2(fmaf(score, factor, offset));
        sums[i % 2] += score;
      }
      running.sum[row] = sums[0] + sums[1];
    }
  }

  static INGOT_DEVICE void round_weights(const Scores& scores, Weights& weights) {
    if constexpr (kBytes == 4) {
      INGOT_EACH (i, kKeys / 2)
        asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(weights[i / 4][i % 4]) : "f"(scores[i / 4 * 4 + i % 2 * 2 + i / 2 % 2]));
    } else {
      INGOT_EACH (i, kKeys / 4)
        weights[i / 4][i % 4] = i % 2 < kRows ? round_pair<Element>(scores[2 * i], scores[2 * i + 1]) : 0;
    }
  }

  // Each step's softmax runs while the tensor cores multiply the previous step's weights by its values.
  template <class Reads>
  INGOT_DEVICE void consume(int warp, Reads reads, Element* out) const {
    const int group = warp / 4;
    Ring<kSlots> ring;
    for_each_work([&](Work work) {
      const int query = work.first_query + warp * 16 + static_cast<int>(threadIdx.x % 32 / 4);
      Scores scores;
      Weights weights;
      Output output = {};
      Running running;
      float shrink[2];

      const Visible visible = visible_to(work, query, reads);
      if constexpr (kThin) finish_computing(reinterpret_cast<uintptr_t>(place_of(work, query, reads, out)));
      filled(work.query_slot()).wait(work.place.lap);
      const Steps steps = steps_of<Reads>(work, kSpans ? shared_span(work) : all_keys());
      const bool biased = is_biased(steps);
      const int first_slot = start_scores(scores, ring, work, group);
      wait_for_products<0>();
      pin_registers(scores);
      release(first_slot);
      if (steps.count == 1) release(work.query_slot());
      mask(scores, work, steps, visible, steps.count - 1, true, group, reads);
      exponentiate(scores, running, shrink, biased);
      round_weights(scores, weights);
      if constexpr (kThin) finish_computing(bit_cast<uint32_t>(running.sum[0]));

#pragma unroll 1
      for (int step = steps.count - 2; !kThin && step >= 0; --step) {
        const int key_slot = start_scores(scores, ring, work, group);
        const int value_slot = start_output(output, weights, ring);
        wait_for_products<1>();
        pin_registers(scores);
        release(key_slot);
        if (step == 0) release(work.query_slot());
        mask(scores, work, steps, visible, step, false, group, reads);
        exponentiate(scores, running, shrink, biased);
        wait_for_products<0>();
        pin_registers(output);
        pin_registers(weights);
        release(value_slot);
        INGOT_EACH (i, kUsedHead / 2) output[i] *= shrink[i / 2 % 2];
        round_weights(scores, weights);
      }
      const int last_slot = start_output(output, weights, ring);
      wait_for_products<0>();
      pin_registers(output);
      release(last_slot);
      if (kSplit == 1 || (warp == 0 && gather_parts(output, running, exponent_factor(biased))))
        write_rows(output, running, exponent_factor(biased), work, query, reads, out);
    });
  }

  // Combines the cluster's results in a fixed order. Returns whether this block now holds the whole.
  INGOT_DEVICE bool gather_parts(Output& output, Running& running, float factor) const {
    const Barrier landed = filled(kBarriers - 1);
    const uint32_t rank = blockIdx.x % kSplit;
    const auto place = [&](int part, int i) { return part_address(part) + (i * 32 + threadIdx.x) * 16; };
    if (rank > 0) {
      INGOT_EACH (i, kUsedHead / 16)
        send(place(rank, i), landed, 0, {output[8 * i], output[8 * i + 1], output[8 * i + 4], output[8 * i + 5]});
      send(place(rank, kUsedHead / 16), landed, 0, {running.peak[0], running.sum[0], 0, 0});
      return false;
    }
    if (threadIdx.x == 0) landed.arrive_expecting((kSplit - 1) * kPartBytes);
    landed.wait(0);
    INGOT_EACH (other, kSplit - 1) {
      const float2 theirs = load_shared_pair(place(other + 1, kUsedHead / 16));
      const float peak = fmaxf(running.peak[0], theirs.x);
      const float base = peak == -INFINITY ? 0 : peak;
      const float own_share = quick_exp2((running.peak[0] - base) * factor);
      const float their_share = quick_exp2((theirs.x - base) * factor);
      running.peak[0] = peak;
      running.sum[0] = running.sum[0] * own_share + theirs.y * their_share;
      INGOT_EACH (i, kUsedHead / 8) {
        const float2 pair = load_shared_pair(place(other + 1, i / 2) + i % 2 * 8);
        output[4 * i] = output[4 * i] * own_share + pair.x * their_share;
        output[4 * i + 1] = output[4 * i + 1] * own_share + pair.y * their_share;
      }
    }
    return true;
  }

  // Where a lane's first results of a query go.
  static INGOT_DEVICE int first_column() {
    const int lane = static_cast<int>(threadIdx.x % 4);
    return kBytes == 4 ? 2 * lane : lane % 2 * 8 + lane / 2 * 4;
  }
  template <class Reads>
  INGOT_DEVICE Element* place_of(Work work, int query, Reads reads, Element* out) const {
    i64 token = i64{work.batch} * sizes_.queries + query;
    if constexpr (Reads::kIsPaged) token = reads.first_token(work.batch) + query;
    return out + (token * sizes_.heads + work.head) * sizes_.value_size + first_column();
  }

  template <class Reads>
  INGOT_DEVICE void write_rows(const Output& output, Running running, float factor, Work work, int query, Reads reads,
                               Element* out) const {
    INGOT_EACH (row, kRows) {
      float sum = running.sum[row];
      sum += __shfl_xor_sync(~0U, sum, 1);
      sum += __shfl_xor_sync(~0U, sum, 2);
      int queries = sizes_.queries;
      if constexpr (Reads::kIsPaged) {
        sum += reads.sink_share(work.head, running.peak[row] * factor);
        queries = reads.tokens(work.batch);
      }
      const float scale = Config::kEmptyRowsAreZero && sum == 0 ? 0 : quick_reciprocal(sum);
      write_row(output, row, scale, place_of(work, query + row * 8, reads, out), query + row * 8 < queries);
    }
  }

  INGOT_DEVICE void write_row(const Output& output, int row, float scale, Element* to, bool exists) const {
    if constexpr (kBytes == 4) {
      INGOT_EACH (i, kUsedHead / 8) {
        const float* own = &output[4 * i + 2 * row];
        if (exists && 8 * i < sizes_.value_size)
          *reinterpret_cast<float2*>(to + 8 * i) = {own[0] * scale, own[1] * scale};
      }
    } else {
      const bool is_even = threadIdx.x % 2 == 0;
      uint64_t fours[kUsedHead / 16];
      INGOT_EACH (i, kUsedHead / 16) {
        const float* own = &output[8 * i + 2 * row];
        const uint32_t left = round_pair<Element>(own[0] * scale, own[1] * scale);
        const uint32_t right = round_pair<Element>(own[4] * scale, own[5] * scale);
        // Neighbours trade a pair, so that each writes 8 bytes and the four together a whole sector.
        const uint32_t traded = __shfl_xor_sync(~0U, is_even ? right : left, 1);
        asm("mov.b64 %0, {%1, %2};" : "=l"(fours[i]) : "r"(is_even ? left : traded), "r"(is_even ? traded : right));
      }
      INGOT_EACH (i, kUsedHead / 16) {
        if (exists && 16 * i + first_column() < sizes_.value_size) *reinterpret_cast<uint64_t*>(to + 16 * i) = fours[i];
      }
    }
  }

  AttentionSizes sizes_;
  float scale_;
  int tiles_;
  uint32_t queries_;
};

}  // namespace ingot_device
