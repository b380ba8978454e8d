#include <hip/hip_runtime.h>

// Each wavefront leaves the sum of its part.
extern "C" __global__ void __launch_bounds__(256) sums(long long n, const float* x, float* out) {
  __shared__ float staged[256];
  const long long i = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
  staged[threadIdx.x] = i < n ? x[i] : 0;
  __syncthreads();
  float sum = staged[threadIdx.x ^ 1];
  for (int lanes = warpSize / 2; lanes > 0; lanes /= 2) sum += __shfl_xor(sum, lanes);
  if (i < n) out[i] = sum;
}
