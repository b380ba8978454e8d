#include "codegen/kernels/gemm/hopper_gemm_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace ingot {
namespace {

constexpr int kManySteps = 64;
constexpr int64_t kSmallPartOfL2 = 8 << 20;

int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

int64_t tile_count(const GemmProblem& problem, const GemmConfig& config) {
  return problem.batches * ceil_div(problem.rows, int64_t{config.tile_m} * config.multicast) * config.multicast *
         ceil_div(problem.columns, config.tile_n);
}

// Each band reads all of B. Where that comes from memory, a band is as tall as L2 can keep its rows of A.
int band_rows(const GemmProblem& problem, const GemmConfig& config) {
  constexpr int64_t kUsual = 2048;
  const int64_t kept = config.has_small_b ? 0 : kSmallPartOfL2 / (problem.steps * 128);
  return static_cast<int>(std::clamp(kept / kUsual * kUsual, kUsual, 4 * kUsual));
}

// Only deep products are cut into parts, and those gain nothing from windows.
bool can_window(const GemmProblem& problem, const GemmConfig& config) {
  return config.moves_registers() && config.most_parts == 1 &&
         std::has_single_bit(static_cast<unsigned>(config.tile_m)) && problem.windowed_rows >= config.tile_m &&
         problem.windowed_columns >= config.tile_n + 7;
}

// Gives the ring all the shared memory that is left. The kernel asserts that the sum is enough.
bool fit_stages(GemmConfig& config, const GemmProblem& problem, int halo, const Target& target) {
  constexpr int kMostStages = 16;
  constexpr int kBarrierBytes = 512;
  config.rows_a =
      config.tile_m == 64 ? static_cast<int>(std::min<int64_t>(64, ceil_div(problem.most_rows, 8) * 8)) : config.tile_m;
  if (config.shared_taps > 1) config.rows_a = static_cast<int>(ceil_div(config.tile_m + halo, 8) * 8);
  const int units = config.tile_m / (config.ping_pong ? 1 : config.groups) / 32 * (config.tile_n / 32);
  const int staged_units = config.split_k > 1 ? static_cast<int>(ceil_div(units, config.split_k)) * config.split_k
                                              : (problem.has_aligned_rows ? 0 : 2);
  const int stage_bytes = (config.rows_a + config.shared_taps * config.tile_n) * 128;
  // An instruction reads 64 rows of A, however few are copied.
  const int staging = std::max(4 * config.groups * 1024 * staged_units, config.tile_m * 128 - stage_bytes);
  const int64_t budget = target.shared_bytes_each(config.shares_multiprocessor ? 2 : 1);
  const int64_t fitting = (budget - staging - kBarrierBytes) / stage_bytes;
  const bool one_tile_each = tile_count(problem, config) <= target.multiprocessors || config.split_k > 1;
  const int64_t useful = one_tile_each ? std::max<int64_t>(ceil_div(problem.steps, config.split_k), 2) : kMostStages;
  config.stages = static_cast<int>(std::min<int64_t>({fitting, useful, kMostStages}));
  config.has_small_b = problem.columns * problem.steps * config.shared_taps * 128 <= kSmallPartOfL2;
  config.band_rows = band_rows(problem, config);
  config.is_windowed = can_window(problem, config);
  config.keeps_apart = config.shares_multiprocessor && config.has_small_b && problem.rows > 16 &&
                       tile_count(problem, config) * config.split_k <= target.multiprocessors_for(config.cluster());
  GemmProblem largest = problem;
  largest.rows = std::clamp<int64_t>(problem.most_rows, problem.rows, INT32_MAX);
  config.takes_one_tile = config.split_k > 1 || (config.shares_multiprocessor &&
                                                 tile_count(largest, config) <= int64_t{2} * target.multiprocessors);
  config.shared_bytes = config.stages * stage_bytes + staging + kBarrierBytes;
  return fitting >= 3;
}

bool can_sum(const GemmConfig& config, Summing summing) {
  constexpr int kMostSums = 192;
  if (summing == Summing::kExactIntegers) return config.split_k == 1;
  // While one warpgroup adds, the other must be multiplying.
  return summing == Summing::kPlain ||
         (!config.ping_pong && (config.tile_m / config.groups / 64 + 1) * config.tile_n / 2 <= kMostSums);
}

// How many parts each tile of the last wave has.
int64_t last_parts(const GemmProblem& problem, const GemmConfig& config, const Target& target) {
  const int64_t left = tile_count(problem, config) % target.multiprocessors;
  return left == 0 ? 1 : std::min<int64_t>(target.multiprocessors / left, config.most_parts);
}

// In cycles. The kernel's own costs are fitted to the same timings as the target's rates.
double estimate(const GemmProblem& problem, const GemmConfig& config, const WindowFacts& facts, Summing summing,
                const Target& target) {
  const WgmmaRates& rates = target.wgmma_rates;
  const auto blocks = static_cast<double>(tile_count(problem, config) * config.split_k);
  const double usable = target.multiprocessors_for(config.cluster());
  const double waves = std::ceil(blocks / usable);
  const auto steps = static_cast<double>(ceil_div(problem.steps, config.split_k));

  const double slabs = config.tile_m / 64.0;
  const double issue =
      facts.slices * config.shared_taps * slabs * std::max(config.tile_n / 2.0, (64 + config.tile_n) / 4.0);
  const double multiply = summing == Summing::kPromoted ? issue + 165 : 1.2 * issue;
  const double rows_copied = std::min<double>(config.rows_a, static_cast<double>(problem.rows));
  const double bytes = (rows_copied + static_cast<double>(config.shared_taps * config.tile_n) / config.multicast) * 128;
  // Measured on an H100: one short wave is not held to L2's lasting rate.
  const bool is_burst = waves == 1 && config.shares_multiprocessor && config.split_k == 1 && steps <= 16;
  const double of_l2 = rates.bytes_per_cycle_of_l2 * (is_burst ? 1.4 : 1);
  const auto parts = static_cast<double>(last_parts(problem, config, target));
  const double copy = bytes * std::max(1 / rates.bytes_per_cycle_of_one, std::min(blocks * parts, usable) / of_l2);
  const bool paired = config.shares_multiprocessor && waves > 1;
  // A long product of many rows reaches the power limit, where even copies that are hidden cost time.
  const double power = problem.steps >= kManySteps && problem.rows >= 1024 ? copy / 16 : 0;
  // A ring that is filled again and again waits behind the next kernel's first loads.
  const double latency = rates.copy_latency * (config.keeps_apart && steps > 2 * config.stages ? 1.3 : 1);
  const double step =
      power + std::max({multiply, copy, std::max(rates.shortest_step, latency / config.stages) / (paired ? 2 : 1)});

  const double exchange = config.split_k > 1 ? 18 * slabs * config.tile_n + 200 * config.split_k : 0;
  // With two warpgroups to hide its latencies, a light epilogue takes only as long as its stores.
  const bool only_stores = config.moves_registers() && problem.has_aligned_rows && !problem.has_costly_epilogue;
  const double epilogue = (only_stores ? 5 : 10.5) * slabs * config.tile_n / config.split_k + exchange;
  const double tile =
      config.ping_pong || paired ? std::max(steps * step, (steps * step + epilogue) / 2) : steps * step + epilogue;
  // Each part stores its sums, and one reads them all. A last wave that is not cut has L2 to itself, and runs faster.
  const double joining = 3000 + (8 + 5 * parts) * slabs * config.tile_n + 0.1 * steps * step;
  const double products = (waves - 1) * tile + steps * step / parts + (config.most_parts > 1 ? joining : 0);
  const double streaming =
      static_cast<double>(problem.columns * problem.steps * config.shared_taps) * 128 / rates.bytes_per_cycle_of_memory;
  // A kernel that fills its multiprocessors keeps the next from starting early, and a cluster starts more slowly.
  const double start = (config.shares_multiprocessor ? 0 : 600) + (config.multicast > 1 ? 1500 : 0);
  // Unaligned rows are written in part sectors at each edge of a tile. FP8 gains from multicast only with many rows.
  const double edges = problem.columns % 8 != 0 && waves > 1 ? 1 + 24.0 / config.tile_n : 1;
  const double lockstep = summing == Summing::kPromoted && config.multicast > 1 && problem.rows <= 1024 ? 1.1 : 1;
  // Settles a near tie as measured: with 24 channels a deeper ring of smaller tiles wins, and with 16 or 32 it loses.
  const double shallow = facts.has_part_slice && config.ping_pong && config.stages <= 3 ? 1.03 : 1;
  const double total = start + std::max(products, streaming) + std::min(products, streaming) / 4 + epilogue;
  return edges * lockstep * shallow * total;
}

}  // namespace

