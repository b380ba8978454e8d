// Special functions that not every target's math library has. They are rare in models, so they favour short and
// accurate over fast, and work in double.
#pragma once

#include "scalar_types.h"

namespace ingot_device::special {

constexpr double kPi = 3.14159265358979323846;
constexpr double kRootPi = 1.77245385090551602730;
constexpr double kPrecision = 1e-17;

// exp(x^2) erfc(x). Past the point where erfc underflows, its asymptotic series is exact to rounding.
INGOT_DEVICE double erfcx(double x) {
  if (!(x > 20)) return ::exp(x * x) * ::erfc(x);
  double sum = 1;
  for (int k = 12; k > 0; --k) sum = 1 - sum * (k - 0.5) / (x * x);
  return sum / (x * kRootPi);
}

// For y in [0, 1]. Newton's method on log erfc, which is concave, so it converges from any start.
INGOT_DEVICE double erfc_inverse(double y) {
  if (!(y > 0)) return y == 0 ? INFINITY : NAN;
  const double wanted = ::log(y);
  double x = ::sqrt(-wanted);
  for (int step = 0; step < 7; ++step) {
    const double scaled = erfcx(x);
    x += (::log(scaled) - x * x - wanted) * scaled * (kRootPi / 2);
  }
  return x;
}

INGOT_DEVICE double erfinv(double y) {
  if (::fabs(y) > 0.5) return ::copysign(erfc_inverse(1 - ::fabs(y)), y);
  double x = y * (kRootPi / 2);
  for (int step = 0; step < 4; ++step) x -= (::erf(x) - y) * ::exp(x * x) * (kRootPi / 2);
  return x;
}

// The normal distribution's quantile.
INGOT_DEVICE double ndtri(double p) { return ::sqrt(2.0) * (p < 0.25 ? -erfc_inverse(2 * p) : erfinv(2 * p - 1)); }

// B(2k) / (2k)! for k from 1 to 7: the weights of the Euler-Maclaurin formula.
INGOT_DEVICE double bernoulli_weight(int k) {
  const double weights[] = {1.0 / 12,       -1.0 / 720,          1.0 / 30240,      -1.0 / 1209600,
                            1.0 / 47900160, -691 / 1307674368e3, 1.0 / 74724249600};
  return weights[k - 1];
}

// What that formula adds to the integral of t^-s from x on, as a multiple of x^-s.
INGOT_DEVICE double tail_correction(double s, double x) {
  double total = 0.5;
  double factor = s / x;
  for (int k = 1; k <= 7; ++k) {
    total += bernoulli_weight(k) * factor;
    factor *= (s + 2 * k - 1) * (s + 2 * k) / (x * x);
  }
  return total;
}

INGOT_DEVICE double digamma(double x) {
  if (x == 0) return ::copysign(double(INFINITY), -x);
  double total = 0;
  if (x < 0) {
    if (x == ::floor(x)) return NAN;
    total = -kPi / ::tan(kPi * (x - ::rint(x)));
    x = 1 - x;
  }
  for (int i = 0; i < 12; ++i, ++x) total -= 1 / x;
  return total + ::log(x) - tail_correction(1, x) / x;
}

// Hurwitz's: the sum of (q + k)^-s over k from 0.
INGOT_DEVICE double zeta(double s, double q) {
  if (!(s > 1)) return s == 1 ? INFINITY : NAN;
  if (q <= 0 && q == ::floor(q)) return INFINITY;
  if (q <= 0 && s != ::floor(s)) return NAN;
  double total = 0;
  for (int i = 0; i < 16 || (q < 16 && i < (1 << 24)); ++i) total += ::pow(q++, -s);
  const double last = ::pow(q, -s);
  return last == 0 ? total : total + last * (q / (s - 1) + tail_correction(s, q));
}

// Regularised. A series gives the lower part where that is the smaller, and a continued fraction the upper.
INGOT_DEVICE double incomplete_gamma(double a, double x, bool upper) {
  constexpr int kMostTerms = 100000;
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || a == INFINITY))) return NAN;
  if (a == 0 || x == INFINITY) return upper ? 0 : 1;
  if (x == 0 || a == INFINITY) return upper ? 1 : 0;
  const double scale = ::exp(a * ::log(x) - x - ::lgamma(a));
  if (x < a + 1) {
    double term = 1 / a;
    double sum = term;
    for (int k = 1; k < kMostTerms && term > sum * kPrecision; ++k) sum += term *= x / (a + k);
    return upper ? 1 - scale * sum : scale * sum;
  }
  double rest = 0;
  for (int k = int(::fmin(100 + 10 * ::sqrt(a), double(kMostTerms))); k > 0; --k) {
    rest = k * (a - k) / (x + 2 * k + 1 - a + rest);
  }
  const double part = scale / (x + 1 - a + rest);
  return upper ? part : 1 - part;
}

// exp(-|x|) I(x), of order 0 or 1: the power series, and the asymptotic one for large x.
INGOT_DEVICE double scaled_bessel_i(int order, double signed_x) {
  const double x = ::fabs(signed_x);
  const bool small = x < 25;
  double term = !small ? 1 / ::sqrt(2 * kPi * x) : ::exp(-x) * (order == 0 ? 1 : x / 2);
  double sum = term;
  for (int k = 1; k < 60 && ::fabs(term) > sum * kPrecision; ++k) {
    sum += term *= small ? x * x / (4 * k * (k + order)) : ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * x);
  }
  return order == 0 ? sum : ::copysign(sum, signed_x);
}

// exp(x) K(x), as the integral of exp(x (1 - cosh t)) cosh(order t), on which the trapezoid rule converges quickly.
INGOT_DEVICE double scaled_bessel_k(int order, double x) {
  if (!(x > 0)) return x == 0 ? INFINITY : NAN;
  const double step = 0.25 / ::sqrt(1 + x);
  double sum = 0.5;
  for (int k = 1; k < 4000; ++k) {
    const double half = ::sinh(k * step / 2);
    const double term = ::exp(-2 * x * half * half) * ::cosh(order * k * step);
    if (!(term > sum * kPrecision)) break;
    sum += term;
  }
  return sum * step;
}

}  // namespace ingot_device::special
