#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

// Inclusive bounds. Anything at or past kUnbounded means "no bound known".
struct Range {
  static constexpr int64_t kUnbounded = int64_t{1} << 62;
  int64_t low = -kUnbounded;
  int64_t high = kUnbounded;

  bool is_flag() const { return low >= 0 && high <= 1; }
};

struct Atom;

struct Term {
  int64_t coefficient;
  std::vector<const Atom*> factors;

  bool operator==(const Term&) const = default;
};

// A symbolic integer: a tensor size, an element's index, or a condition (0 or 1).
//
// It is held as a canonical sum of products and interned, so equal forms compare equal at once. Division rounds
// down, and a divisor is taken to be positive: it is zero only where a tensor is empty. Building expressions is
// not thread-safe; reading them is.
class Expr {
 public:
  Expr() : Expr(0) {}
  Expr(int64_t value);  // NOLINT(google-explicit-constructor)

  // A size that is known at run time.
  static Expr size(const std::string& name, Range range);
  // A variable in [0, extent).
  static Expr index(const std::string& name, Expr extent);
  static Expr real(double value);
  static Expr from_terms(std::vector<Term> terms);
  static Expr from_atom(Atom atom);

  const std::vector<Term>& terms() const;
  Range range() const;
  uint64_t hash() const;
  std::optional<int64_t> constant() const;
  // The atom that this expression is, if it is nothing more.
  const Atom* atom() const;
  // Python arithmetic on sizes can pass through floats; such a value may only be given to `call`.
  bool is_real() const;
  bool has_index() const;
  // Operations in the expression when written out.
  int64_t complexity() const;

  bool operator==(const Expr&) const = default;
  std::strong_ordering operator<=>(const Expr& other) const;

 private:
  struct Sum;
  explicit Expr(const Sum& sum) : sum_(&sum) {}

  const Sum* sum_;
};

enum class AtomKind : uint8_t {
  kSize,
  kIndex,  // arguments: the extent
  kFloorDiv,
  kMod,
  kMin,
  kMax,
  kNonNegative,
  kIsZero,
  kRealConstant,
  kCall,  // A function on doubles from kRealFunctions, by name.
  kBitsAnd,
};

struct Atom {
  AtomKind kind;
  std::string name;
  std::vector<Expr> arguments;
  Range range;
  double real = 0;
  uint64_t hash = 0;
};

struct RealFunction {
  const char* name;
  int arity;
  bool returns_integer;
  const char* cpp;  // A format string over the arguments.
  double (*apply)(double, double);
};

const RealFunction* find_real_function(const std::string& name);
Expr call(const std::string& function, const std::vector<Expr>& arguments);

Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator-(Expr a);
Expr operator*(Expr a, Expr b);
Expr floor_div(Expr a, Expr b);
Expr ceil_div(Expr a, Expr b);
Expr mod(Expr a, Expr b);
Expr round_up(Expr a, Expr multiple);
Expr min(Expr a, Expr b);
Expr max(Expr a, Expr b);
Expr bits_and(Expr a, Expr b);

bool is_flag(Expr e);
Expr at_least(Expr a, Expr b);
Expr less(Expr a, Expr b);
Expr equal(Expr a, Expr b);
Expr negation(Expr condition);
Expr both(Expr a, Expr b);
Expr either(Expr a, Expr b);
Expr select(Expr condition, Expr if_true, Expr if_false);

// These say "no" when they cannot tell.
bool provably_non_negative(Expr e);
bool provably_equal(Expr a, Expr b);
bool provably_divisible(Expr e, Expr divisor);

// Joins the pieces of a split index, such as 8 * (x / 8) + x % 8.
Expr recombine(Expr e);

using Substitution = std::map<std::string, Expr>;
Expr substitute(Expr e, const Substitution& values);

// Visits every size and index variable, but not the sizes in an index's extent.
void for_each_variable(Expr e, const std::function<void(const Atom&)>& visit);
bool mentions(Expr e, const std::string& variable);

// `e` as slope * variable + rest, where neither part mentions the variable.
struct Linear {
  Expr slope;
  Expr rest;
};
std::optional<Linear> linear_in(Expr e, const std::string& variable);

using VariableValues = std::function<int64_t(const Atom&)>;
int64_t evaluate(Expr e, const VariableValues& value_of);
double evaluate_real(Expr e, const VariableValues& value_of);

// The largest absolute value that any integer part of `e` can take.
int64_t magnitude(Expr e);
// The same for the sums and products of these terms, without what lies inside their atoms.
int64_t own_magnitude(const std::vector<Term>& terms);

// Python-like text that parse_expr reads back.
std::string format_as(Expr e);

// C++ text. It calls floor_div, floor_mod, min_of and max_of. With `guard_divisors`, all division by a
// variable goes through the first two, which give 0 for a divisor of 0. Sizes must be of a type named Index, which
// holds magnitude(e). Whatever could outgrow an int is computed in that, whichever type the other variables have.
std::string to_cpp(Expr e, bool guard_divisors = false);

}  // namespace ingot
