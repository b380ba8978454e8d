// Builds random expressions twice, through the simplifier and as plain integers at sampled points, and compares.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "codegen/shape/parse.h"
#include "codegen/shape/shape.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

constexpr size_t kPoints = 24;
using Numbers = std::vector<int64_t>;

struct Sampled {
  Expr simplified;
  Numbers plain;
  std::string text;
};

int64_t plain_floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {
    for (const char* name : {"a", "b", "c"}) {
      const int64_t low = between(0, 2);
      const int64_t high = between(0, 1) == 0 ? Range::kUnbounded : low + between(1, 20);
      leaves_.push_back(variable(Expr::size(name, {low, high}), name,
                                 [&](size_t) { return between(low, std::min<int64_t>(high, between(2, 40))); }));
    }
    leaves_.push_back(variable(Expr::size("n", {}), "n", [&](size_t) { return between(-9, 9); }));
    for (const char* name : {"i", "j", "k"}) {
      const Sampled extent = divisor();
      leaves_.push_back(variable(Expr::index(name, extent.simplified), fmt::format("{}<{}", name, extent.text),
                                 [&](size_t point) { return between(0, extent.plain[point] - 1); }));
    }
  }

  Sampled expression(int depth) {
    if (depth == 0) return between(0, 3) == 0 ? number(between(-8, 16)) : any_leaf();
    const Sampled x = expression(depth - 1);
    const auto other = [&] { return expression(static_cast<int>(between(0, depth - 1))); };
    switch (between(0, 14)) {
      case 0:
      case 1: return add(x, other());
      case 2: return combine("sub", x, other(), operator-, std::minus());
      case 3: return multiply(x, expression(0));
      case 4: return add(multiply(x, divisor()), any_leaf());
      case 5:
      case 6: return divide(x, divisor());
      case 7:
      case 8: return remainder(x, divisor());
      case 9: return combine("min", x, other(), min, [](int64_t p, int64_t q) { return std::min(p, q); });
      case 10: return combine("max", x, other(), max, [](int64_t p, int64_t q) { return std::max(p, q); });
      case 11:
        return between(0, 1) == 0 ? combine("less", x, other(), less, std::less())
                                  : combine("at_least", x, other(), at_least, std::greater_equal());
      case 12: return combine("equal", x, other(), equal, std::equal_to());
      case 13: return combine("and", x, other(), bits_and, std::bit_and());
      default: {
        const Sampled by = divisor();
        return add(multiply(divide(x, by), between(0, 1) == 0 ? by : divisor()), remainder(x, by));
      }
    }
  }

  Numbers evaluated(Expr e) const {
    Numbers values;
    for (size_t point = 0; point < kPoints; ++point) {
      values.push_back(evaluate(e, [&](const Atom& atom) { return points_.at(atom.name)[point]; }));
    }
    return values;
  }

  // Each variable's value at one point, for some of the variables.
  Substitution some_values(size_t point) {
    Substitution values;
    for (const auto& [name, numbers] : points_) {
      if (between(0, 1) == 0) values[name] = numbers[point];
    }
    return values;
  }

  // Positive at every point, though its range need not show that.
  Sampled divisor() {
    const Sampled size = leaves_[between(0, 2)];
    const bool positive = std::ranges::min(size.plain) > 0;
    switch (between(0, 4)) {
      case 0: return positive ? size : add(size, number(1));
      case 1: return multiply(divisor(), number(between(2, 4)));
      case 2: return positive ? multiply(size, divisor()) : add(size, number(between(1, 3)));
      default: return number(between(1, 8));
    }
  }

 private:
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  Sampled any_leaf() { return leaves_[between(0, std::ssize(leaves_) - 1)]; }
  static Sampled number(int64_t value) { return {value, Numbers(kPoints, value), std::to_string(value)}; }

  Sampled variable(Expr symbol, const std::string& text, const std::function<int64_t(size_t)>& draw) {
    Numbers& values = points_[text.substr(0, 1)];
    while (values.size() < kPoints) values.push_back(draw(values.size()));
    return {symbol, values, text};
  }

  template <class Plain>
  static Sampled combine(const char* name, const Sampled& x, const Sampled& y, Expr (*build)(Expr, Expr), Plain plain) {
    Sampled result{build(x.simplified, y.simplified), {}, fmt::format("{}({}, {})", name, x.text, y.text)};
    for (size_t point = 0; point < kPoints; ++point) result.plain.push_back(plain(x.plain[point], y.plain[point]));
    return result;
  }
  static Sampled add(const Sampled& x, const Sampled& y) { return combine("add", x, y, operator+, std::plus()); }
  static Sampled multiply(const Sampled& x, const Sampled& y) {
    return combine("mul", x, y, operator*, std::multiplies());
  }
  static Sampled divide(const Sampled& x, const Sampled& y) { return combine("div", x, y, floor_div, plain_floor_div); }
  static Sampled remainder(const Sampled& x, const Sampled& y) {
    return combine("mod", x, y, mod, [](int64_t p, int64_t q) { return p - q * plain_floor_div(p, q); });
  }

  std::mt19937 random_;
  std::vector<Sampled> leaves_;
  std::map<std::string, Numbers> points_;
};

