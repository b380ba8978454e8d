// Uses of CUDA's names that cannot be rewritten where they stand.
#include <cuda_bf16.h>

struct Pair {
  float first, second;
};
__device__ Pair __shfl_down_sync(unsigned mask, Pair pair, int distance) {
  return {__shfl_down_sync(mask, pair.second, distance) * 3.5F, __shfl_down_sync(mask, pair.first, distance)};
}

template <class T>
__device__ T from_next_lane(T value) {
  return __shfl_down_sync(~0U, value, 1);
}

namespace own {
using ::__activemask;
}

#define SHUFFLE(kind, value) __shfl_##kind##_sync(own::__activemask(), value, 1)
#define KERNEL(T)                                                       \
  extern "C" __global__ void shift_##T(T* x) {                          \
    const float own = from_next_lane(float(x[threadIdx.x]));            \
    x[threadIdx.x] = SHUFFLE(up, from_next_lane(Pair{own, own}).first); \
  }
KERNEL(__nv_bfloat16)
