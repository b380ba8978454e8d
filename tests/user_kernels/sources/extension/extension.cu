// A PyTorch extension as people write them: kernels, the wrappers that launch them, and bindings.
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

#include <ATen/cuda/Atomic.cuh>
#include <vector>

#include "helpers.h"
#include "shape.h"

static const auto kOptions = torch::TensorOptions().dtype(torch::kFloat);
static const char* kHelp = R"(a brace { and a quote " in a raw string)";

namespace demo {
namespace {

template <typename scalar_t, int kUnroll = 1>
C10_LAUNCH_BOUNDS_1(kThreads)
__global__ void gate_kernel(const scalar_t* __restrict__ x, const scalar_t* __restrict__ y, scalar_t* out, int64_t n) {
  using acc_t = at::acc_type<scalar_t, true>;
  CUDA_KERNEL_LOOP(i, n) {
    scalar_t stream = clamped(x[i]) * 2;
    stream += y[i];
    out[i] = static_cast<acc_t>(stream) / 4.0f - x[i];
  }
}

}  // namespace

template <typename scalar_t>
__global__ void transpose_kernel(const torch::PackedTensorAccessor32<scalar_t, 2, torch::RestrictPtrTraits> x,
                                 torch::PackedTensorAccessor64<scalar_t, 2> out) {
  for (int column = threadIdx.x; column < x.size(1); column += blockDim.x)
    out[column][blockIdx.x] = x[blockIdx.x][column];
}

template <typename scalar_t>
__global__ void sum_kernel(Scaling scaling, const scalar_t* x, scalar_t* total) {
  scalar_t sum = 0;
  for (int i = threadIdx.x; i < scaling.count; i += C10_WARP_SIZE) sum += x[i] * scaling.factor;
  for (int delta = 16; delta > 0; delta /= 2) sum += WARP_SHFL_DOWN(sum, delta);
#ifdef USE_ROCM
  at::hip::something_else();
#endif
  if (threadIdx.x == 0) gpuAtomicAdd(total, sum);
}

__device__ float draw(at::PhiloxCudaState state) { return at::cuda::philox::unpack(state); }

__global__ void dropout_kernel(float* x) { x[0] = draw({}); }

template <typename T>
void launch_gate(const T* x, const T* y, T* out, int64_t n) {
#if TORCH_VERSION_MAJOR >= 2
  if (n > 0) {
#else
  if (n != 0) {
#endif
    gate_kernel<T><<<(n + kThreads - 1) / kThreads, kThreads, 0, stream()>>>(x, y, out, n);
  }
}

#define INSTANTIATE(T) template void launch_gate<T>(const T*, const T*, T*, int64_t);
INSTANTIATE(float)
INSTANTIATE(at::Half)

std::vector<Tensor> declared_only(Tensor x);

torch::Tensor gate(torch::Tensor x, torch::Tensor y, c10::optional<at::Tensor> given = {}) {
  CHECK_INPUT(x);
  const at::cuda::OptionalCUDAGuard guard(device_of(x));
  auto out = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(
      x.scalar_type(), "gate",
      ([&] { launch_gate(x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), x.numel()); }));
  return out;
}

class Gate : public torch::autograd::Function<Gate> {
 public:
  static Tensor forward(torch::autograd::AutogradContext*, Tensor x, Tensor y) { return gate(x, y); }
};

static auto registry = torch::RegisterOperators("demo::gate", &gate);

}  // namespace demo

TORCH_LIBRARY_IMPL(demo, CUDA, m) { m.impl("gate", &demo::gate); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("gate", &demo::gate, kHelp, py::arg("x"), py::arg("y")); }
