// Rounded-down division and remainder, simplified with what is known of each variable's bounds.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "codegen/shape/expr.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

int64_t floor_quotient(int64_t a, int64_t b) { return a / b - static_cast<int64_t>(a % b != 0 && (a < 0) != (b < 0)); }

std::optional<Term> exact_quotient(Term term, const Term& divisor) {
  if (term.coefficient % divisor.coefficient != 0) return std::nullopt;
  term.coefficient /= divisor.coefficient;
  for (const Atom* factor : divisor.factors) {
    const auto found = std::ranges::find(term.factors, factor);
    if (found == term.factors.end()) return std::nullopt;
    term.factors.erase(found);
  }
  return term;
}

Term common_factor(Term a, const Term& b) {
  Term common{std::gcd(a.coefficient, b.coefficient), {}};
  for (const Atom* factor : b.factors) {
    const auto found = std::ranges::find(a.factors, factor);
    if (found == a.factors.end()) continue;
    a.factors.erase(found);
    common.factors.push_back(factor);
  }
  return common;
}

struct Division {
  Expr quotient;
  Expr remainder;
};

// Writes `e` as quotient * divisor + remainder by taking out whole multiples of the divisor.
Division take_multiples(Expr e, Expr divisor) {
  Division result{0, e};
  for (bool changed = true; changed;) {
    changed = false;
    for (const Term& term : result.remainder.terms()) {
      const std::optional<Term> step = exact_quotient(term, divisor.terms()[0]);
      if (!step) continue;
      const Expr multiple = Expr::from_terms({*step});
      const Expr rest = result.remainder - multiple * divisor;
      if (std::pair(rest.complexity(), rest.terms().size()) >=
          std::pair(result.remainder.complexity(), result.remainder.terms().size())) {
        continue;
      }
      result = {result.quotient + multiple, rest};
      changed = true;
      break;
    }
  }
  const std::vector<Term>& left = result.remainder.terms();
  if (const auto d = divisor.constant(); d && !left.empty() && left.back().factors.empty()) {
    const Expr whole = floor_quotient(left.back().coefficient, *d);
    result = {result.quotient + whole, result.remainder - whole * divisor};
  }
  return result;
}

bool provably_below(Expr e, Expr limit) { return provably_non_negative(e) && provably_non_negative(limit - 1 - e); }

struct Factored {
  Expr factor;
  Expr high;
  Expr low;
};

// Finds a factor of the divisor with e = factor * high + low and 0 <= low < factor.
std::optional<Factored> split_at_common_factor(Expr e, Expr divisor) {
  Term content = divisor.terms()[0];
  for (const Term& term : divisor.terms()) content = common_factor(content, term);
  for (const Term& term : e.terms()) {
    const Expr factor = Expr::from_terms({common_factor(term, content)});
    if (factor == 1 || factor == divisor || factor.range().low < 0) continue;
    const auto [high, low] = take_multiples(e, factor);
    if (low == 0 || provably_below(low, factor)) return Factored{factor, high, low};
  }
  return std::nullopt;
}

Expr floor_div_atom(Expr a, Expr b) {
  const Range x = a.range();
  const int64_t least = std::max<int64_t>(b.range().low, 1);
  const int64_t most = std::max(b.range().high, least);
  Range range;
  if (x.low > -Range::kUnbounded) range.low = floor_quotient(x.low, x.low < 0 ? least : most);
  if (x.high < Range::kUnbounded) range.high = floor_quotient(x.high, x.high < 0 ? most : least);
  return Expr::from_atom({AtomKind::kFloorDiv, "", {a, b}, range});
}

Expr simplify_floor_div(Expr a, Expr b) {
  const auto [whole, rest] = take_multiples(a, b);
  if (rest == 0 || provably_below(rest, b)) return whole;
  if (rest == -1 || provably_below(rest + b, b)) return whole - 1;
  if (const auto split = split_at_common_factor(rest, b)) {
    return whole + floor_div(split->high, floor_div(b, split->factor));
  }
  if (const Atom* inner = rest.atom(); inner != nullptr && inner->arguments.size() == 2) {
    const Expr x = inner->arguments[0];
    const Expr y = inner->arguments[1];
    if (inner->kind == AtomKind::kFloorDiv) return whole + floor_div(x, y * b);
    if (inner->kind == AtomKind::kMod && provably_divisible(y, b)) return whole + mod(floor_div(x, b), floor_div(y, b));
  }
  return whole + floor_div_atom(rest, b);
}

// The term divided by one of its factors.
Expr without(const Term& term, const Atom* factor) {
  Term rest = term;
  rest.factors.erase(std::ranges::find(rest.factors, factor));
  return Expr::from_terms({rest});
}

Expr simplify_mod(Expr a, Expr b) {
  const Expr rest = take_multiples(a, b).remainder;
  if (rest == 0 || provably_below(rest, b)) return rest;
  if (const auto split = split_at_common_factor(rest, b)) {
    return split->factor * mod(split->high, floor_div(b, split->factor)) + split->low;
  }
  if (const Atom* inner = rest.atom();
      inner != nullptr && inner->kind == AtomKind::kMod && provably_divisible(inner->arguments[1], b)) {
    return mod(inner->arguments[0], b);
  }
  const int64_t most = b.range().high;
  Range range{0, most >= Range::kUnbounded ? most : std::max<int64_t>(most - 1, 0)};
  if (rest.range().low >= 0) range.high = std::min(range.high, rest.range().high);
  return Expr::from_atom({AtomKind::kMod, "", {rest, b}, range});
}

