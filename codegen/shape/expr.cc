// The canonical form of expressions, and ring arithmetic on it.
#include "codegen/shape/expr.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <unordered_map>

#include "codegen/support/error.h"

namespace ingot {

struct Expr::Sum {
  std::vector<Term> terms;
  Range range;
  uint64_t hash;
  int64_t complexity;
  bool has_index;
};

namespace {

constexpr int64_t kMostComplex = 100'000;

uint64_t mix(uint64_t hash, uint64_t value) { return std::rotl((hash ^ value) * 0x9e3779b97f4a7c15, 29) + 1; }

int64_t saturate(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, -Range::kUnbounded, Range::kUnbounded));
}

Range product(Range a, Range b) {
  const auto times = [](int64_t x, int64_t y) { return saturate(static_cast<__int128>(x) * y); };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

Range sum(Range a, Range b) {
  const bool no_low = std::min(a.low, b.low) <= -Range::kUnbounded;
  const bool no_high = std::max(a.high, b.high) >= Range::kUnbounded;
  return {no_low ? -Range::kUnbounded : saturate(static_cast<__int128>(a.low) + b.low),
          no_high ? Range::kUnbounded : saturate(static_cast<__int128>(a.high) + b.high)};
}

// An order that depends on content alone, so that the same input gives the same text.
bool atom_before(const Atom* a, const Atom* b) {
  return std::tie(a->kind, a->name, a->hash) < std::tie(b->kind, b->name, b->hash);
}

bool term_before(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, atom_before);
}

void canonicalize(std::vector<Term>& terms) {
  for (Term& term : terms) {
    std::ranges::sort(term.factors, atom_before);
    const auto same_flag = [](const Atom* a, const Atom* b) { return a == b && a->range.is_flag(); };
    term.factors.erase(std::ranges::unique(term.factors, same_flag).begin(), term.factors.end());
  }
  std::ranges::sort(terms, term_before);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (merged.empty() || merged.back().factors != term.factors) {
      merged.push_back(std::move(term));
    } else if (__builtin_add_overflow(merged.back().coefficient, term.coefficient, &merged.back().coefficient)) {
      fail("a size expression overflows 64 bits");
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  terms = std::move(merged);
}

// Interned values live for the whole process, so handles are plain pointers.
template <class T, class Same>
const T* intern(T value, Same same) {
  static auto& values = *new std::unordered_multimap<uint64_t, T>;
  const auto [first, last] = values.equal_range(value.hash);
  const auto found = std::find_if(first, last, [&](const auto& entry) { return same(entry.second, value); });
  const uint64_t hash = value.hash;
  return &(found != last ? found : values.emplace(hash, std::move(value)))->second;
}

}  // namespace

Expr::Expr(int64_t value) : Expr(from_terms({{value, {}}})) {}

Expr Expr::from_terms(std::vector<Term> terms) {
  canonicalize(terms);
  // The lowest integer has no negative, so it is held as the next one up and a -1 that nothing folds.
  if (!terms.empty() && terms.back() == Term{INT64_MIN, {}}) {
    terms.back().coefficient = -INT64_MAX;
    terms.push_back({1, {from_atom({AtomKind::kCall, "trunc", {real(-1)}, {-1, 0}}).atom()}});
    canonicalize(terms);
  }
  Sum result{std::move(terms), {0, 0}, 0, 0, false};
  for (const Term& term : result.terms) {
    require(term.coefficient != INT64_MIN, "a size expression overflows 64 bits");
    Range range{saturate(term.coefficient), saturate(term.coefficient)};
    result.hash = mix(result.hash, static_cast<uint64_t>(term.coefficient));
    for (const Atom* atom : term.factors) {
      range = product(range, atom->range);
      result.hash = mix(result.hash, atom->hash);
      result.has_index |= atom->kind == AtomKind::kIndex;
      ++result.complexity;
      if (atom->kind == AtomKind::kIndex) continue;
      for (const Expr& argument : atom->arguments) {
        result.has_index |= argument.has_index();
        result.complexity += argument.complexity() + 2;
      }
    }
    result.range = sum(result.range, range);
  }
  require(result.complexity <= kMostComplex, "a size or index expression has more than {} operations", kMostComplex);
  return Expr(*intern(std::move(result), [](const Sum& a, const Sum& b) { return a.terms == b.terms; }));
}

