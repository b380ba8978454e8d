// The first and the last launch of a paged attention: new keys go into their pages, and split results are merged.
#pragma once

#include "paged_layer.h"

namespace ingot_device {

// A thread for each 16 bytes. `source` takes (batch, head, token, chunk) and gives a Chunk.
template <class Config, int Size, class Source>
INGOT_DEVICE void append_chunk(Source source, Cached<Config>* cache, const i32* slots, int tokens, unsigned index) {
  using Element = typename Config::Element;
  constexpr int kCount = 16 / sizeof(Element);
  constexpr int kChunks = Size / kCount;
  using Bits = Words<kCount * sizeof(*cache)>;
  const auto token = static_cast<int>(index / kChunks / Config::kKeyHeads);
  const auto head = static_cast<int>(index / kChunks % Config::kKeyHeads);
  const auto chunk = static_cast<int>(index % kChunks);
  const int slot = token < tokens ? slots[token] : -1;
  const int place = slot & (step::kPageTokens - 1);
  // A page's other places get zeros when it is started: a stale NaN there would survive a weight of zero.
  const bool starts_page = slot >= 0 && place <= token && slots[token - place] == slot - place;
  const bool clears_rest = starts_page && (token + 1 == tokens || slots[token + 1] != slot + 1);
  wait_for_earlier_kernels();
  if (slot < 0) return;
  auto* column = reinterpret_cast<Bits*>(page_start<Config, Size>(cache, slot / step::kPageTokens, head)) + chunk;
  const Chunk from = source(0, head, token, chunk);
  const auto given = from.present ? load<kCount>(static_cast<const Element*>(from.address)) : Pack<Element, kCount>{};
  // What is too large for e4m3 becomes a NaN, and so its request's error.
  Pack<Cached<Config>, kCount> kept;
  INGOT_EACH (i, kCount) kept.at[i] = convert<Cached<Config>>(given.at[i]);
  column[place * kChunks] = bit_cast<Bits>(kept);
  for (int later = place + 1; clears_rest && later < step::kPageTokens; ++later) column[later * kChunks] = Bits{};
}

// The first `key_blocks` blocks take the keys.
template <class Config, class K, class V>
INGOT_DEVICE void append_to_cache(K k, V v, Cached<Config>* keys, Cached<Config>* values, const i32* slots, int tokens,
                                  unsigned key_blocks) {
  let_next_kernel_start();
  if (blockIdx.x < key_blocks) {
    append_chunk<Config, Config::kKeySize>(k, keys, slots, tokens, blockIdx.x * blockDim.x + threadIdx.x);
  } else {
    append_chunk<Config, Config::kValueSize>(v, values, slots, tokens,
                                             (blockIdx.x - key_blocks) * blockDim.x + threadIdx.x);
  }
}

// A thread for each four values. Parts are added in order, so results repeat bit for bit.
template <class Config, class Sink>
INGOT_DEVICE void merge_parts(const PagedLayer<Config, Sink>& layer, const float* partials,
                              typename Config::Element* out) {
  constexpr unsigned kRuns = Config::kValueSize / 4;
  constexpr int kTogether = 24;
  let_next_kernel_start();
  const step::List list = layer.tables.header().splits;
  for (unsigned index = blockIdx.x * blockDim.x + threadIdx.x; index < list.count * Config::kHeads * kRuns;
       index += gridDim.x * blockDim.x) {
    // The weights have pushed the tables out of the cache, so this is asked for while the kernel before still runs.
    const step::Split split = layer.tables.template at<step::Split>(list.start)[index / kRuns / Config::kHeads];
    wait_for_earlier_kernels();
    const auto head = static_cast<int>(index / kRuns % Config::kHeads);
    const auto column = static_cast<int>(index % kRuns) * 4;
    float merged[4] = {};
    float peak = -INFINITY;
    float sum = 0;
    for (int first = 0; first < split.parts; first += kTogether) {
      Pack<float, 4> values[kTogether];
      float logs[kTogether];
      float new_peak = peak;
      INGOT_EACH (i, kTogether) {
        const int row = split.partial + min_of(first + i, split.parts - 1) * split.stride;
        const float* partial = partials + (row * Config::kHeads + head) * kPartialFloats<Config>;
        values[i] = load<4>(partial + column);
        logs[i] = first + i < split.parts ? partial[Config::kValueSize] : -INFINITY;
        new_peak = fmaxf(new_peak, logs[i]);
      }
      const float base = new_peak == -INFINITY ? 0 : new_peak;
      const float shrink = quick_exp2(peak - base);
      peak = new_peak;
      sum *= shrink;
      INGOT_EACH (j, 4) merged[j] *= shrink;
      INGOT_EACH (i, kTogether) {
        const float weight = quick_exp2(logs[i] - base);
        sum += weight;
        INGOT_EACH (j, 4) merged[j] += weight * values[i].at[j];
      }
    }
    const float scale = split.parts == 0 ? 0 : 1 / (sum + layer.sink_share(head, peak));
    INGOT_EACH (j, 4) merged[j] *= scale;
    store(out + (i64{split.token} * Config::kHeads + head) * Config::kValueSize + column, merged);
  }
  // The launch must not end before the one before it.
  wait_for_earlier_kernels();
}

}  // namespace ingot_device
