// float4 and the like, with the layouts and the mangled names that ROCm gives them.
#pragma once

template <class T, unsigned kSize>
struct HIP_vector_type;
template <class T>
struct HIP_vector_type<T, 1> {
  T x;
};
template <class T>
struct alignas(2 * sizeof(T)) HIP_vector_type<T, 2> {
  T x, y;
};
template <class T>
struct HIP_vector_type<T, 3> {
  T x, y, z;
};
template <class T>
struct alignas(4 * sizeof(T)) HIP_vector_type<T, 4> {
  T x, y, z, w;
};

#define INGOT_VECTORS(name, T)                                                              \
  using name##1 = HIP_vector_type<T, 1>;                                                    \
  using name##2 = HIP_vector_type<T, 2>;                                                    \
  using name##3 = HIP_vector_type<T, 3>;                                                    \
  using name##4 = HIP_vector_type<T, 4>;                                                    \
  __host__ __device__ constexpr name##1 make_##name##1(T x) { return {x}; }                 \
  __host__ __device__ constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }         \
  __host__ __device__ constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  __host__ __device__ constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
INGOT_VECTORS(char, char)
INGOT_VECTORS(uchar, unsigned char)
INGOT_VECTORS(short, short)
INGOT_VECTORS(ushort, unsigned short)
INGOT_VECTORS(int, int)
INGOT_VECTORS(uint, unsigned)
INGOT_VECTORS(long, long)
INGOT_VECTORS(ulong, unsigned long)
INGOT_VECTORS(longlong, long long)
INGOT_VECTORS(ulonglong, unsigned long long)
INGOT_VECTORS(float, float)
INGOT_VECTORS(double, double)
#undef INGOT_VECTORS

// As templates, these give way to the operators that CUDA sources define for themselves.
#define INGOT_VECTOR_OPERATOR(sign)                                                                 \
  template <class T, unsigned kSize>                                                                \
  __host__ __device__ HIP_vector_type<T, kSize>& operator sign## =                                  \
      (HIP_vector_type<T, kSize> & a, const HIP_vector_type<T, kSize>& b) {                         \
    a.x sign## = b.x;                                                                               \
    if constexpr (kSize > 1) a.y sign## = b.y;                                                      \
    if constexpr (kSize > 2) a.z sign## = b.z;                                                      \
    if constexpr (kSize > 3) a.w sign## = b.w;                                                      \
    return a;                                                                                       \
  }                                                                                                 \
  template <class T, unsigned kSize>                                                                \
  __host__ __device__ HIP_vector_type<T, kSize> operator sign(HIP_vector_type<T, kSize> a,          \
                                                              const HIP_vector_type<T, kSize>& b) { \
    return a sign## = b;                                                                            \
  }
INGOT_VECTOR_OPERATOR(+)
INGOT_VECTOR_OPERATOR(-)
INGOT_VECTOR_OPERATOR(*)
INGOT_VECTOR_OPERATOR(/)
#undef INGOT_VECTOR_OPERATOR

struct dim3 {
  __host__ __device__ constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  // From blockDim and the like.
  template <class Axes, class = decltype(Axes::get_x())>
  __device__ dim3(const Axes&) : dim3(Axes::get_x(), Axes::get_y(), Axes::get_z()) {}

  unsigned x, y, z;
};
