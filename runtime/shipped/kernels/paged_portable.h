// Paged attention for any type and target. A warp takes a row: its lanes share out the keys, and then a value's parts.
#pragma once

#include "paged_layer.h"

namespace ingot_device {

template <class Config, class Sink, class Q>
INGOT_DEVICE void attend_row(const PagedLayer<Config, Sink>& layer, const PagedUnit& unit, Q q,
                             typename Config::Element* out, float* partials) {
  using Element = typename Config::Element;
  constexpr int kChunk = 16 / sizeof(Element);
  constexpr int kOwn = (Config::kValueSize + kWarpSize - 1) / kWarpSize;
  __shared__ float query[Config::kKeySize];
  __shared__ float weights[kWarpSize];
  const auto lane = static_cast<int>(threadIdx.x);
  const int row = unit.first_row;
  for (int i = lane; i < Config::kKeySize; i += kWarpSize) {
    const Chunk from = q(0, layer.head_of(unit, row), layer.token_of(unit, row), i / kChunk);
    query[i] = from.present ? widen(static_cast<const Element*>(from.address)[i % kChunk]) : 0;
  }
  float output[kOwn] = {};
  float peak = -INFINITY;
  float sum = 0;
  for (int first = unit.first_key; first < unit.end_key; first += kWarpSize) {
    __syncthreads();
    float score = -INFINITY;
    if (layer.sees(unit, row, first + lane)) {
      const auto* key = layer.key_at(unit, first + lane);
      float product = 0;
      for (int i = 0; i < Config::kKeySize; i += kChunk) {
        const auto some = load<kChunk>(key + i);
        INGOT_EACH (j, kChunk) product += query[i + j] * widen(some.at[j]);
      }
      score = layer.capped(product * layer.scale) * quick::kLog2E;
    }
    const float new_peak = reduce_lanes<kWarpSize>(Max<float>{op::maximum(peak, score)}).result();
    const float base = new_peak == -INFINITY ? 0 : new_peak;
    const float shrink = quick_exp2(peak - base);
    peak = new_peak;
    weights[lane] = quick_exp2(score - base);
    sum = sum * shrink + weights[lane];
    __syncthreads();
    INGOT_EACH (i, kOwn) output[i] *= shrink;
#pragma unroll 8
    for (int j = 0; j < min_of(kWarpSize, unit.end_key - first); ++j) {
      const auto* value = layer.value_at(unit, first + j);
      INGOT_EACH (i, kOwn) output[i] += weights[j] * widen(value[min_of(i * kWarpSize + lane, Config::kValueSize - 1)]);
    }
  }
  sum = reduce_lanes<kWarpSize>(Sum<float>{sum}).result();
  layer.finish_row(unit, row, lane == 0, peak, sum, out, partials, [&](auto* to, float scale) {
    INGOT_EACH (i, kOwn) {
      const float result[] = {output[i] * scale};
      if (i * kWarpSize + lane < Config::kValueSize) store(to + i * kWarpSize + lane, result);
    }
  });
  __syncthreads();
}

// Blocks are one warp. `q` takes (batch, head, token, chunk) and gives a Chunk.
template <int Tokens, class Config, class Sink, class Q>
INGOT_DEVICE void attend_portably(const PagedLayer<Config, Sink>& layer, step::List list, Q q,
                                  typename Config::Element* out, float* partials) {
  let_next_kernel_start();
  wait_for_earlier_kernels();
  layer.template for_each_unit<Tokens, 1>(list,
                                          [&](const PagedUnit& unit) { attend_row(layer, unit, q, out, partials); });
}

}  // namespace ingot_device
