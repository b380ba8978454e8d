#pragma once
#include <ATen/AccumulateType.h>
#include <ATen/cuda/CUDAContext.h>

#include "shape.h"

#define DEVICE_INLINE __device__ __forceinline__
#define CHECK_INPUT(x) TORCH_CHECK(x.is_cuda() && x.is_contiguous(), #x " must be dense, and on a GPU }")

using torch::Tensor;
namespace py = pybind11;

// The host fills it in, and a kernel takes it.
struct Scaling {
  Scaling(const Tensor& like, float by) : count{static_cast<int>(like.numel())}, factor{by} {}
  static Scaling of(const at::Tensor& like) { return {like, 1}; }
  Scaling twice() const { return of(at::ones({2})); }

  int count;
  float factor;
};

inline cudaStream_t stream() { return at::cuda::getCurrentCUDAStream(); }

template <class T>
DEVICE_INLINE T clamped(T x) {
  return x < 0 ? T(0) : x;
}
