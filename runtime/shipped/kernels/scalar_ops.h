// What each elementwise operation means, with PyTorch's rules for NaN, overflow and integer division.
// graph/scalar_op.h lists them; kernels and the generator's evaluator both call these.
#pragma once

#include "scalar_special.h"
#include "scalar_types.h"

namespace ingot_device::op {

// Integers wrap, which C++ promises only for unsigned types.
template <class T>
INGOT_DEVICE auto wrapping(T value) {
  if constexpr (kIsReal<T>) {
    return value;
  } else if constexpr (sizeof(T) == 8) {
    return static_cast<uint64_t>(value);
  } else {
    return static_cast<uint32_t>(value);
  }
}

template <class T>
constexpr bool kIsSigned =
    !kSame<T, bool> && !kSame<T, u8> && !kSame<T, uint16_t> && !kSame<T, uint32_t> && !kSame<T, uint64_t>;

template <class T>
INGOT_DEVICE bool is_negative(T a) {
  if constexpr (kIsSigned<T>) return a < T(0);
  return false;
}

#define INGOT_UNARY(name, result) \
  template <class T>              \
  INGOT_DEVICE T name(T a) {      \
    return T(result);             \
  }
#define INGOT_BINARY(name, result) \
  template <class T>               \
  INGOT_DEVICE T name(T a, T b) {  \
    return T(result);              \
  }
#define INGOT_COMPARISON(name, result) \
  template <class T>                   \
  INGOT_DEVICE bool name(T a, T b) {   \
    return result;                     \
  }

INGOT_BINARY(add, wrapping(a) + wrapping(b))
INGOT_BINARY(sub, wrapping(a) - wrapping(b))
INGOT_BINARY(div, a / b)
INGOT_BINARY(maximum, a > b || a != a ? a : b)
INGOT_BINARY(minimum, a < b || a != a ? a : b)
INGOT_BINARY(atan2, ::atan2(a, b))
INGOT_BINARY(hypot, ::hypot(a, b))
INGOT_BINARY(copysign, ::copysign(a, b))
INGOT_BINARY(bit_and, a& b)
INGOT_BINARY(bit_or, a | b)
INGOT_BINARY(bit_xor, a ^ b)
INGOT_BINARY(shift_left, static_cast<uint64_t>(b) >= 8 * sizeof(T) ? 0 : wrapping(a) << b)
INGOT_BINARY(shift_right, static_cast<uint64_t>(b) >= 8 * sizeof(T) ? (is_negative(a) ? T(-1) : T(0)) : T(a >> b))
INGOT_COMPARISON(equal, a == b)
INGOT_COMPARISON(not_equal, a != b)
INGOT_COMPARISON(less, a < b)
INGOT_COMPARISON(less_equal, a <= b)
INGOT_UNARY(neg, -wrapping(a))
INGOT_UNARY(exp, ::exp(a))
INGOT_UNARY(exp2, ::exp2(a))
INGOT_UNARY(expm1, ::expm1(a))
INGOT_UNARY(log, ::log(a))
INGOT_UNARY(log2, ::log2(a))
INGOT_UNARY(log10, ::log10(a))
INGOT_UNARY(log1p, ::log1p(a))
INGOT_UNARY(sqrt, ::sqrt(a))
INGOT_UNARY(rsqrt, T(1) / ::sqrt(a))
INGOT_UNARY(sin, ::sin(a))
INGOT_UNARY(cos, ::cos(a))
INGOT_UNARY(tan, ::tan(a))
INGOT_UNARY(asin, ::asin(a))
INGOT_UNARY(acos, ::acos(a))
INGOT_UNARY(atan, ::atan(a))
INGOT_UNARY(sinh, ::sinh(a))
INGOT_UNARY(cosh, ::cosh(a))
INGOT_UNARY(tanh, ::tanh(a))
INGOT_UNARY(asinh, ::asinh(a))
INGOT_UNARY(acosh, ::acosh(a))
INGOT_UNARY(atanh, ::atanh(a))
INGOT_UNARY(erf, ::erf(a))
INGOT_UNARY(erfc, ::erfc(a))
INGOT_UNARY(lgamma, ::lgamma(a))
INGOT_UNARY(logb, ::logb(a))
INGOT_BINARY(nextafter, ::nextafter(a, b))
INGOT_UNARY(j0, ::j0(double(a)))
INGOT_UNARY(j1, ::j1(double(a)))
INGOT_UNARY(y0, ::y0(double(a)))
INGOT_UNARY(y1, ::y1(double(a)))
INGOT_UNARY(erfinv, special::erfinv(a))
INGOT_UNARY(erfcx, special::erfcx(a))
INGOT_UNARY(ndtri, special::ndtri(a))
INGOT_UNARY(digamma, special::digamma(a))
INGOT_UNARY(i0e, special::scaled_bessel_i(0, a))
INGOT_UNARY(i1e, special::scaled_bessel_i(1, a))
INGOT_UNARY(k0e, special::scaled_bessel_k(0, a))
INGOT_UNARY(k1e, special::scaled_bessel_k(1, a))
INGOT_BINARY(zeta, special::zeta(a, b))
INGOT_BINARY(igamma, special::incomplete_gamma(a, b, false))
INGOT_BINARY(igammac, special::incomplete_gamma(a, b, true))
INGOT_UNARY(floor, ::floor(a))
INGOT_UNARY(ceil, ::ceil(a))
INGOT_UNARY(trunc, ::trunc(a))
INGOT_UNARY(round, ::rint(a))
INGOT_UNARY(sigmoid, T(1) / (T(1) + ::exp(-a)))
INGOT_UNARY(gelu, T(0.5) * a * (T(1) + ::erf(a * T(0.70710678118654752440))))

#undef INGOT_UNARY
#undef INGOT_BINARY
#undef INGOT_COMPARISON

template <class T>
INGOT_DEVICE T mul(T a, T b) {
  const auto product = wrapping(a) * wrapping(b);
  return T(product);
}

template <class T>
INGOT_DEVICE T abs(T a) {
  if constexpr (kIsReal<T>) return ::fabs(a);
  return is_negative(a) ? neg(a) : a;
}

// Integer division by zero gives 0, since a kernel must not trap.
template <class T>
INGOT_DEVICE T trunc_div(T a, T b) {
  if constexpr (kIsReal<T>) {
    return ::trunc(a / b);
  } else {
    if (b == T(0)) return T(0);
    return kIsSigned<T> && b == T(-1) ? neg(a) : T(a / b);
  }
}

// Takes the dividend's sign.
template <class T>
INGOT_DEVICE T fmod(T a, T b) {
  if constexpr (kIsReal<T>) return ::fmod(a, b);
  return b == T(0) ? T(0) : sub(a, mul(trunc_div(a, b), b));
}

// Takes the divisor's sign.
template <class T>
INGOT_DEVICE T remainder(T a, T b) {
  const T rest = fmod(a, b);
  return rest != T(0) && is_negative(rest) != is_negative(b) ? add(rest, b) : rest;
}

template <class T>
INGOT_DEVICE T floor_divide(T a, T b) {
  const T rest = fmod(a, b);
  const T step_down = T(rest != T(0) && is_negative(rest) != is_negative(b));
  if constexpr (kIsReal<T>) {
    if (b == T(0)) return a / b;
    // a - rest is a multiple of b, so the quotient is whole but for rounding.
    const T quotient = ::rint((a - rest) / b - step_down);
    return quotient == T(0) ? ::copysign(T(0), a / b) : quotient;
  } else {
    return sub(trunc_div(a, b), step_down);
  }
}

template <class T>
INGOT_DEVICE T pow(T base, T exponent) {
  if constexpr (kIsReal<T>) {
    return ::pow(base, exponent);
  } else {
    if (is_negative(exponent) && abs(base) != T(1)) return T(0);
    T result = T(1);
    for (auto bits = wrapping(exponent); bits != 0; bits >>= 1, base = mul(base, base)) {
      if ((bits & 1) != 0) result = mul(result, base);
    }
    return result;
  }
}

template <class T>
INGOT_DEVICE T gcd(T a, T b) {
  while (b != T(0)) {
    const T rest = fmod(a, b);
    a = b;
    b = rest;
  }
  return abs(a);
}

// Philox 4x32 with ten rounds (Salmon and others, 2011): the first 64 bits for a key and a counter.
template <class T>
INGOT_DEVICE T random_bits(T key, T counter) {
  const auto low = [](uint64_t pair) { return static_cast<uint32_t>(pair); };
  const auto high = [](uint64_t pair) { return static_cast<uint32_t>(pair >> 32); };
  uint32_t words[4] = {low(counter), high(counter), 0, 0};
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * words[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * words[2];
    words[0] = high(second) ^ words[1] ^ (low(key) + round * 0x9E3779B9);
    words[1] = low(second);
    words[2] = high(first) ^ words[3] ^ (high(key) + round * 0xBB67AE85);
    words[3] = low(first);
  }
  return T(uint64_t{words[1]} << 32 | words[0]);
}

template <class T>
INGOT_DEVICE T where(bool condition, T a, T b) {
  return condition ? a : b;
}

}  // namespace ingot_device::op
