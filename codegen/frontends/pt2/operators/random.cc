// Operators that draw random numbers. The in-place forms take only the type and shape of their argument.

#include "codegen/graph/math/random.h"
#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/control.h"

namespace ingot {
namespace {

Shape drawn_shape(const Call& call) {
  call.ignore("size");
  if (call.has("self")) return call.self().shape();
  return call.result().shape;
}

using Draw = Value (*)(Graph&, DType, const Shape&);

Value drawn(const Call& call, Draw draw) { return draw(call.graph(), call.result_dtype(), drawn_shape(call)); }

Value parameter(const Call& call, const char* name, double fallback) {
  return call.operand(name, call.result_dtype() == DType::kF64 ? DType::kF64 : DType::kF32, fallback);
}

Value normal(const Call& call, double usual_mean, double usual_deviation) {
  const Value unit = drawn(call, random_normal);
  const Value spread = unit * parameter(call, "std", usual_deviation);
  return spread + parameter(call, "mean", usual_mean);
}

Value uniform(const Call& call) {
  const Value low = parameter(call, "from", 0);
  const Value width = parameter(call, "to", 1) - low;
  return low + drawn(call, random_uniform) * width;
}

Value bernoulli(const Call& call) {
  const bool is_of_self = call.overload == "default" || call.overload == "out";
  const Value chance = is_of_self ? to_compute_type(call.self()) : parameter(call, "p", 0.5);
  return is_less(random_uniform(call.graph(), chance.dtype(), drawn_shape(call)), chance);
}

Value integers(const Call& call, const char* low, const char* end) {
  require(call.has(end), "it needs both ends of its range");
  const Value first = call.operand(low, DType::kI64, 0);
  return random_integers(first, call.operand(end, DType::kI64), drawn_shape(call));
}

}  // namespace

void add_random_operators(OperatorTable& table) {
  table.add("rand rand_like uniform", uniform);
  table.add("randn randn_like normal normal_functional", [](const Call& c) { return normal(c, 0, 1); });
  table.add("log_normal", [](const Call& c) { return exp_of(normal(c, 1, 2)); });
  table.add("exponential", [](const Call& c) {
    const Value unit = drawn(c, random_exponential);
    return unit / parameter(c, "lambd", 1);
  });
  table.add("bernoulli", bernoulli);
  table.add("randint randint_like", [](const Call& c) { return integers(c, "low", "high"); });
  table.add("random", [](const Call& c) { return integers(c, "from", "to"); });
  table.add("randperm", [](const Call& c) { return argsort(random_bits(c.graph(), {c.size("n")}), 0, false); });
  table.add("multinomial",
            [](const Call& c) { return random_choices(c.self(), c.size("num_samples"), c.flag("replacement")); });
}

}  // namespace ingot
