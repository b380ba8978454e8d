// The functions that size expressions may call, under each of their spellings.
#include <bit>
#include <numeric>

#include "codegen/shape/parse.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

using Arguments = const std::vector<Expr>&;

struct SizeFunction {
  const char* names;
  size_t arity;  // 0 for one or more.
  Expr (*apply)(Arguments);
};

template <Expr (*Combine)(Expr, Expr)>
Expr fold(Arguments a) {
  return std::accumulate(a.begin() + 1, a.end(), a[0], Combine);
}

Expr truth(Expr e) { return is_flag(e) ? e : negation(equal(e, 0)); }
Expr logical_and(Expr a, Expr b) { return both(truth(a), truth(b)); }
Expr logical_or(Expr a, Expr b) { return either(truth(a), truth(b)); }

Expr power(Arguments a) {
  constexpr int64_t kLargestExpanded = 8;
  const std::optional<int64_t> exponent = a[1].constant();
  if (a[0].is_real() || a[1].is_real() || (exponent && *exponent < 0)) return call("pow", a);
  if (!exponent || *exponent > kLargestExpanded) return call("round", {call("pow", a)});
  Expr result = 1;
  for (int64_t i = 0; i < *exponent; ++i) result = result * a[0];
  return result;
}

Expr next_power_of_two(Arguments a) {
  const Expr size = max(a[0], 1);
  const int64_t fixed = size.constant().value_or(Range::kUnbounded);
  if (fixed < Range::kUnbounded) return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(fixed)));
  return power({2, call("ceil", {call("log2", {size})})});
}

Expr choose(Arguments a) {
  const Expr condition = truth(a[0]);
  if (a[1].is_real() || a[2].is_real()) return condition * a[1] + negation(condition) * a[2];
  return select(condition, a[1], a[2]);
}

const SizeFunction kFunctions[] = {
    {"Integer Float Identity pos", 1, [](Arguments a) { return a[0]; }},
    {"Add add sym_sum", 0, fold<operator+ >},
    {"Mul mul multiply", 0, fold<operator*>},
    {"sub", 2, [](Arguments a) { return a[0] - a[1]; }},
    {"neg", 1, [](Arguments a) { return -a[0]; }},
    {"Abs abs", 1, [](Arguments a) { return max(a[0], -a[0]); }},
    {"Pow pow PowByNatural FloatPow", 2, power},
    {"FloorDiv CleanDiv floordiv", 2, fold<floor_div>},
    {"CeilDiv cdiv", 2, fold<ceil_div>},
    {"Mod PythonMod mod", 2, fold<mod>},
    {"ModularIndexing", 3, [](Arguments a) { return mod(floor_div(a[0], a[1]), a[2]); }},
    {"Min min sym_min fmin", 0, fold<min>},
    {"Max max sym_max fmax", 0, fold<max>},
    {"Rational IntTrueDiv FloatTrueDiv truediv divide", 2, [](Arguments a) { return call("divide", a); }},
    {"ToFloat float sym_float", 1, [](Arguments a) { return a[0].is_real() ? a[0] : call("float", a); }},
    {"single", 1, [](Arguments a) { return call("single", a); }},
    {"TruncToInt trunc int sym_int", 1, [](Arguments a) { return call("trunc", a); }},
    {"TruncToFloat", 1, [](Arguments a) { return call("float", {call("trunc", a)}); }},
    {"FloorToInt floor", 1, [](Arguments a) { return call("floor", a); }},
    {"CeilToInt ceil ceiling", 1, [](Arguments a) { return call("ceil", a); }},
    {"RoundToInt round", 1, [](Arguments a) { return call("round", a); }},
    {"OpaqueUnaryFn_sqrt sqrt sym_sqrt _sym_sqrt", 1, [](Arguments a) { return call("sqrt", a); }},
    {"OpaqueUnaryFn_log2 log2 _sym_log2", 1, [](Arguments a) { return call("log2", a); }},
    {"next_power_of_2", 1, next_power_of_two},
    {"Equality Eq eq", 2, fold<equal>},
    {"Unequality Ne ne", 2, [](Arguments a) { return negation(equal(a[0], a[1])); }},
    {"GreaterThan Ge ge at_least", 2, fold<at_least>},
    {"LessThan Le le", 2, [](Arguments a) { return at_least(a[1], a[0]); }},
    {"StrictLessThan Lt lt", 2, fold<less>},
    {"StrictGreaterThan Gt gt", 2, [](Arguments a) { return less(a[1], a[0]); }},
    {"and_ BitwiseFn_bitwise_and", 2, fold<bits_and>},
    {"or_ BitwiseFn_bitwise_or", 2,
     [](Arguments a) {
       return is_flag(a[0]) && is_flag(a[1]) ? either(a[0], a[1]) : a[0] - bits_and(a[0], a[1]) + a[1];
     }},
    {"xor BitwiseFn_bitwise_xor", 2, [](Arguments a) { return a[0] - 2 * bits_and(a[0], a[1]) + a[1]; }},
    {"lshift LShift", 2, [](Arguments a) { return a[0] * power({2, a[1]}); }},
    {"rshift RShift", 2, [](Arguments a) { return floor_div(a[0], max(power({2, min(a[1], 61)}), 1)); }},
    {"And", 0, fold<logical_and>},
    {"Or", 0, fold<logical_or>},
    {"Not not_ sym_not", 1, [](Arguments a) { return negation(truth(a[0])); }},
    {"Where sym_ite", 3, choose},
};

const SizeFunction* find_function(const std::string& qualified_name) {
  static const auto by_name = [] {
    std::map<std::string, const SizeFunction*> table;
    for (const SizeFunction& function : kFunctions) {
      for (const std::string& name : split(function.names, ' ')) table[name] = &function;
    }
    return table;
  }();
  const auto found = by_name.find(qualified_name.substr(qualified_name.rfind('.') + 1));
  return found != by_name.end() ? found->second : nullptr;
}

}  // namespace

bool is_size_function(const std::string& name) { return find_function(name) != nullptr; }

Expr apply_size_function(const std::string& name, const std::vector<Expr>& arguments) {
  const SizeFunction* function = find_function(name);
  if (function == nullptr) fail("unknown function {}", excerpt(name));
  require(function->arity == 0 ? !arguments.empty() : arguments.size() == function->arity, "{} is given {} arguments",
          name, arguments.size());
  return function->apply(arguments);
}

}  // namespace ingot
