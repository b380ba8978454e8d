#include "cuda_kernels.h"

#include "failure.h"

namespace ingot_runtime::cuda {
namespace {

constexpr Index kSharedWithoutAsking = Index{48} * 1024;
constexpr Index kLargestPortableCluster = 8;

Index volume(Dim3 size) { return size.x * size.y * size.z; }

// A part with few multiprocessors in each group, or a MIG slice, has no room for one.
bool allow_large_cluster(const Kernel& kernel, Handle function) {
  const auto narrow = [](Index size) { return static_cast<unsigned>(size); };
  const auto [x, y, z] = kernel.cluster;
  LaunchAttribute cluster{kLaunchCluster, {narrow(x), narrow(y), narrow(z)}};
  const Geometry one{
      {narrow(x), narrow(y), narrow(z)}, {narrow(kernel.block.x), narrow(kernel.block.y), narrow(kernel.block.z)}, 0};
  const LaunchConfig config{one, nullptr, &cluster, 1};
  check(driver().cuFuncSetAttribute(function, kFunctionLargeClusters, 1), "cuFuncSetAttribute", kernel.name);
  int at_once = 0;
  const Result result = driver().cuOccupancyMaxActiveClusters(&at_once, function, &config);
  if (result != kInvalidClusterSize) check(result, "cuOccupancyMaxActiveClusters", kernel.name);
  return result == 0 && at_once > 0;
}

}  // namespace

Kernels::Kernels(Span<Kernel> kernels, Index most_shared_bytes) : kernels_(kernels) {
  modules_.reserve(kernels.size);
  for (const Kernel& kernel : kernels) {
    Handle function = modules_.emplace_back(kernel).function;
    const int static_shared = modules_.back().static_shared_bytes;
    // The driver would set aside only what this kernel's own blocks need, and cannot add to that while they run.
    if (kernel.shares_multiprocessor)
      check(driver().cuFuncSetAttribute(function, kFunctionSharedPercent, 100), "cuFuncSetAttribute", kernel.name);
    const bool fits = volume(kernel.cluster) <= kLargestPortableCluster || allow_large_cluster(kernel, function);
    loaded_.push_back({function, most_shared_bytes - static_shared, kSharedWithoutAsking - static_shared, fits});
  }
}

void Kernels::prepare(const Launch& launch) {
  const Kernel& kernel = kernels_[launch.kernel];
  const Dim3 grid = launch.grid;
  Loaded& loaded = loaded_[launch.kernel];
  check_limits(kernel, launch, {INT32_MAX, 65535, 65535}, loaded.shared_limit);
  if (grid.x % kernel.cluster.x != 0 || grid.y % kernel.cluster.y != 0 || grid.z % kernel.cluster.z != 0) {
    refuse_launch(kernel, launch, "its cluster must divide the grid");
  }
  if (!loaded.cluster_fits)
    refuse_launch(kernel, launch,
                  concatenate("this GPU has no room for a cluster of ", volume(kernel.cluster), " blocks"));
  // The cap only ever rises, so other runners' launches stay valid.
  const std::scoped_lock lock(attribute_mutex_);
  if (launch.shared_bytes <= loaded.shared_allowed) return;
  check(driver().cuFuncSetAttribute(loaded.function, kFunctionMostDynamicShared, static_cast<int>(launch.shared_bytes)),
        "cuFuncSetAttribute", kernel.name);
  loaded.shared_allowed = launch.shared_bytes;
}

KernelNode Kernels::node_of(const Launch& launch) const {
  const auto narrow = [](Index size) { return static_cast<unsigned>(size); };
  const Dim3 block = kernels_[launch.kernel].block;
  const Geometry geometry{{narrow(launch.grid.x), narrow(launch.grid.y), narrow(launch.grid.z)},
                          {narrow(block.x), narrow(block.y), narrow(block.z)},
                          narrow(launch.shared_bytes)};
  return {
      loaded_[launch.kernel].function, geometry, const_cast<void**>(launch.arguments.data), nullptr, nullptr, nullptr};
}

void Kernels::launch(const Launch& launch, Stream stream, bool may_overlap) const {
  const Kernel& kernel = kernels_[launch.kernel];
  const KernelNode node = node_of(launch);
  LaunchAttribute attributes[3];
  LaunchConfig config{node.geometry, stream, attributes, 0};
  const auto add = [&](int id, Dim3 value) {
    attributes[config.attribute_count++] = {
        id, {static_cast<unsigned>(value.x), static_cast<unsigned>(value.y), static_cast<unsigned>(value.z)}};
  };
  if (volume(kernel.cluster) > 1) add(kLaunchCluster, kernel.cluster);
  if (kernel.cooperative) add(kLaunchCooperative, {1, 0, 0});
  if (kernel.overlaps && may_overlap) add(kLaunchOverlaps, {1, 0, 0});
  check(driver().cuLaunchKernelEx(&config, node.function, node.arguments, nullptr), "cuLaunchKernelEx", kernel.name);
}

}  // namespace ingot_runtime::cuda
