// Walks over expressions: evaluation, substitution and queries.
#include <algorithm>
#include <array>
#include <cmath>

#include "codegen/shape/expr.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

constexpr std::array<RealFunction, 15> kRealFunctions = {{
    {"float", 1, false, "{0}", [](double a, double) { return a; }},
    {"single", 1, false, "double(float({0}))",
     [](double a, double) { return static_cast<double>(static_cast<float>(a)); }},
    {"add", 2, false, "({0} + {1})", [](double a, double b) { return a + b; }},
    {"multiply", 2, false, "({0} * {1})", [](double a, double b) { return a * b; }},
    {"divide", 2, false, "({0} / {1})", [](double a, double b) { return a / b; }},
    {"pow", 2, false, "pow({0}, {1})", [](double a, double b) { return std::pow(a, b); }},
    {"sqrt", 1, false, "sqrt({0})", [](double a, double) { return std::sqrt(a); }},
    {"log2", 1, false, "log2({0})", [](double a, double) { return std::log2(a); }},
    {"fmin", 2, false, "fmin({0}, {1})", [](double a, double b) { return std::fmin(a, b); }},
    {"fmax", 2, false, "fmax({0}, {1})", [](double a, double b) { return std::fmax(a, b); }},
    {"trunc", 1, true, "Index({0})", [](double a, double) { return std::trunc(a); }},
    {"floor", 1, true, "Index(floor({0}))", [](double a, double) { return std::floor(a); }},
    {"ceil", 1, true, "Index(ceil({0}))", [](double a, double) { return std::ceil(a); }},
    {"round", 1, true, "Index(rint({0}))", [](double a, double) { return std::rint(a); }},
    {"at_least", 2, true, "({0} >= {1})", [](double a, double b) { return a >= b ? 1.0 : 0.0; }},
}};

int64_t to_integer(double value) {
  require(std::abs(value) < static_cast<double>(Range::kUnbounded), "a size expression overflows 64 bits");
  return static_cast<int64_t>(value);
}

double evaluate_call(const Atom& atom, const VariableValues& value_of) {
  const double a = evaluate_real(atom.arguments.front(), value_of);
  return find_real_function(atom.name)->apply(a, evaluate_real(atom.arguments.back(), value_of));
}

int64_t evaluate_atom(const Atom& atom, const VariableValues& value_of) {
  if (atom.kind == AtomKind::kSize || atom.kind == AtomKind::kIndex) return value_of(atom);
  if (atom.kind == AtomKind::kRealConstant) return to_integer(atom.real);
  if (atom.kind == AtomKind::kCall) return to_integer(evaluate_call(atom, value_of));
  const int64_t a = evaluate(atom.arguments[0], value_of);
  if (atom.kind == AtomKind::kNonNegative) return a >= 0 ? 1 : 0;
  if (atom.kind == AtomKind::kIsZero) return a == 0 ? 1 : 0;
  const int64_t b = evaluate(atom.arguments[1], value_of);
  if (atom.kind == AtomKind::kMin) return std::min(a, b);
  if (atom.kind == AtomKind::kMax) return std::max(a, b);
  if (atom.kind == AtomKind::kBitsAnd) return a & b;
  if (b == 0) return 0;
  const int64_t quotient = a / b - static_cast<int64_t>(a % b != 0 && (a < 0) != (b < 0));
  return atom.kind == AtomKind::kFloorDiv ? quotient : a - quotient * b;
}

Expr substitute_atom(const Atom& atom, const Substitution& values) {
  if (atom.kind == AtomKind::kSize || atom.kind == AtomKind::kIndex) {
    if (const auto found = values.find(atom.name); found != values.end()) return found->second;
  }
  std::vector<Expr> arguments;
  arguments.reserve(atom.arguments.size());
  for (const Expr& argument : atom.arguments) arguments.push_back(substitute(argument, values));
  if (arguments == atom.arguments) return Expr::from_terms({{1, {&atom}}});
  switch (atom.kind) {
    case AtomKind::kIndex: return Expr::index(atom.name, arguments[0]);
    case AtomKind::kFloorDiv: return arguments[1] == 0 ? 0 : floor_div(arguments[0], arguments[1]);
    case AtomKind::kMod: return arguments[1] == 0 ? 0 : mod(arguments[0], arguments[1]);
    case AtomKind::kMin: return min(arguments[0], arguments[1]);
    case AtomKind::kMax: return max(arguments[0], arguments[1]);
    case AtomKind::kBitsAnd: return bits_and(arguments[0], arguments[1]);
    case AtomKind::kNonNegative: return at_least(arguments[0], 0);
    case AtomKind::kIsZero: return equal(arguments[0], 0);
    default: return call(atom.name, arguments);
  }
}

}  // namespace

