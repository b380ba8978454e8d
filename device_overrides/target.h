// What the generator may assume of the hardware.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace ingot {

class DeviceOpOverrides;

// The instructions with which one warp multiplies small matrices.
enum class WarpMatrices : uint8_t { none, mma_sync, mfma };

// A second form of a target's kernels, which the driver compiles for newer GPUs.
struct PortableCode {
  std::string architecture;
};

// The three structs below rank a kernel's configurations, and never decide correctness. A device that has no
// measurements of its own keeps their values.

struct MemorySystem {
  int64_t cached_bytes = int64_t{48} << 20;  // What is larger comes from memory, not from L2.
  int cache_line_bytes = 128;
  int64_t bytes_in_flight = int64_t{6} << 20;  // What memory delivers in a little more than its latency under load.
};

// Of one multiprocessor, in cycles. These are an A100's published rates.
struct WarpMatrixRates {
  double products_per_cycle = 1024;
  double multiply_adds_per_cycle = 96;  // Of float32, beside the loads that feed them.
  double shared_bytes_per_cycle = 128;
  double copied_bytes_per_cycle = 36;
  double copy_latency = 700;
  double barrier = 60;
};

// In cycles, fitted to `ingot tune`'s timings of transformer layers on an H200.
struct WgmmaRates {
  double bytes_per_cycle_of_one = 63;  // Of one multiprocessor.
  double bytes_per_cycle_of_l2 = 4800;
  double bytes_per_cycle_of_memory = 2000;
  double copy_latency = 1300;
  double shortest_step = 260;
};

struct Target {
  std::string name;  // "cuda:sm_90a"
  std::string architecture;
  const DeviceOpOverrides* device = nullptr;
  int warp_size = 32;
  int largest_block = 1024;           // In threads.
  int registers = 65536;              // Of a multiprocessor, and the most that one block may have.
  int64_t shared_bytes = 0;           // The most that one block may have.
  int64_t portable_shared_bytes = 0;  // Likewise, on every GPU that runs the target's code.
  int reserved_shared_bytes = 0;      // What the system takes beside each block's own.
  int multiprocessors = 1;            // Of a typical part. It sizes grids and never decides correctness.
  std::array<int64_t, 3> grid_limit = {};
  bool has_tensor_maps = false;
  bool has_clusters = false;
  int largest_cluster = 1;   // In blocks, on the parts that allow the most.
  int portable_cluster = 1;  // Likewise, on every part.
  bool has_dependent_launch = false;
  bool has_wgmma = false;
  bool runs_blocks_in_turn = false;  // So that none may wait for a later one.
  WarpMatrices warp_matrices = WarpMatrices::none;
  bool has_tf32 = false;
  bool has_async_copies = false;  // To shared memory, with no stop in registers.
  std::optional<PortableCode> portable_code = {};
  // A typical part's peaks for memory and for 16-bit matrix products, for profiles; 0 where there is none.
  double bytes_per_microsecond = 0;
  double flops_per_microsecond = 0;
  double scalar_share_of_peak = 1.0 / 14;  // What float32 multiply-adds reach of that.
  MemorySystem memory = {};
  WarpMatrixRates warp_rates = {};
  WgmmaRates wgmma_rates = {};

  // Clusters cannot span groups of multiprocessors, so large ones leave some idle.
  double multiprocessors_for(int cluster) const { return cluster > 2 ? multiprocessors * 10.0 / 11 : multiprocessors; }
  // The shared memory that each of so many blocks on one multiprocessor may have.
  int64_t shared_bytes_each(int blocks) const {
    return (shared_bytes + reserved_shared_bytes) / blocks - reserved_shared_bytes;
  }
  // So much that two blocks do not fit on one.
  int shared_bytes_apart(int needed) const { return std::max(needed, static_cast<int>(shared_bytes_each(2)) + 128); }
};

}  // namespace ingot