Expr Expr::from_atom(Atom atom) {
  if (atom.range.low == atom.range.high && std::abs(atom.range.low) < Range::kUnbounded) return atom.range.low;
  atom.hash = mix(static_cast<uint64_t>(atom.kind), std::bit_cast<uint64_t>(atom.real));
  atom.hash = mix(mix(atom.hash, static_cast<uint64_t>(atom.range.low)), static_cast<uint64_t>(atom.range.high));
  for (const char c : atom.name) atom.hash = mix(atom.hash, static_cast<unsigned char>(c));
  for (const Expr& argument : atom.arguments) atom.hash = mix(atom.hash, argument.hash());
  const Atom* interned = intern(std::move(atom), [](const Atom& a, const Atom& b) {
    return a.kind == b.kind && a.name == b.name && a.arguments == b.arguments;
  });
  return from_terms({{1, {interned}}});
}

Expr Expr::size(const std::string& name, Range range) { return from_atom({AtomKind::kSize, name, {}, range}); }

Expr Expr::index(const std::string& name, Expr extent) {
  const int64_t most = extent.range().high;
  // An empty axis keeps its variable, so that nothing is concluded from it.
  const int64_t high = most >= Range::kUnbounded ? most : (most <= 0 ? 1 : most - 1);
  return from_atom({AtomKind::kIndex, name, {extent}, {0, high}});
}

Expr Expr::real(double value) { return from_atom({AtomKind::kRealConstant, "", {}, {}, value}); }

const std::vector<Term>& Expr::terms() const { return sum_->terms; }
Range Expr::range() const { return sum_->range; }
uint64_t Expr::hash() const { return sum_->hash; }
bool Expr::has_index() const { return sum_->has_index; }
int64_t Expr::complexity() const { return sum_->complexity; }

std::optional<int64_t> Expr::constant() const {
  if (terms().empty()) return 0;
  return terms()[0].factors.empty() ? std::optional(terms()[0].coefficient) : std::nullopt;
}

const Atom* Expr::atom() const {
  const bool lone = terms().size() == 1 && terms()[0].coefficient == 1 && terms()[0].factors.size() == 1;
  return lone ? terms()[0].factors[0] : nullptr;
}

bool Expr::is_real() const {
  const Atom* lone = atom();
  if (lone == nullptr) return false;
  return lone->kind == AtomKind::kRealConstant ||
         (lone->kind == AtomKind::kCall && !find_real_function(lone->name)->returns_integer);
}

std::strong_ordering Expr::operator<=>(const Expr& other) const {
  return hash() != other.hash() ? hash() <=> other.hash() : std::compare_three_way()(sum_, other.sum_);
}

Expr operator+(Expr a, Expr b) {
  if (a.is_real() || b.is_real()) return call("add", {a, b});
  std::vector<Term> terms = a.terms();
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return Expr::from_terms(std::move(terms));
}

Expr operator*(Expr a, Expr b) {
  if (a.is_real() || b.is_real()) return call("multiply", {a, b});
  require(std::cmp_less_equal(a.terms().size() * b.terms().size(), kMostComplex), "a size expression is too long");
  std::vector<Term> terms;
  for (const Term& x : a.terms()) {
    for (const Term& y : b.terms()) {
      Term& term = terms.emplace_back(x);
      require(!__builtin_mul_overflow(x.coefficient, y.coefficient, &term.coefficient),
              "a size expression overflows 64 bits");
      term.factors.insert(term.factors.end(), y.factors.begin(), y.factors.end());
    }
  }
  return Expr::from_terms(std::move(terms));
}

Expr operator-(Expr a) { return a * -1; }
Expr operator-(Expr a, Expr b) { return a + -b; }

}  // namespace ingot
