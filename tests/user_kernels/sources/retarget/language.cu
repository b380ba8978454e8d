// Uses much of CUDA's device language. nvcc compiles it too, so it is real CUDA.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math_constants.h>

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <limits>

__device__ float4 operator+(float4 a, float4 b) { return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w); }
__constant__ float kScales[2] = {1, 2};

template <class One, class Two>
__device__ float sixteen_bits(One a, Two b) {
  a += __hfma(a, hexp(a), One(1.5F)) / __hmax(a, -a);
  b = __hfma2(b, __hmul2(b, b), h2sqrt(b)) - b;
  return __hgt(a, b.x) || a == b.y ? __low2float(b) : static_cast<float>(a);
}

struct Empty {};
struct Wrapped {
  float* at;
};

static __global__ void __launch_bounds__(256, 2)
    language(const float4* __restrict__ x, Empty, Wrapped out, int* counts, const __grid_constant__ int2 n) {
  extern __shared__ __align__(16) unsigned char staged[];
  const dim3 block = blockDim;
  assert(n.x > block.y);
  const float4 v = __ldg(x + threadIdx.x) + x[min(n.x, n.y)];
  reinterpret_cast<float4*>(staged)[threadIdx.x] = v;
  int total = __syncthreads_count(v.x > -CUDART_INF_F);
  __syncwarp();
  float y = sixteen_bits(__float2half(v.x), __floats2half2_rn(v.y, v.z)) * kScales[total % 2];
  y += sixteen_bits(__float2bfloat16(v.x), __floats2bfloat162_rn(v.y, v.z));
  y += __half22float2(__shfl_sync(~0U, __float2half2_rn(y), 0)).x + __shfl_up_sync(~0U, double{y}, 1, 8);
  y = fmaxf(__expf(y) + __fdividef(erff(y), rsqrtf(y)) + std::tanh(y), std::numeric_limits<float>::lowest());
  total += __reduce_add_sync(__activemask(), total) + __ffs(__match_any_sync(~0U, y)) + __all_sync(~0U, y > 0);
  total += __float2int_rn(y) + __clz(__float_as_int(y)) + __byte_perm(total, staged[0], 0x3210);
  atomicAdd(out.at, y);
  atomicAdd(reinterpret_cast<__nv_bfloat162*>(out.at + 2), __floats2bfloat162_rn(y, y));
  atomicAdd(reinterpret_cast<__half*>(out.at + 1), __float2half(y));
  __threadfence();
  if (atomicCAS(counts, 0, total) == atomicInc(reinterpret_cast<unsigned*>(counts), 7)) printf("%d\n", total);
  if (total < 0) __trap();
}

void launch(const float4* x, float* out, int* counts) {
  cudaFuncSetAttribute(language, cudaFuncAttributeMaxDynamicSharedMemorySize, 4096);
  cudaMemsetAsync(counts, 0, sizeof(int), 0);
  language<<<dim3(1, 1), 256, 4096>>>(x, {}, {out}, counts, {1, 2});
}
