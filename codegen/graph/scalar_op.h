#pragma once

#include <cstdint>
#include <string_view>
#include <variant>

#include "codegen/support/dtype.h"

// X(function in runtime/shipped/kernels/scalar_ops.h, arity, domain, behaviour)
#define INGOT_SCALAR_OPS(X)            \
  X(add, 2, kAny, kCheap)              \
  X(sub, 2, kAny, kCheap)              \
  X(mul, 2, kAny, kCheap)              \
  X(div, 2, kFloat, kCheap)            \
  X(neg, 1, kAny, kCheap)              \
  X(abs, 1, kAny, kCheap)              \
  X(maximum, 2, kAny, kCheap)          \
  X(minimum, 2, kAny, kCheap)          \
  X(where, 3, kAny, kCheap)            \
  X(copysign, 2, kFloat, kCheap)       \
  X(bit_and, 2, kInteger, kCheap)      \
  X(bit_or, 2, kInteger, kCheap)       \
  X(bit_xor, 2, kInteger, kCheap)      \
  X(shift_left, 2, kInteger, kCheap)   \
  X(shift_right, 2, kInteger, kCheap)  \
  X(equal, 2, kAny, kComparison)       \
  X(not_equal, 2, kAny, kComparison)   \
  X(less, 2, kAny, kComparison)        \
  X(less_equal, 2, kAny, kComparison)  \
  X(floor, 1, kFloat, kStepped)        \
  X(ceil, 1, kFloat, kStepped)         \
  X(trunc, 1, kFloat, kStepped)        \
  X(round, 1, kFloat, kStepped)        \
  X(trunc_div, 2, kAny, kStepped)      \
  X(floor_divide, 2, kAny, kStepped)   \
  X(fmod, 2, kAny, kStepped)           \
  X(remainder, 2, kAny, kStepped)      \
  X(pow, 2, kAny, kCostly)             \
  X(atan2, 2, kFloat, kCostly)         \
  X(hypot, 2, kFloat, kCostly)         \
  X(exp, 1, kFloat, kCostly)           \
  X(exp2, 1, kFloat, kCostly)          \
  X(expm1, 1, kFloat, kCostly)         \
  X(log, 1, kFloat, kCostly)           \
  X(log2, 1, kFloat, kCostly)          \
  X(log10, 1, kFloat, kCostly)         \
  X(log1p, 1, kFloat, kCostly)         \
  X(sqrt, 1, kFloat, kCostly)          \
  X(rsqrt, 1, kFloat, kCostly)         \
  X(sin, 1, kFloat, kCostly)           \
  X(cos, 1, kFloat, kCostly)           \
  X(tan, 1, kFloat, kCostly)           \
  X(asin, 1, kFloat, kCostly)          \
  X(acos, 1, kFloat, kCostly)          \
  X(atan, 1, kFloat, kCostly)          \
  X(sinh, 1, kFloat, kCostly)          \
  X(cosh, 1, kFloat, kCostly)          \
  X(tanh, 1, kFloat, kCostly)          \
  X(asinh, 1, kFloat, kCostly)         \
  X(acosh, 1, kFloat, kCostly)         \
  X(atanh, 1, kFloat, kCostly)         \
  X(erf, 1, kFloat, kCostly)           \
  X(erfc, 1, kFloat, kCostly)          \
  X(lgamma, 1, kFloat, kCostly)        \
  X(gcd, 2, kInteger, kCostly)         \
  X(random_bits, 2, kInteger, kCostly) \
  X(nextafter, 2, kFloat, kCostly)     \
  X(logb, 1, kFloat, kStepped)         \
  X(erfinv, 1, kFloat, kCostly)        \
  X(erfcx, 1, kFloat, kCostly)         \
  X(ndtri, 1, kFloat, kCostly)         \
  X(digamma, 1, kFloat, kCostly)       \
  X(zeta, 2, kFloat, kCostly)          \
  X(igamma, 2, kFloat, kCostly)        \
  X(igammac, 2, kFloat, kCostly)       \
  X(i0e, 1, kFloat, kCostly)           \
  X(i1e, 1, kFloat, kCostly)           \
  X(k0e, 1, kFloat, kCostly)           \
  X(k1e, 1, kFloat, kCostly)           \
  X(j0, 1, kFloat, kCostly)            \
  X(j1, 1, kFloat, kCostly)            \
  X(y0, 1, kFloat, kCostly)            \
  X(y1, 1, kFloat, kCostly)            \
  X(sigmoid, 1, kFloat, kCostly)       \
  X(gelu, 1, kFloat, kCostly)

namespace ingot {

enum class ScalarOp : uint8_t {
#define INGOT_ENUMERATOR(name, ...) name,
  INGOT_SCALAR_OPS(INGOT_ENUMERATOR)
#undef INGOT_ENUMERATOR
};

struct ScalarOpInfo {
  enum Domain : uint8_t { kAny, kFloat, kInteger };
  // Comparisons and stepped functions see a 16-bit operand as it would be stored, whether or not it was.
  // Otherwise x == max(x) could be false everywhere.
  enum Behaviour : uint8_t { kCheap, kCostly, kComparison, kStepped };

  std::string_view name;
  size_t arity;
  Domain domain;
  Behaviour behaviour;
};

inline constexpr ScalarOpInfo kScalarOps[] = {
#define INGOT_ROW(name, arity, domain, behaviour) {#name, arity, ScalarOpInfo::domain, ScalarOpInfo::behaviour},
    INGOT_SCALAR_OPS(INGOT_ROW)
#undef INGOT_ROW
};

constexpr const ScalarOpInfo& info(ScalarOp op) { return kScalarOps[static_cast<size_t>(op)]; }

// A number; bools are 0 and 1.
using Scalar = std::variant<int64_t, double>;

inline double as_double(const Scalar& value) {
  return std::visit([](auto number) { return static_cast<double>(number); }, value);
}

}  // namespace ingot
