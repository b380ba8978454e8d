// It includes CUTLASS to show that the package carries it.
#include <cutlass/cutlass.h>

__global__ void twice(long long n, const float* x, float* y) {
  const long long i = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}