void for_random_expressions(const std::function<void(Generator&, const Sampled&)>& check) {
  for (unsigned seed = 0; seed < 1500; ++seed) {
    Generator generator(seed);
    for (int depth = 1; depth <= 4; ++depth) {
      const Sampled e = generator.expression(depth);
      INFO("seed ", seed, ": ", e.text, " became ", format_as(e.simplified));
      check(generator, e);
    }
  }
}

TEST_CASE("a simplified expression has its plain value") {
  for_random_expressions([](Generator& generator, const Sampled& e) {
    REQUIRE(generator.evaluated(e.simplified) == e.plain);
    REQUIRE(generator.evaluated(recombine(e.simplified)) == e.plain);
  });
}

TEST_CASE("ranges and proofs hold at every point") {
  for_random_expressions([](Generator& generator, const Sampled& e) {
    const auto [least, most] = std::ranges::minmax(e.plain);
    REQUIRE(e.simplified.range().low <= least);
    REQUIRE(e.simplified.range().high >= most);
    REQUIRE(magnitude(e.simplified) >= std::max(-least, most));
    REQUIRE_FALSE(provably_non_negative(e.simplified - least - 1));
    REQUIRE_FALSE(provably_non_negative(most - 1 - e.simplified));
    const Sampled by = generator.divisor();
    if (!provably_divisible(e.simplified, by.simplified)) return;
    for (size_t point = 0; point < kPoints; ++point) REQUIRE(e.plain[point] % by.plain[point] == 0);
  });
}

TEST_CASE("substituting a point's values keeps the value at that point") {
  for_random_expressions([](Generator& generator, const Sampled& e) {
    REQUIRE(generator.evaluated(substitute(e.simplified, generator.some_values(0)))[0] == e.plain[0]);
  });
}

TEST_CASE("printed text reads back to the same values") {
  for_random_expressions([](Generator& generator, const Sampled& e) {
    const Expr read = parse_expr(format_as(e.simplified), [](const std::string& name) { return Expr::size(name, {}); });
    REQUIRE(generator.evaluated(read) == e.plain);
  });
}

TEST_CASE("a number past a double's range is infinite, as in Python") {
  const auto read = [](const char* text) { return parse_expr(text, [](const std::string&) { return Expr(0); }); };
  REQUIRE(read("1e999") == Expr::real(HUGE_VAL));
  REQUIRE(read("-1e999") == Expr::real(-HUGE_VAL));
  REQUIRE(read("1e-999") == Expr::real(0));
}

TEST_CASE("bitwise operators on unbounded sizes stay short and exact") {
  const auto size = [](const std::string& name) { return Expr::size(name, {}); };
  constexpr int64_t kA = 0x1234'5678'9abc'def1, kB = -0x0fed'cba9'8765'4321, kMask = 0x1555'5555'5555'5555;
  const std::map<std::string, int64_t> cases = {
      {"a & b", kA & kB}, {"a | b", kA | kB}, {"a ^ b", kA ^ kB}, {fmt::format("b & {}", kMask), kB & kMask}};
  for (const auto& [text, expected] : cases) {
    const Expr e = parse_expr(text, size);
    REQUIRE(e.terms().size() <= 3);
    REQUIRE(evaluate(e, [](const Atom& atom) { return atom.name == "a" ? kA : kB; }) == expected);
    REQUIRE(substitute(e, {{"a", kA}, {"b", kB}}) == expected);
  }
}

TEST_CASE("an offset survives being split into an index") {
  for_random_expressions([](Generator& generator, const Sampled& e) {
    const Shape shape = {Expr::size("a", {0, Range::kUnbounded}) + 2, generator.divisor().simplified,
                         generator.divisor().simplified};
    REQUIRE(generator.evaluated(flatten(unflatten(e.simplified, shape), shape)) == e.plain);
  });
}

}  // namespace
}  // namespace ingot
