#include "codegen/user_kernels/launches/geometry.h"

#include "codegen/support/text.h"

namespace ingot {
namespace {

int64_t volume(Extent extent) { return int64_t{extent[0]} * extent[1] * extent[2]; }

std::vector<const Setting*> three_axes(const Setting& list) {
  const std::vector<const Setting*> axes = list.items();
  list.expect(!axes.empty() && axes.size() <= 3, "'{}' must have one to three sizes", list.key);
  return axes;
}

// Where the kernel fixes the extent, the plan may leave it out but not contradict it.
Extent read_extent(const Setting& launch, const char* key, const std::optional<Extent>& fixed, const UserKernel& kernel,
                   const Scope& scope) {
  const Setting* given = launch.find(key);
  if (given == nullptr) return fixed.value_or(Extent{1, 1, 1});
  Extent extent = {1, 1, 1};
  size_t axis = 0;
  for (const Setting* size : three_axes(*given)) extent[axis++] = static_cast<int>(scope.fixed(*size, 1, 1 << 16));
  given->expect(extent == fixed.value_or(extent), "the {} is [{}], but {} was compiled for [{}]", key, join(extent),
                kernel.name, join(fixed.value_or(extent)));
  return extent;
}

Extent read_block(const Setting& launch, const UserKernel& kernel, const Scope& scope, const Target& target) {
  const BinaryKernel& limits = kernel.limits;
  const Setting& where = limits.block && launch.find("block") == nullptr ? launch : launch.at("block");
  const Extent block = read_extent(launch, "block", limits.block, kernel, scope);
  const int64_t threads = volume(block);
  where.expect(limits.most_threads == 0 || threads <= limits.most_threads,
               "the block has {} threads, but the launch bound of {} is {}", threads, kernel.name, limits.most_threads);
  where.expect(threads <= target.largest_block && block[2] <= 64,
               "the block is [{}], but it may have at most {} threads, and 64 along z", join(block),
               target.largest_block);
  where.expect(threads * limits.registers <= target.registers,
               "the block has {} threads, but {} needs {} registers for each, and a block has {}", threads, kernel.name,
               limits.registers, target.registers);
  return block;
}

std::array<Expr, 3> read_grid(const Setting& given, Extent cluster, bool counts_clusters, const Scope& scope,
                              const Target& target) {
  std::array<Expr, 3> grid = {1, 1, 1};
  const std::vector<const Setting*> axes = three_axes(given);
  for (size_t axis = 0; axis < 3; ++axis) {
    grid[axis] = (axis < axes.size() ? scope.integer(*axes[axis]) : 1) * (counts_clusters ? cluster[axis] : 1);
    given.expect(grid[axis].range().high >= 0 && grid[axis].range().low <= target.grid_limit[axis],
                 "the grid has {} blocks on axis {}, expected 0 to {}", excerpt(format_as(grid[axis])), axis,
                 target.grid_limit[axis]);
    given.expect(mod(grid[axis], cluster[axis]).range().low == 0,
                 "the grid has {} blocks on axis {}, which the cluster's {} does not divide",
                 excerpt(format_as(grid[axis])), axis, cluster[axis]);
  }
  return grid;
}

}  // namespace

Geometry read_geometry(const Setting& launch, const UserKernel& kernel, const Scope& scope, const Target& target) {
  Geometry geometry{.block = read_block(launch, kernel, scope, target),
                    .cluster = read_extent(launch, "cluster", kernel.limits.cluster, kernel, scope),
                    .shared_bytes = kernel.program ? kernel.program->shared_bytes : 0,
                    .cooperative = launch.flag("cooperative") || (kernel.program && kernel.program->cooperative)};
  const Setting& cluster = launch.find("cluster") != nullptr ? launch.at("cluster") : launch;
  cluster.expect(volume(geometry.cluster) == 1 || target.has_clusters, "{} has no clusters; cuda:sm_90a and later have",
                 target.name);
  cluster.expect(volume(geometry.cluster) <= target.largest_cluster, "a cluster may have at most {} blocks",
                 target.largest_cluster);
  launch.expect(!geometry.cooperative || !kernel.source, "{} runs one block at a time, so it has no cooperative launch",
                target.name);
  geometry.grid = read_grid(launch.at("grid"), geometry.cluster, kernel.program.has_value(), scope, target);

  const Setting* shared = launch.find("shared");
  if (shared != nullptr) {
    shared->expect(!kernel.program, "Triton decides a kernel's shared memory; leave 'shared' out");
    geometry.shared_bytes = scope.integer(*shared);
  }
  const int64_t room = target.shared_bytes - kernel.limits.static_shared_bytes;
  const Range range = geometry.shared_bytes.range();
  (shared != nullptr ? *shared : launch)
      .expect(range.high >= 0 && range.low <= room,
              "{} is given {} bytes of dynamic shared memory, but {} has room for {}", kernel.name,
              excerpt(format_as(geometry.shared_bytes)), target.name, room);
  return geometry;
}

}  // namespace ingot
