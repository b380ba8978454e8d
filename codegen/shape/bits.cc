// The bitwise and of two sizes, from which the other bitwise operators follow.
#include <algorithm>
#include <bit>

#include "codegen/shape/expr.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

Expr low_bits(Expr e, int count) {
  return count >= 63 ? e + less(e, 0) * INT64_MAX + less(e, 0) : mod(e, int64_t{1} << count);
}

// Each run of ones in the mask is a difference of two remainders.
Expr masked(Expr e, int64_t mask) {
  if (mask < 0) return e - masked(e, ~mask);
  Expr result = 0;
  for (auto rest = static_cast<uint64_t>(mask); rest != 0;) {
    const int first = std::countr_zero(rest);
    const int end = first + std::countr_one(rest >> first);
    result = result + low_bits(e, end) - low_bits(e, first);
    rest = rest >> end << end;
  }
  return result;
}

// Remainders can be simplified, but a long sum of them makes every later proof slow.
bool has_few_runs(int64_t mask) { return std::popcount(static_cast<uint64_t>(mask ^ (mask >> 1))) <= 4; }

Range range_of_and(Range a, Range b) {
  if (a.low >= 0 && b.low >= 0) return {0, std::min(a.high, b.high)};
  if (a.low >= 0 || b.low >= 0) return {0, a.low >= 0 ? a.high : b.high};
  return {};
}

}  // namespace

Expr bits_and(Expr a, Expr b) {
  require(!a.is_real() && !b.is_real(), "a bitwise operator needs integers");
  if (is_flag(a) && is_flag(b)) return both(a, b);
  if (a.constant()) std::swap(a, b);
  if (const auto mask = b.constant()) {
    if (a.constant()) return *a.constant() & *mask;
    if (has_few_runs(*mask)) return masked(a, *mask);
  }
  return Expr::from_atom(
      {AtomKind::kBitsAnd, "", {std::min(a, b), std::max(a, b)}, range_of_and(a.range(), b.range())});
}

}  // namespace ingot
