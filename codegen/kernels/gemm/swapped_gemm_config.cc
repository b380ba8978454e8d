#include "codegen/kernels/gemm/swapped_gemm_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

constexpr int kOutputs = SwappedConfig::kOutputs;

double rounded_up(int64_t a, int64_t b) { return std::ceil(static_cast<double>(a) / static_cast<double>(b)); }

double tile_count(const GemmProblem& problem, const SwappedConfig& config) {
  return static_cast<double>(problem.batches) * rounded_up(problem.rows, config.rows) *
         rounded_up(problem.columns, kOutputs);
}

int weight_bytes(const SwappedConfig& config, const SwappedFormat& format) {
  const int groups = format.group == 0 ? 0 : std::max(config.depth / format.group, 1);
  return kOutputs * (format.weight_bytes_of(config.depth) + groups * format.factor_bytes);
}

// Gives the ring all the shared memory that is left. The kernel asserts that the sum is enough.
bool fit_stages(SwappedConfig& config, const SwappedFormat& format, const Target& target) {
  constexpr int kMostStages = 16;
  const int stage_bytes =
      (config.rows * config.depth * format.row_element_bytes + weight_bytes(config, format) + 1023) / 1024 * 1024;
  const int rest = 8 * (config.split > 1 ? config.rows * 64 : 1024) + 1024 + 512;
  config.stages = static_cast<int>(
      std::min<int64_t>((target.shared_bytes_each(config.resident) - rest) / stage_bytes, kMostStages));
  config.shared_bytes = config.stages * stage_bytes + rest;
  return config.stages >= 3;
}

bool can_run(const SwappedConfig& config, const GemmProblem& problem, const SwappedFormat& format,
             const Target& target) {
  const int row_bytes = format.weight_bytes_of(config.depth);
  if (format.widens() ? row_bytes > 128 : row_bytes != 128) return false;
  if (format.group % config.depth != 0 && config.depth % format.group != 0) return false;
  // Codes that are multiplied as they are have two sets of sums.
  const int sums = config.rows / (format.row_element_bytes == 1 ? 1 : 2);
  if (sums > (config.resident == 1 ? 128 : (config.resident == 2 ? 32 : 16))) return false;
  if (config.rows > 16 && problem.most_rows <= config.rows / 2) return false;
  return config.split == 1 ||
         (config.split <= format.depth / config.depth &&
          tile_count(problem, config) * config.split <= std::max(config.resident, 2) * target.multiprocessors);
}

// In cycles.
double estimate(const GemmProblem& problem, const SwappedConfig& config, const SwappedFormat& format,
                const Target& target) {
  const WgmmaRates& rates = target.wgmma_rates;
  const double blocks = tile_count(problem, config) * config.split;
  const double usable = target.multiprocessors_for(config.split);
  const double waves = std::ceil(blocks / usable);
  const double together = std::min<double>(waves, config.resident);
  const double steps = rounded_up(format.depth, int64_t{config.depth} * config.split);

  // Measured on an H100: widening does not hide behind the products, but adds to them.
  const double widen = format.widens() ? 80 + config.depth * (format.widens_cheaply ? 3.2 : 5.5) : 0;
  const double multiply =
      (format.widens() ? 1 : 1.15) * config.depth * format.row_element_bytes / 16 * std::max(config.rows / 2, 16);
  const double rows_copied = std::min<double>(config.rows, static_cast<double>(problem.rows));
  const double bytes = rows_copied * config.depth * format.row_element_bytes + weight_bytes(config, format);
  const double copy =
      bytes * std::max(1 / rates.bytes_per_cycle_of_one, std::min(blocks, usable) / rates.bytes_per_cycle_of_l2);
  const double step = std::max({widen + multiply, copy, rates.copy_latency / config.stages / together});

  const double epilogue = 300 + 16.0 * config.rows + (config.split > 1 ? 200 * config.split + 12 * config.rows : 0);
  // Blocks that start beside the last kernel's are spread unevenly, the more so the more room there is.
  // Clusters that find no room wait for a whole tile's time.
  const bool is_crowded = (config.resident == 3 && waves < 3) || (config.split > 1 && waves > config.resident);
  const double crowding = is_crowded ? 1.3 : 1;
  const double products = crowding * waves * steps * step + waves / together * epilogue;
  const double streaming = static_cast<double>(problem.batches * problem.columns * format.depth) * format.weight_bits /
                           8 / rates.bytes_per_cycle_of_memory;
  // A kernel that fills its multiprocessors keeps the next from starting early.
  const double start = waves >= config.resident ? 600 : 0;
  return start + std::max(products, streaming) + std::min(products, streaming) / 4;
}

}  // namespace

std::string SwappedConfig::name() const {
  return fmt::format("{}x{}{}_resident{}", rows, depth, split > 1 ? fmt::format("_split{}", split) : "", resident);
}

std::vector<SwappedConfig> swapped_candidates(const GemmProblem& problem, const SwappedFormat& format,
                                              const Target& target) {
  std::vector<SwappedConfig> usable;
  for (const int rows : {16, 32, 64, 128, 256}) {
    for (const int depth : {128, 256, 64}) {
      for (const int split : {1, 2, 4, 8}) {
        for (const int resident : {3, 2, 1}) {
          SwappedConfig config{rows, depth, split, resident};
          const bool is_sensible = resident > 1 || rows >= 64;
          if (is_sensible && can_run(config, problem, format, target) && fit_stages(config, format, target))
            usable.push_back(config);
        }
      }
    }
  }
  std::ranges::stable_sort(usable, {},
                           [&](const SwappedConfig& config) { return estimate(problem, config, format, target); });
  return usable;
}

}  // namespace ingot