const RealFunction* find_real_function(const std::string& name) {
  const auto* found = std::ranges::find(kRealFunctions, name, &RealFunction::name);
  return found != kRealFunctions.end() ? found : nullptr;
}

Expr call(const std::string& function, const std::vector<Expr>& arguments) {
  const RealFunction* known = find_real_function(function);
  ensure(known != nullptr && std::cmp_equal(known->arity, arguments.size()), "bad call of {}", function);
  if (known->arity == 1 && known->returns_integer && !arguments[0].is_real()) return arguments[0];
  Atom atom{AtomKind::kCall, function, arguments, function == "at_least" ? Range{0, 1} : Range{}};
  bool has_variable = false;
  for (const Expr& argument : arguments) for_each_variable(argument, [&](const Atom&) { has_variable = true; });
  if (has_variable) return Expr::from_atom(std::move(atom));
  const double value = evaluate_call(atom, {});
  return known->returns_integer ? Expr(to_integer(value)) : Expr::real(value);
}

int64_t evaluate(Expr e, const VariableValues& value_of) {
  int64_t total = 0;
  bool overflow = false;
  for (const Term& term : e.terms()) {
    int64_t product = term.coefficient;
    for (const Atom* atom : term.factors) {
      overflow |= __builtin_mul_overflow(product, evaluate_atom(*atom, value_of), &product);
    }
    overflow |= __builtin_add_overflow(total, product, &total);
  }
  require(!overflow, "a size expression overflows 64 bits");
  return total;
}

double evaluate_real(Expr e, const VariableValues& value_of) {
  if (!e.is_real()) return static_cast<double>(evaluate(e, value_of));
  return e.atom()->kind == AtomKind::kRealConstant ? e.atom()->real : evaluate_call(*e.atom(), value_of);
}

Expr substitute(Expr e, const Substitution& values) {
  if (e.constant()) return e;
  if (const Atom* atom = e.atom()) return substitute_atom(*atom, values);
  Expr total = 0;
  for (const Term& term : e.terms()) {
    Expr product = term.coefficient;
    for (const Atom* atom : term.factors) product = product * substitute_atom(*atom, values);
    total = total + product;
  }
  return recombine(total);
}

void for_each_variable(Expr e, const std::function<void(const Atom&)>& visit) {
  for (const Term& term : e.terms()) {
    for (const Atom* atom : term.factors) {
      if (atom->kind == AtomKind::kSize || atom->kind == AtomKind::kIndex) {
        visit(*atom);
      } else {
        for (const Expr& argument : atom->arguments) for_each_variable(argument, visit);
      }
    }
  }
}

bool mentions(Expr e, const std::string& variable) {
  bool found = false;
  for_each_variable(e, [&](const Atom& atom) { found |= atom.name == variable; });
  return found;
}

std::optional<Linear> linear_in(Expr e, const std::string& variable) {
  std::vector<Term> slope;
  std::vector<Term> rest;
  for (Term term : e.terms()) {
    const size_t power = std::erase_if(term.factors, [&](const Atom* atom) { return atom->name == variable; });
    if (power > 1 || mentions(Expr::from_terms({term}), variable)) return std::nullopt;
    (power == 1 ? slope : rest).push_back(std::move(term));
  }
  return Linear{Expr::from_terms(std::move(slope)), Expr::from_terms(std::move(rest))};
}

int64_t own_magnitude(const std::vector<Term>& terms) {
  double total = 0;
  for (const Term& term : terms) {
    double product = std::abs(static_cast<double>(term.coefficient));
    for (const Atom* atom : term.factors)
      product *= static_cast<double>(std::max({-atom->range.low, atom->range.high, int64_t{1}}));
    total += product;
  }
  return static_cast<int64_t>(std::min(total, static_cast<double>(Range::kUnbounded)));
}

int64_t magnitude(Expr e) {
  int64_t largest = e.is_real() ? 0 : own_magnitude(e.terms());
  for (const Term& term : e.terms()) {
    for (const Atom* atom : term.factors) {
      for (const Expr& argument : atom->arguments) largest = std::max(largest, magnitude(argument));
    }
  }
  return largest;
}

}  // namespace ingot
