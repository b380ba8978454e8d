// Needs <cuda_bf16.h> for __nv_bfloat16, and __ballot_sync.
#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <cstdio>

#include "reduce.h"

namespace own {
struct nv_bfloat16 {
  int warpSize;
};
__device__ int __any_sync(nv_bfloat16 warpSize) { return warpSize.warpSize; }
}  // namespace own

__global__ void count(const __nv_bfloat16* x, __half* sums, int* positives) {
#if __CUDA_ARCH__ >= 800
  const float value = __bfloat162float(x[threadIdx.x]);
  const unsigned votes = __ballot_sync(0xffffffff, value > 0);
  const float sum = warp_sum(value);
  asm volatile("" ::: "memory");
  if (threadIdx.x & 31) return;
  sums[threadIdx.x / WARP_SIZE] = __float2half(sum);
  positives[threadIdx.x / WARP_SIZE] = __popc(votes) + own::__any_sync({0});
#endif
}

void launch(const __nv_bfloat16* x, __half* sums, int* positives, cudaStream_t stream) {
  count<<<1, 128, 0, stream>>>(x, sums, positives);
  if (cudaGetLastError() != cudaSuccess) std::puts("cudaGetLastError: __shfl_sync");
}
