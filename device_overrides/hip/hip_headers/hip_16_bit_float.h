// A 16-bit float INGOT_ONE, its pair INGOT_TWO, and their functions. It is included once for each format.
// A float has enough digits that an operation done in it, and then rounded, is correctly rounded.
#include <type_traits>

#define INGOT_INLINE __host__ __device__ inline

struct INGOT_ONE {
  INGOT_ONE() = default;
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T> || std::is_same_v<T, INGOT_NUMBER>>>
  __host__ __device__ constexpr INGOT_ONE(T value) : number(static_cast<INGOT_NUMBER>(value)) {}
  __host__ __device__ constexpr operator float() const { return static_cast<float>(number); }

  INGOT_NUMBER number;
};

struct alignas(4) INGOT_TWO {
  INGOT_TWO() = default;
  __host__ __device__ constexpr INGOT_TWO(INGOT_ONE low, INGOT_ONE high) : x(low), y(high) {}

  INGOT_ONE x, y;
};

INGOT_INLINE INGOT_ONE INGOT_NAMED(__float2, )(float x) { return x; }
INGOT_INLINE INGOT_ONE INGOT_NAMED(__float2, _rn)(float x) { return x; }
INGOT_INLINE INGOT_ONE INGOT_NAMED(__double2, )(double x) { return x; }
INGOT_INLINE INGOT_ONE INGOT_NAMED(__int2, _rn)(int x) { return x; }
INGOT_INLINE float INGOT_NAMED(__, 2float)(INGOT_ONE x) { return x; }
INGOT_INLINE int INGOT_NAMED(__, 2int_rn)(INGOT_ONE x) { return static_cast<int>(__builtin_rintf(x)); }
INGOT_INLINE int INGOT_NAMED(__, 2int_rz)(INGOT_ONE x) { return static_cast<int>(x); }
INGOT_INLINE short INGOT_NAMED(__, _as_short)(INGOT_ONE x) { return __builtin_bit_cast(short, x); }
INGOT_INLINE unsigned short INGOT_NAMED(__, _as_ushort)(INGOT_ONE x) { return __builtin_bit_cast(unsigned short, x); }
INGOT_INLINE INGOT_ONE INGOT_NAMED(__short_as_, )(short x) { return __builtin_bit_cast(INGOT_ONE, x); }
INGOT_INLINE INGOT_ONE INGOT_NAMED(__ushort_as_, )(unsigned short x) { return __builtin_bit_cast(INGOT_ONE, x); }

INGOT_INLINE INGOT_TWO INGOT_NAMED(make_, 2)(INGOT_ONE low, INGOT_ONE high) { return {low, high}; }
INGOT_INLINE INGOT_TWO INGOT_NAMED(__float2, 2_rn)(float both) { return {both, both}; }
INGOT_INLINE INGOT_TWO INGOT_NAMED(__floats2, 2_rn)(float low, float high) { return {low, high}; }
INGOT_INLINE INGOT_TWO INGOT_NAMED(__float22, 2_rn)(float2 pair) { return {pair.x, pair.y}; }
INGOT_INLINE float2 INGOT_NAMED(__, 22float2)(INGOT_TWO pair) { return {pair.x, pair.y}; }
INGOT_INLINE INGOT_ONE INGOT_NAMED(__low2, )(INGOT_TWO pair) { return pair.x; }
INGOT_INLINE INGOT_ONE INGOT_NAMED(__high2, )(INGOT_TWO pair) { return pair.y; }
INGOT_INLINE float __low2float(INGOT_TWO pair) { return pair.x; }
INGOT_INLINE float __high2float(INGOT_TWO pair) { return pair.y; }

#define INGOT_ARITHMETIC(sign, name, pair_name)                                                           \
  INGOT_INLINE INGOT_ONE operator sign(INGOT_ONE a, INGOT_ONE b) { return float(a) sign float(b); }       \
  INGOT_INLINE INGOT_TWO operator sign(INGOT_TWO a, INGOT_TWO b) { return {a.x sign b.x, a.y sign b.y}; } \
  INGOT_INLINE INGOT_ONE& operator sign## = (INGOT_ONE & a, INGOT_ONE b) { return a = a sign b; }         \
  INGOT_INLINE INGOT_TWO& operator sign## = (INGOT_TWO & a, INGOT_TWO b) { return a = a sign b; }         \
  INGOT_INLINE INGOT_ONE name(INGOT_ONE a, INGOT_ONE b) { return a sign b; }                              \
  INGOT_INLINE INGOT_TWO pair_name(INGOT_TWO a, INGOT_TWO b) { return a sign b; }
