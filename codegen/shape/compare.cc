// Proofs about signs, and the comparisons, minima and maxima that rest on them.
#include <algorithm>

#include "codegen/shape/expr.h"

namespace ingot {
namespace {

enum class Side : uint8_t { kLower, kUpper };

Side opposite(Side side) { return side == Side::kLower ? Side::kUpper : Side::kLower; }
Expr as_expr(const Atom* atom) { return Expr::from_terms({{1, {atom}}}); }

std::optional<Expr> numeric_bound(Range range, Side side) {
  const int64_t value = side == Side::kLower ? range.low : range.high;
  return std::abs(value) < (int64_t{1} << 40) ? std::optional<Expr>(value) : std::nullopt;
}

std::optional<Expr> bound_in_sizes(Expr e, Side side);

std::optional<Expr> bound_in_sizes(const Atom* atom, Side side) {
  const bool upper = side == Side::kUpper;
  if (!as_expr(atom).has_index()) return as_expr(atom);
  if (atom->kind == AtomKind::kIndex) return upper ? atom->arguments[0] - 1 : 0;
  if (atom->kind == AtomKind::kMod && !atom->arguments[1].has_index()) return upper ? atom->arguments[1] - 1 : 0;
  if (atom->kind == AtomKind::kFloorDiv && !atom->arguments[1].has_index()) {
    if (const auto dividend = bound_in_sizes(atom->arguments[0], side)) return floor_div(*dividend, atom->arguments[1]);
  }
  if (atom->kind == AtomKind::kMin || atom->kind == AtomKind::kMax) {
    const auto a = bound_in_sizes(atom->arguments[0], side);
    const auto b = bound_in_sizes(atom->arguments[1], side);
    if (a && b) return atom->kind == AtomKind::kMin ? min(*a, *b) : max(*a, *b);
  }
  return numeric_bound(atom->range, side);
}

// A bound on `e` over all values of its index variables.
std::optional<Expr> bound_in_sizes(Expr e, Side side) {
  // Terms that share their index part are taken together: in (n - 1) * i the sign of n - 1 decides, not of each term.
  std::map<Expr, Expr> slopes;
  for (const Term& term : e.terms()) {
    Term index_part{1, {}};
    Term size_part{term.coefficient, {}};
    for (const Atom* atom : term.factors) (as_expr(atom).has_index() ? index_part : size_part).factors.push_back(atom);
    Expr& slope = slopes[Expr::from_terms({index_part})];
    slope = slope + Expr::from_terms({size_part});
  }
  Expr total = 0;
  for (const auto& [index_part, slope] : slopes) {
    const std::vector<const Atom*>& factors = index_part.terms()[0].factors;
    const bool rising = factors.empty() || provably_non_negative(slope);
    if (!rising && !provably_non_negative(-slope)) return std::nullopt;
    const Side wanted = rising ? side : opposite(side);
    const std::optional<Expr> bound =
        factors.size() == 1 ? bound_in_sizes(factors[0], wanted) : numeric_bound(index_part.range(), wanted);
    if (!bound) return std::nullopt;
    total = total + slope * *bound;
  }
  return total;
}

// Tries bounds that relate an atom to its arguments, such as min(a, b) <= a.
bool follows_from_arguments(Expr e) {
  constexpr int64_t kWorthTrying = 60;
  constexpr int64_t kLargestScale = 1024;
  if (e.complexity() > kWorthTrying) return false;
  for (const Term& term : e.terms()) {
    if (term.factors.size() != 1) continue;
    const Atom& atom = *term.factors[0];
    const Expr rest = e - Expr::from_terms({term});
    const auto holds_for = [&](Expr value) { return provably_non_negative(rest + value * term.coefficient); };
    if (atom.kind == AtomKind::kMin || atom.kind == AtomKind::kMax) {
      const bool any_will_do = (atom.kind == AtomKind::kMax) == (term.coefficient > 0);
      return any_will_do ? std::ranges::any_of(atom.arguments, holds_for)
                         : std::ranges::all_of(atom.arguments, holds_for);
    }
    if (atom.kind == AtomKind::kFloorDiv) {
      const int64_t divisor = atom.arguments[1].constant().value_or(0);
      if (divisor == 0 || divisor > kLargestScale) continue;
      // d * (x / d) lies in [x - d + 1, x], and an integer above -1 is not negative.
      const Expr scaled = term.coefficient > 0 ? atom.arguments[0] - divisor + 1 : atom.arguments[0];
      return provably_non_negative(rest * divisor + scaled * term.coefficient + divisor - 1);
    }
  }
  return false;
}

// Counts each size from its minimum, which shows that a * b - a >= 0 where b >= 1.
bool holds_from_minimums(Expr e) {
  Expr shifted = 0;
  for (const Term& term : e.terms()) {
    Expr product = term.coefficient;
    for (const Atom* atom : term.factors) {
      if (atom->range.low < 0 || atom->range.low > 4096 || term.factors.size() > 4) return false;
      product = product * (Expr::size(std::to_string(atom->hash), {0, Range::kUnbounded}) + atom->range.low);
    }
    shifted = shifted + product;
  }
  return shifted.range().low >= 0;
}

Expr extreme(AtomKind kind, Expr a, Expr b) {
  const bool is_min = kind == AtomKind::kMin;
  if (a.is_real() || b.is_real()) return call(is_min ? "fmin" : "fmax", {a, b});
  if (provably_non_negative(b - a)) return is_min ? a : b;
  if (provably_non_negative(a - b)) return is_min ? b : a;
  const auto pick = [&](int64_t x, int64_t y) { return is_min ? std::min(x, y) : std::max(x, y); };
  const Range range{pick(a.range().low, b.range().low), pick(a.range().high, b.range().high)};
  return Expr::from_atom({kind, "", {std::min(a, b), std::max(a, b)}, range});
}

// Scales a comparison down to its coarsest step: 8 * c + e < 32 with e in [0, 8) is c < 4.
Expr coarsen(Expr e) {
  for (const Term& term : e.terms()) {
    const int64_t step = std::abs(term.coefficient);
    if (step == 1 || term.factors.empty()) continue;
    const Expr scaled = floor_div(e, step);
    if (scaled.complexity() <= e.complexity() && scaled.terms().size() <= e.terms().size()) return coarsen(scaled);
  }
  return e;
}

}  // namespace

bool provably_non_negative(Expr e) {
  if (e.range().low >= 0) return true;
  if (e.range().high < 0 || e.is_real()) return false;
  static auto& known = *new std::map<Expr, bool>;
  const auto [entry, is_new] = known.emplace(e, false);
  if (!is_new) return entry->second;
  if (e.has_index()) {
    const std::optional<Expr> least = bound_in_sizes(e, Side::kLower);
    return entry->second = least && provably_non_negative(*least);
  }
  return entry->second = holds_from_minimums(e) || follows_from_arguments(e);
}

Expr min(Expr a, Expr b) { return extreme(AtomKind::kMin, a, b); }
Expr max(Expr a, Expr b) { return extreme(AtomKind::kMax, a, b); }

Expr at_least(Expr a, Expr b) {
  if (a.is_real() || b.is_real()) return call("at_least", {a, b});
  if (provably_non_negative(a - b)) return 1;
  if (provably_non_negative(b - a - 1)) return 0;
  return Expr::from_atom({AtomKind::kNonNegative, "", {coarsen(a - b)}, {0, 1}});
}

Expr less(Expr a, Expr b) { return negation(at_least(a, b)); }

Expr equal(Expr a, Expr b) {
  if (a.is_real() || b.is_real()) return both(at_least(a, b), at_least(b, a));
  if (provably_equal(a, b)) return 1;
  if (provably_non_negative(a - b - 1) || provably_non_negative(b - a - 1)) return 0;
  const Expr difference = (a - b).terms()[0].coefficient > 0 ? a - b : b - a;
  return Expr::from_atom({AtomKind::kIsZero, "", {difference}, {0, 1}});
}

Expr negation(Expr condition) {
  const Atom* atom = condition.atom();
  if (atom != nullptr && atom->kind == AtomKind::kNonNegative) return at_least(-1, atom->arguments[0]);
  return equal(condition, 0);
}

bool is_flag(Expr e) { return !e.is_real() && e.range().is_flag(); }
Expr both(Expr a, Expr b) { return a * b; }

Expr either(Expr a, Expr b) {
  if (a == 0 || b == 0) return a + b;
  return at_least(a + b, 1);
}

Expr select(Expr condition, Expr if_true, Expr if_false) { return if_false + condition * (if_true - if_false); }

}  // namespace ingot
