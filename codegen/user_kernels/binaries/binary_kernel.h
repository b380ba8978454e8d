// What a GPU binary of either vendor records of a kernel.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

using Extent = std::array<int, 3>;

struct BinaryKernel {
  std::string symbol;
  std::vector<int> parameter_bytes;
  std::vector<bool> parameter_is_pointer;  // Empty where the binary does not say, as a cubin does not.
  std::optional<Extent> block;             // The only one that it may have.
  std::optional<Extent> cluster;           // Likewise.
  int64_t most_threads = 0;                // Zero where it has no launch bound.
  int registers = 0;                       // Zero where the launch bound already allows for them.
  int64_t stack_bytes = 0;                 // Of each thread; spilled registers go there.
  int64_t static_shared_bytes = 0;
  int warp_size = 32;
};

}  // namespace ingot