INGOT_ARITHMETIC(+, __hadd, __hadd2)
INGOT_ARITHMETIC(-, __hsub, __hsub2)
INGOT_ARITHMETIC(*, __hmul, __hmul2)
INGOT_ARITHMETIC(/, __hdiv, __h2div)
#undef INGOT_ARITHMETIC

#define INGOT_COMPARISON(sign, name)                                                           \
  INGOT_INLINE bool operator sign(INGOT_ONE a, INGOT_ONE b) { return float(a) sign float(b); } \
  INGOT_INLINE bool name(INGOT_ONE a, INGOT_ONE b) { return a sign b; }
INGOT_COMPARISON(==, __heq)
INGOT_COMPARISON(!=, __hneu)
INGOT_COMPARISON(<, __hlt)
INGOT_COMPARISON(<=, __hle)
INGOT_COMPARISON(>, __hgt)
INGOT_COMPARISON(>=, __hge)
#undef INGOT_COMPARISON
INGOT_INLINE bool __hne(INGOT_ONE a, INGOT_ONE b) { return a < b || a > b; }
INGOT_INLINE bool __hisnan(INGOT_ONE x) { return x != x; }
INGOT_INLINE int __hisinf(INGOT_ONE x) { return __builtin_isinf_sign(float(x)); }

INGOT_INLINE INGOT_ONE operator-(INGOT_ONE x) { return -float(x); }
INGOT_INLINE INGOT_TWO operator-(INGOT_TWO pair) { return {-pair.x, -pair.y}; }
INGOT_INLINE INGOT_ONE __hmax(INGOT_ONE a, INGOT_ONE b) { return __builtin_fmaxf(a, b); }
INGOT_INLINE INGOT_ONE __hmin(INGOT_ONE a, INGOT_ONE b) { return __builtin_fminf(a, b); }
INGOT_INLINE INGOT_TWO __hmax2(INGOT_TWO a, INGOT_TWO b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }
INGOT_INLINE INGOT_TWO __hmin2(INGOT_TWO a, INGOT_TWO b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; }
INGOT_INLINE INGOT_ONE __hfma(INGOT_ONE a, INGOT_ONE b, INGOT_ONE c) {
  return __builtin_elementwise_fma(a.number, b.number, c.number);
}
INGOT_INLINE INGOT_TWO __hfma2(INGOT_TWO a, INGOT_TWO b, INGOT_TWO c) {
  return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};
}

#define INGOT_FUNCTION(name, pair_name, in_float)                              \
  __device__ inline INGOT_ONE name(INGOT_ONE x) { return in_float(float(x)); } \
  __device__ inline INGOT_TWO pair_name(INGOT_TWO pair) { return {name(pair.x), name(pair.y)}; }
INGOT_FUNCTION(__habs, __habs2, fabsf)
INGOT_FUNCTION(__hneg, __hneg2, -)
INGOT_FUNCTION(hceil, h2ceil, ceilf)
INGOT_FUNCTION(hcos, h2cos, cosf)
INGOT_FUNCTION(hexp, h2exp, expf)
INGOT_FUNCTION(hexp2, h2exp2, exp2f)
INGOT_FUNCTION(hfloor, h2floor, floorf)
INGOT_FUNCTION(hlog, h2log, logf)
INGOT_FUNCTION(hlog2, h2log2, log2f)
INGOT_FUNCTION(hrcp, h2rcp, 1 /)
INGOT_FUNCTION(hrint, h2rint, rintf)
INGOT_FUNCTION(hrsqrt, h2rsqrt, rsqrtf)
INGOT_FUNCTION(hsin, h2sin, sinf)
INGOT_FUNCTION(hsqrt, h2sqrt, sqrtf)
INGOT_FUNCTION(htrunc, h2trunc, truncf)
#undef INGOT_FUNCTION

#undef INGOT_INLINE
#undef INGOT_NAMED
#undef INGOT_NUMBER
#undef INGOT_TWO
#undef INGOT_ONE
