#include <cooperative_groups.h>
#include <cuda.h>

// Each block reads the other's shared memory.
__global__ void swap_in_cluster(const float* x, float* out) {
  __shared__ float own[32];
  const auto cluster = cooperative_groups::this_cluster();
  own[threadIdx.x] = x[blockIdx.x * 32 + threadIdx.x];
  cluster.sync();
  out[blockIdx.x * 32 + threadIdx.x] = cluster.map_shared_rank(own, cluster.block_rank() ^ 1)[threadIdx.x];
  cluster.sync();
}

__global__ void subtract_sum(const float* x, float* sum, float* out) {
  atomicAdd(sum, x[blockIdx.x * 32 + threadIdx.x]);
  cooperative_groups::this_grid().sync();
  out[blockIdx.x * 32 + threadIdx.x] = x[blockIdx.x * 32 + threadIdx.x] - *sum;
}

// Stores a tile of 4 rows of 8, whose elements count up from 0, at row 1 and column 8.
__global__ void store_tile(const __grid_constant__ CUtensorMap map) {
  __shared__ alignas(128) float tile[32];
  tile[threadIdx.x] = threadIdx.x;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  if (threadIdx.x != 0) return;
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(tile));
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map), "r"(8),
               "r"(1), "r"(address)
               : "memory");
  asm volatile("cp.async.bulk.commit_group;\ncp.async.bulk.wait_group 0;" ::: "memory");
}