std::string GemmConfig::name() const {
  return fmt::format("{}x{}{}{}{}{}{}{}", tile_m, tile_n, ping_pong ? "_pingpong" : "",
                     split_k > 1 ? fmt::format("_split{}", split_k) : "", multicast > 1 ? "_multicast" : "",
                     shares_multiprocessor ? "_half" : "", shared_taps > 1 ? "_halo" : "",
                     most_parts > 1 ? "_parts" : "");
}

std::vector<GemmConfig> gemm_candidates(const GemmProblem& problem, const std::optional<WindowFacts>& windows,
                                        Summing summing, const Target& target) {
  std::vector<GemmConfig> all;
  for (const int tile_m : {64, 128}) {
    for (const int tile_n : {32, 64, 96, 128}) {
      for (const int split_k : {1, 2, 4, 8}) {
        const GemmConfig config{tile_m, tile_n, tile_m / 64, false, split_k, 1, true};
        const bool worth_splitting = split_k <= problem.least_steps &&
                                     tile_count(problem, config) * split_k <= int64_t{2} * target.multiprocessors;
        const bool fits_registers = tile_m == 64 || tile_n <= 64;
        if (fits_registers && (split_k == 1 || worth_splitting)) all.push_back(config);
      }
    }
  }
  // Three warpgroups leave few registers for an epilogue, which matters least after a long product.
  const bool has_room_for_three =
      problem.steps >= kManySteps && !windows && summing == Summing::kPlain && !problem.has_costly_epilogue;
  for (const int multicast : {1, 2}) {
    for (const int tile_n : {64, 96, 128, 160, 192, 256}) {
      if (tile_n > 64) all.push_back({128, tile_n, 2, false, 1, multicast});
      if (tile_n <= 128) all.push_back({128, tile_n, 2, true, 1, multicast});
      if (tile_n >= 128 && tile_n != 160) all.push_back({64, tile_n, 2, true, 1, multicast});
      if (tile_n == 64 || tile_n == 128) all.push_back({256, tile_n, 2, false, 1, multicast});
      if (has_room_for_three && tile_n >= 96 && tile_n <= 192) all.push_back({192, tile_n, 3, false, 1, multicast});
    }
  }
  if (windows) all.insert(all.end(), {{128, 32, 2, true}, {256, 32, 2, true}, {256, 64, 2, true}});

  const WindowFacts facts = windows.value_or(WindowFacts{});
  GemmProblem with_halo = problem;
  with_halo.rows += static_cast<int64_t>(facts.padding_share * static_cast<double>(problem.rows));
  with_halo.steps /= facts.shared_taps;
  const auto as_seen_by = [&](const GemmConfig& config) -> const GemmProblem& {
    return config.shared_taps > 1 ? with_halo : problem;
  };
  for (size_t i = 0, count = all.size(); facts.shared_taps > 1 && i < count; ++i) {
    if (all[i].split_k == 1) all.emplace_back(GemmConfig(all[i])).shared_taps = facts.shared_taps;
  }

  // More parts shorten the products, and lengthen the adding.
  const int most_parts = std::min(static_cast<int>(std::sqrt(problem.least_steps / 2)), 8);
  for (size_t i = 0, count = all.size(); most_parts > 2 && summing == Summing::kPlain && i < count; ++i) {
    GemmConfig parted = all[i];
    parted.most_parts = most_parts;
    const bool can_part = parted.moves_registers() && !parted.ping_pong && parted.shared_taps == 1;
    if (can_part && last_parts(problem, parted, target) > 1) all.push_back(parted);
  }

  std::vector<GemmConfig> usable;
  for (GemmConfig config : all) {
    const bool wasteful =
        config.tile_m * config.multicast > 64 && problem.most_rows <= config.tile_m * config.multicast / 2;
    if (!wasteful && can_sum(config, summing) && fit_stages(config, as_seen_by(config), facts.halo, target))
      usable.push_back(config);
  }
  std::ranges::stable_sort(usable, {}, [&](const GemmConfig& config) {
    return estimate(as_seen_by(config), config, facts, summing, target);
  });
  return usable;
}

}  // namespace ingot