Expr divide(Expr a, Expr b, bool remainder) {
  require(b != 0, "a size is divided by zero");
  if (b.range().high < 0) return remainder ? -mod(-a, -b) : floor_div(-a, -b);
  if (b == 1) return remainder ? 0 : a;
  static auto& known = *new std::map<std::tuple<Expr, Expr, bool>, Expr>;
  const std::tuple key(a, b, remainder);
  if (const auto found = known.find(key); found != known.end()) return found->second;
  return known[key] = remainder ? simplify_mod(a, b) : simplify_floor_div(a, b);
}

// Rewrites x % m as x - m * (x / m) in the terms that `chosen` accepts.
Expr expand_remainders(Expr e, const std::function<bool(const Term&)>& chosen) {
  Expr result = 0;
  for (const Term& term : e.terms()) {
    const auto found = std::ranges::find(term.factors, AtomKind::kMod, &Atom::kind);
    if (found == term.factors.end() || !chosen(term)) {
      result = result + Expr::from_terms({term});
      continue;
    }
    const Expr x = (*found)->arguments[0];
    const Expr m = (*found)->arguments[1];
    result = result + without(term, *found) * (x - m * floor_div(x, m));
  }
  return result;
}

Expr expand_all_remainders(Expr e) {
  constexpr int kRounds = 3;
  for (int round = 0; round < kRounds; ++round) e = expand_remainders(e, [](const Term&) { return true; });
  return e;
}

// The reverse: x - m * (x / m) back to x % m, whose bounds are known.
Expr contract_remainders(Expr e) {
  for (const Term& term : e.terms()) {
    const auto found = std::ranges::find(term.factors, AtomKind::kFloorDiv, &Atom::kind);
    if (found == term.factors.end() || term.coefficient > 0) continue;
    const Expr x = (*found)->arguments[0];
    const Expr m = (*found)->arguments[1];
    const auto [times, left] = take_multiples(without(term, *found), m);
    if (left != 0) continue;
    const Expr candidate = e - Expr::from_terms({term}) + times * (x - mod(x, m));
    if (candidate.complexity() < e.complexity()) return contract_remainders(candidate);
  }
  return e;
}

// About how large the terms of `e` are, for comparing two forms of one value where sizes have no bound.
double typical_magnitude(Expr e) {
  constexpr int64_t kTypicalSize = 1024;
  double total = 0;
  for (const Term& term : e.terms()) {
    double product = std::abs(static_cast<double>(term.coefficient));
    for (const Atom* atom : term.factors) {
      const auto argument = [&](size_t i) { return std::max(typical_magnitude(atom->arguments[i]), 1.0); };
      if (const int64_t most = std::max(-atom->range.low, atom->range.high); most < Range::kUnbounded) {
        product *= static_cast<double>(most);
      } else if (atom->kind == AtomKind::kSize || atom->kind == AtomKind::kCall) {
        product *= kTypicalSize;
      } else {
        product *= atom->kind == AtomKind::kFloorDiv ? argument(0) / argument(1) : argument(atom->arguments.size() - 1);
      }
    }
    total += product;
  }
  return total;
}

}  // namespace

Expr floor_div(Expr a, Expr b) {
  if (a.is_real() || b.is_real()) return call("float", {call("floor", {call("divide", {a, b})})});
  return divide(a, b, false);
}

Expr mod(Expr a, Expr b) {
  if (a.is_real() || b.is_real()) return a - b * floor_div(a, b);
  return divide(a, b, true);
}

Expr ceil_div(Expr a, Expr b) { return floor_div(a + b - 1, b); }
Expr round_up(Expr a, Expr multiple) { return ceil_div(a, multiple) * multiple; }

bool provably_divisible(Expr e, Expr divisor) { return divisor != 0 && take_multiples(e, divisor).remainder == 0; }

bool provably_equal(Expr a, Expr b) { return a == b || (!(a - b).is_real() && expand_all_remainders(a - b) == 0); }

Expr recombine(Expr e) {
  if (e.terms().size() < 2) return e;
  Expr best = e;
  // n * (x % m) + x / m is shorter as a difference of two huge terms, which each further view would multiply again.
  constexpr double kMostGrowth = 16;
  const auto consider = [&](Expr candidate) {
    if (candidate.complexity() < best.complexity() &&
        typical_magnitude(candidate) <= kMostGrowth * typical_magnitude(e))
      best = candidate;
  };
  const Expr expanded = expand_all_remainders(e);
  if (expanded == e) return e;
  consider(contract_remainders(expanded));
  for (const Term& term : e.terms()) consider(expand_remainders(e, [&](const Term& other) { return &other == &term; }));
  return best == e ? e : recombine(best);
}

}  // namespace ingot
