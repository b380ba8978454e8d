// What the kernels of a PyTorch extension take from PyTorch's headers, for every target.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#define C10_HOST __host__
#define C10_DEVICE __device__
#define C10_HOST_DEVICE __host__ __device__
#define C10_ALWAYS_INLINE __forceinline__
#define C10_RESTRICT __restrict__
#define C10_WARP_SIZE 32
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks) __launch_bounds__(threads)
#define CUDA_KERNEL_ASSERT(condition) assert(condition)
#define CUDA_KERNEL_LOOP_TYPE(i, n, type)                                                 \
  for (int64_t i##_wide = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; i##_wide < (n); \
       i##_wide += int64_t(blockDim.x) * gridDim.x)                                       \
    if (const type i = static_cast<type>(i##_wide); true)
#define CUDA_KERNEL_LOOP(i, n) CUDA_KERNEL_LOOP_TYPE(i, n, int)

// With its own kind or an integer, a 16-bit float gives its own kind; with a wider float it gives that.
#define INGOT_SHORT_OPERATOR(Short, op, Result)                                                       \
  friend C10_HOST_DEVICE Result<Short> operator op(Short a, Short b) { return float(a) op float(b); } \
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>                               \
  friend C10_HOST_DEVICE Result<T> operator op(Short a, T b) {                                        \
    return float(a) op b;                                                                             \
  }                                                                                                   \
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>                               \
  friend C10_HOST_DEVICE Result<T> operator op(T a, Short b) {                                        \
    return a op float(b);                                                                             \
  }

#define INGOT_SHORT_ARITHMETIC(Short, op)                          \
  INGOT_SHORT_OPERATOR(Short, op, Number)                          \
  template <class T>                                               \
  friend C10_HOST_DEVICE Short& operator op## = (Short & a, T b) { \
    return a = Short(a op b);                                      \
  }

#define INGOT_SHORT_FLOAT(Short, Native, narrow, widen)                       \
  struct Short {                                                              \
    template <class T>                                                        \
    using Number = std::conditional_t<std::is_floating_point_v<T>, T, Short>; \
    template <class T>                                                        \
    using Truth = bool;                                                       \
    Native native;                                                            \
    Short() = default;                                                        \
    C10_HOST_DEVICE Short(float value) : native(narrow(value)) {}             \
    C10_HOST_DEVICE Short(const Native& value) : native(value) {}             \
    C10_HOST_DEVICE operator float() const { return widen(native); }          \
    C10_HOST_DEVICE operator Native() const { return native; }                \
    friend C10_HOST_DEVICE Short operator-(Short a) { return -float(a); }     \
    INGOT_SHORT_ARITHMETIC(Short, +)                                          \
    INGOT_SHORT_ARITHMETIC(Short, -)                                          \
    INGOT_SHORT_ARITHMETIC(Short, *)                                          \
    INGOT_SHORT_ARITHMETIC(Short, /)                                          \
    INGOT_SHORT_OPERATOR(Short, <, Truth)                                     \
    INGOT_SHORT_OPERATOR(Short, >, Truth)                                     \
    INGOT_SHORT_OPERATOR(Short, <=, Truth)                                    \
    INGOT_SHORT_OPERATOR(Short, >=, Truth)                                    \
    INGOT_SHORT_OPERATOR(Short, ==, Truth)                                    \
    INGOT_SHORT_OPERATOR(Short, !=, Truth)                                    \
  }

namespace c10 {

INGOT_SHORT_FLOAT(Half, __half, __float2half, __half2float);
INGOT_SHORT_FLOAT(BFloat16, __nv_bfloat16, __float2bfloat16, __bfloat162float);

}  // namespace c10

namespace at {

using namespace c10;

template <class T>
using opmath_type = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
template <class T, bool is_cuda>
using acc_type = std::conditional_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, int64_t, opmath_type<T>>;

template <class T>
C10_HOST_DEVICE constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

template <class T>
struct DefaultPtrTraits {};
template <class T>
struct RestrictPtrTraits {};

// A part of a tensor, which borrows its sizes and strides.
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct TensorAccessor {
  T* data_;
  const Index* sizes_;
  const Index* strides_;

  C10_HOST_DEVICE T* data() const { return data_; }
  C10_HOST_DEVICE Index size(Index axis) const { return sizes_[axis]; }
  C10_HOST_DEVICE Index stride(Index axis) const { return strides_[axis]; }
  C10_HOST_DEVICE decltype(auto) operator[](Index i) const {
    if constexpr (N == 1) {
      return data_[i * strides_[0]];
    } else {
      return TensorAccessor<T, N - 1, Traits, Index>{data_ + i * strides_[0], sizes_ + 1, strides_ + 1};
    }
  }
};

// Ingot knows this type by its name, and fills it in from a tensor.
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct GenericPackedTensorAccessor {
  T* data_;
  Index sizes_[N];
  Index strides_[N];

  C10_HOST_DEVICE T* data() const { return data_; }
  C10_HOST_DEVICE Index size(Index axis) const { return sizes_[axis]; }
  C10_HOST_DEVICE Index stride(Index axis) const { return strides_[axis]; }
  C10_HOST_DEVICE decltype(auto) operator[](Index i) const {
    return TensorAccessor<T, N, Traits, Index>{data_, sizes_, strides_}[i];
  }
};

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, Traits, int32_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, Traits, int64_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, Traits, Index>;

namespace cuda {
using at::ceil_div;
}
namespace native {}

}  // namespace at

namespace torch {
using namespace at;
}

template <class T>
__device__ T gpuAtomicAdd(T* address, std::common_type_t<T> value) {
  if constexpr (std::is_same_v<T, c10::Half> || std::is_same_v<T, c10::BFloat16>) {
    return atomicAdd(&address->native, value.native);
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return atomicAdd(reinterpret_cast<unsigned long long*>(address), static_cast<unsigned long long>(value));
  } else {
    return atomicAdd(address, value);
  }
}

template <class T>
__device__ void gpuAtomicAddNoReturn(T* address, std::common_type_t<T> value) {
  gpuAtomicAdd(address, value);
}

template <class T>
__device__ T WARP_SHFL(T value, int lane, int width = 32, unsigned mask = ~0U) {
  return __shfl_sync(mask, at::opmath_type<T>(value), lane, width);
}
template <class T>
__device__ T WARP_SHFL_XOR(T value, int lanes, int width = 32, unsigned mask = ~0U) {
  return __shfl_xor_sync(mask, at::opmath_type<T>(value), lanes, width);
}
template <class T>
__device__ T WARP_SHFL_UP(T value, unsigned delta, int width = 32, unsigned mask = ~0U) {
  return __shfl_up_sync(mask, at::opmath_type<T>(value), delta, width);
}
template <class T>
__device__ T WARP_SHFL_DOWN(T value, unsigned delta, int width = 32, unsigned mask = ~0U) {
  return __shfl_down_sync(mask, at::opmath_type<T>(value), delta, width);
}
