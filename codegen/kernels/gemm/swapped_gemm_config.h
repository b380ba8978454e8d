// The configurations of runtime/shipped/kernels/hopper_swapped_gemm.cuh, and the model that ranks them with no GPU.
#pragma once

#include "codegen/kernels/gemm/gemm_problem.h"

namespace ingot {

// How the operands lie in memory.
struct SwappedFormat {
  int weight_bits;
  int row_element_bytes;
  int64_t depth;
  int group = 0;         // The columns that share a scale, or 0 for plain weights.
  int factor_bytes = 0;  // Of a scale and a zero.
  bool widens_cheaply = false;

  bool widens() const { return weight_bits < 8 * row_element_bytes; }
  int weight_bytes_of(int columns) const { return columns * weight_bits / 8; }
};

struct SwappedConfig {
  static constexpr int kOutputs = 128;

  int rows;
  int depth;  // Of a step.
  int split;
  int resident;  // Blocks on one multiprocessor.
  int stages = 0;
  int shared_bytes = 0;

  std::string name() const;
  bool replaces(const SwappedConfig& other) const { return name() == other.name(); }
  bool moves_registers() const { return resident == 1; }
  int threads() const { return moves_registers() ? 384 : 288; }
};

// The most promising first.
std::vector<SwappedConfig> swapped_candidates(const GemmProblem& problem, const SwappedFormat& format,
                                              const Target& target);

}  // namespace ingot
