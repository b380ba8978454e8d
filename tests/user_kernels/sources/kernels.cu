#include "helpers.h"

#ifndef OFFSET
#define OFFSET 0
#endif

__global__ void __launch_bounds__(128) scale(int n, float a, const float* x, float* out) {
  if (flat_thread() < n) out[flat_thread()] = a * x[flat_thread()] + OFFSET;
}

extern "C" __global__ void accumulate(long long n, const float* x, const float* bias, float* total) {
  if (flat_thread() < n) total[flat_thread()] += x[flat_thread()] + (bias != nullptr ? bias[flat_thread()] : 0);
}

__global__ void positives(int n, const float* x, float* kept, int* found) {
  *found = 0;
  for (int i = 0; i < n; ++i) {
    if (x[i] > 0) kept[(*found)++] = x[i];
  }
}

namespace demo {

__global__ void negate(int n, const float* x, float* out) {
  if (flat_thread() < n) out[flat_thread()] = -x[flat_thread()];
}
__global__ void negate(int n, const int* x, int* out) {
  if (flat_thread() < n) out[flat_thread()] = ~x[flat_thread()];
}

struct Range {
  char unused;
  double low;
  float high;
};
struct Clamp {
  const float* x;
  short n;
  Range range;
  float* out;
};
__global__ void clamp(Clamp given) {
  if (flat_thread() >= given.n) return;
  given.out[flat_thread()] = fminf(fmaxf(given.x[flat_thread()], float(given.range.low)), given.range.high);
}

}  // namespace demo

// Each block reverses its own part.
template <class T>
__global__ void reverse(const T* x, T* out) {
  extern __shared__ T staged[];
  const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const unsigned start = ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * threads;
  staged[thread] = x[start + thread];
  __syncthreads();
  out[start + thread] = staged[threads - 1 - thread];
}

__global__ void both_ends(int n, const float* x, float* low, float* high) {
  if (flat_thread() >= n) return;
  low[flat_thread()] = x[flat_thread()] - 1;
  high[flat_thread()] = x[flat_thread()] + 1;
}
