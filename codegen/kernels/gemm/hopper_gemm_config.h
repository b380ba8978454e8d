// The configurations of runtime/shipped/kernels/hopper_gemm.cuh, and the model that ranks them with no GPU.
#pragma once

#include <string>
#include <vector>

#include "codegen/kernels/gemm/gemm_problem.h"

namespace ingot {

struct GemmConfig {
  int tile_m, tile_n;
  int groups = 1;
  bool ping_pong = false;
  int split_k = 1;
  int multicast = 1;
  // Keeps to half a multiprocessor, so that the next kernel can start beside it and fetch its weights.
  bool shares_multiprocessor = false;
  int shared_taps = 1;
  // Into which each tile of the last wave may be cut along its depth.
  int most_parts = 1;

  int rows_a = 0;
  int stages = 0;
  int shared_bytes = 0;
  // All of B takes only a small part of L2.
  bool has_small_b = false;
  // It has no more blocks than multiprocessors, so two on one would hold up all the others.
  bool keeps_apart = false;
  // The grid covers every tile.
  bool takes_one_tile = false;
  // Unaligned rows are finished in aligned packs.
  bool is_windowed = false;
  // Tiles are taken down a band of so many rows, and then across it.
  int band_rows = 0;

  std::string name() const;
  // Whether it serves the fewer rows of another launch as well as that one's own configuration does.
  bool replaces(const GemmConfig& other) const {
    return name() == other.name() && rows_a == other.rows_a && is_windowed == other.is_windowed;
  }
  int cluster() const { return split_k * multicast; }
  int blocks_per_multiprocessor() const { return shares_multiprocessor ? 2 : 1; }
  bool moves_registers() const { return groups > 1 && !shares_multiprocessor; }
  int threads() const { return 128 * groups + (moves_registers() ? 128 : 32); }
};

// What a convolution adds to its problem.
struct WindowFacts {
  int slices = 4;  // Of 32 bytes in a step.
  // The taps that could share a copy of the windows, the rows by which that grows, and the share of rows that it adds.
  int shared_taps = 1;
  int halo = 0;
  double padding_share = 0;
  // The channels of those taps end inside a slice.
  bool has_part_slice = false;
};

// FP8's instructions keep few bits of a sum, so each step's is added to a second set of registers.
enum class Summing : uint8_t { kPlain, kPromoted, kExactIntegers };

// Those that can serve the problem, the most promising first.
std::vector<GemmConfig> gemm_candidates(const GemmProblem& problem, const std::optional<WindowFacts>& windows,
                                        Summing summing, const Target& target);

}  // namespace ingot
