#include <algorithm>
#include <cmath>
#include <utility>

#include "codegen/shape/expr.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

bool may_outgrow_int(const std::vector<Term>& terms) { return own_magnitude(terms) > INT32_MAX; }

class Printer {
 public:
  Printer(bool cpp, bool guard_divisors) : cpp_(cpp), guard_divisors_(guard_divisors) {}

  std::string sum(Expr e) const {
    if (e.terms().empty()) return "0";
    if (const Atom* lone = e.atom()) return atom(*lone, false);
    if (is_conjunction(e))
      return "(" + join(e.terms()[0].factors, " && ", [&](const Atom* a) { return atom(*a, false); }) + ")";
    std::vector<Term> terms = e.terms();
    std::ranges::stable_partition(terms, [](const Term& term) { return term.coefficient > 0; });
    std::string text;
    bool sum_is_narrow = cpp_ && may_outgrow_int(terms);
    for (const Term& term : terms) {
      const bool negative = term.coefficient < 0;
      text += text.empty() ? (negative ? "-" : "") : (negative ? " - " : " + ");
      std::vector<std::string> factors;
      if (std::abs(term.coefficient) != 1 || term.factors.empty()) {
        factors.push_back(std::to_string(std::abs(term.coefficient)));
      }
      const bool widens = std::exchange(sum_is_narrow, false) || (cpp_ && may_outgrow_int({term}));
      for (size_t i = 0; i < term.factors.size(); ++i)
        factors.push_back(widens && i == 0 ? as_index(*term.factors[i]) : atom(*term.factors[i], true));
      if (widens && term.factors.empty() && terms.size() > 1) factors[0] = "Index(" + factors[0] + ")";
      text += join(factors, " * ");
    }
    return text;
  }

 private:
  bool is_conjunction(Expr e) const {
    const Term& term = e.terms()[0];
    const auto is_flag = [](const Atom* a) { return a->range.is_flag(); };
    return cpp_ && e.terms().size() == 1 && term.coefficient == 1 && term.factors.size() > 1 &&
           std::ranges::all_of(term.factors, is_flag);
  }

  // Only sizes are known to be of type Index. A lane, a condition or a literal is an int, and would compute in that.
  std::string as_index(const Atom& a) const {
    return a.kind == AtomKind::kSize ? a.name : "Index(" + atom(a, false) + ")";
  }

  std::string operand(Expr e) const {
    if (const Atom* lone = e.atom()) return atom(*lone, true);
    return e.constant() ? sum(e) : "(" + sum(e) + ")";
  }

  std::string comparison(Expr e, bool equality) const {
    std::vector<Term> positive = e.terms();
    std::erase_if(positive, [](const Term& term) { return term.coefficient < 0; });
    const Expr left = Expr::from_terms(positive);
    const Expr right = left - e;
    // Two comparisons in a row would chain in Python, and group by precedence in C++.
    const auto side = [&](Expr part) {
      const Atom* lone = part.atom();
      const bool compares =
          lone != nullptr && (lone->kind == AtomKind::kNonNegative || lone->kind == AtomKind::kIsZero);
      return compares ? operand(part) : sum(part);
    };
    if (equality) return side(left) + " == " + side(right);
    return left.constant() ? side(right) + " <= " + side(left) : side(left) + " >= " + side(right);
  }

  std::string real_call(const Atom& call) const {
    if (!cpp_) return call.name + "(" + join(call.arguments, ", ", [&](Expr e) { return sum(e); }) + ")";
    const auto as_double = [&](Expr e) { return e.is_real() ? sum(e) : "double(" + sum(e) + ")"; };
    return fmt::format(fmt::runtime(find_real_function(call.name)->cpp), as_double(call.arguments.front()),
                       as_double(call.arguments.back()));
  }

  std::string atom(const Atom& a, bool nested) const {
    const auto infix = [&](const std::string& text) { return nested ? "(" + text + ")" : text; };
    const auto function = [&](const char* name) {
      return fmt::format("{}({}, {})", name, sum(a.arguments[0]), sum(a.arguments[1]));
    };
    switch (a.kind) {
      case AtomKind::kSize:
      case AtomKind::kIndex: return a.name;
      case AtomKind::kFloorDiv:
      case AtomKind::kMod: {
        const bool is_mod = a.kind == AtomKind::kMod;
        const bool plain = a.arguments[0].range().low >= 0 && a.arguments[1].range().low >= (guard_divisors_ ? 1 : 0);
        if (cpp_ && !plain) return function(is_mod ? "floor_mod" : "floor_div");
        const char* symbol = is_mod ? " % " : (cpp_ ? " / " : " // ");
        return infix(operand(a.arguments[0]) + symbol + operand(a.arguments[1]));
      }
      case AtomKind::kMin: return function(cpp_ ? "min_of" : "min");
      case AtomKind::kMax: return function(cpp_ ? "max_of" : "max");
      case AtomKind::kBitsAnd: return "(" + operand(a.arguments[0]) + " & " + operand(a.arguments[1]) + ")";
      case AtomKind::kNonNegative: return infix(comparison(a.arguments[0], false));
      case AtomKind::kIsZero: return infix(comparison(a.arguments[0], true));
      case AtomKind::kRealConstant:
        if (cpp_ && !std::isfinite(a.real)) return std::isnan(a.real) ? "NAN" : (a.real < 0 ? "-INFINITY" : "INFINITY");
        return fmt::format("{:#}", a.real);
      case AtomKind::kCall: return real_call(a);
    }
    return {};
  }

  bool cpp_;
  bool guard_divisors_;
};

}  // namespace

std::string format_as(Expr e) { return Printer(false, false).sum(e); }
std::string to_cpp(Expr e, bool guard_divisors) { return Printer(true, guard_divisors).sum(e); }

}  // namespace ingot
