#include "codegen/graph/counts.h"

#include <algorithm>

#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {

namespace {

using Bound = std::optional<Expr>;

class Bounder {
 public:
  Bounder(const Graph& graph, const MissingBound& unbounded) : graph_(graph), unbounded_(unbounded) {}

  Bound of(Expr e, bool upper) const {
    if (!graph_.is_counted(e)) return e;
    Expr total = 0;
    for (const Term& term : e.terms()) {
      const Bound part = of(term, upper == (term.coefficient > 0));
      if (!part) return known(e.range(), upper);
      total = total + term.coefficient * *part;
    }
    return total;
  }

 private:
  static Bound known(Range range, bool upper) {
    const int64_t limit = upper ? range.high : range.low;
    return std::abs(limit) < Range::kUnbounded ? Bound(limit) : std::nullopt;
  }

  Bound of(const Term& term, bool upper) const {
    Expr product = 1;
    for (const Atom* atom : term.factors) {
      const Bound factor = term.factors.size() == 1 || atom->range.low >= 0 ? of(*atom, upper) : std::nullopt;
      if (!factor) return std::nullopt;
      product = product * *factor;
    }
    return product;
  }

  Bound of_count(const Atom& atom) const {
    const auto is_it = [&](const CountedSize& count) { return count.symbol.atom()->name == atom.name; };
    const CountedSize& count = *std::ranges::find_if(graph_.counts, is_it);
    if (count.bound) return of(*count.bound, true);
    return unbounded_ ? unbounded_(count) : std::nullopt;
  }

  // Of a minimum, either argument's upper bound will do. One that asks for no new bound is tried first.
  Bound of_extreme(const Atom& atom, bool upper) const {
    const bool needs_both = upper == (atom.kind == AtomKind::kMax);
    const MissingBound none;
    for (const MissingBound* ask : {&none, &unbounded_}) {
      const Bound a = Bounder(graph_, *ask).of(atom.arguments[0], upper);
      const Bound b = Bounder(graph_, *ask).of(atom.arguments[1], upper);
      if (a && b) return atom.kind == AtomKind::kMax ? max(*a, *b) : min(*a, *b);
      if (!needs_both && (a || b)) return a ? a : b;
    }
    return std::nullopt;
  }

  Bound of(const Atom& atom, bool upper) const {
    const Expr whole = Expr::from_terms({{1, {&atom}}});
    if (!graph_.is_counted(whole)) return whole;
    if (atom.kind == AtomKind::kSize && upper) return of_count(atom);
    if (atom.kind == AtomKind::kMin || atom.kind == AtomKind::kMax) return of_extreme(atom, upper);
    if (atom.kind == AtomKind::kFloorDiv) {
      const Bound above = of(atom.arguments[0], upper);
      const Bound below = of(atom.arguments[1], !upper);
      const bool is_monotone = atom.arguments[0].range().low >= 0 || !graph_.is_counted(atom.arguments[1]);
      if (above && below && is_monotone) return floor_div(*above, max(*below, 1));
    }
    if (atom.kind == AtomKind::kMod && upper) {
      if (const Bound divisor = of(atom.arguments[1], true)) return *divisor - 1;
    }
    return atom.kind == AtomKind::kCall ? of_call(atom, upper) : known(atom.range, upper);
  }

  // Every function but a division's second argument grows with what it is given, where that is not negative.
  Bound of_call(const Atom& atom, bool upper) const {
    if (atom.name == "at_least") return upper ? 1 : 0;
    std::vector<Expr> arguments;
    for (const Expr& argument : atom.arguments) {
      const Bound bound = of(argument, upper != (atom.name == "divide" && !arguments.empty()));
      if (!bound) return std::nullopt;
      arguments.push_back(*bound);
    }
    return call(atom.name, arguments);
  }

  const Graph& graph_;
  const MissingBound& unbounded_;
};

Value call_on_values(const std::string& name, Values x) {
  using enum ScalarOp;
  static const std::map<std::string, ScalarOp> kOperations = {
      {"add", add},      {"multiply", mul}, {"divide", div},  {"pow", pow},     {"sqrt", sqrt}, {"log2", log2},
      {"fmin", minimum}, {"fmax", maximum}, {"trunc", trunc}, {"floor", floor}, {"ceil", ceil}, {"round", round}};
  for (Value& operand : x) operand = cast(operand, DType::kF64);
  if (name == "at_least") return cast(apply(less_equal, {x[1], x[0]}), DType::kI64);
  if (name == "single") return cast(cast(x[0], DType::kF32), DType::kF64);
  const Value result = name == "float" ? x[0] : apply(kOperations.at(name), x);
  return find_real_function(name)->returns_integer ? cast(result, DType::kI64) : result;
}

Value value_of(Graph& graph, const Atom& atom, const Shape& shape, const std::map<std::string, Value>& loaded) {
  if (atom.kind == AtomKind::kSize || atom.kind == AtomKind::kIndex) return broadcast_to(loaded.at(atom.name), shape);
  Values x;
  for (const Expr& argument : atom.arguments) x.push_back(value_of(graph, argument, shape, loaded));
  switch (atom.kind) {
    case AtomKind::kFloorDiv: return apply(ScalarOp::floor_divide, x);
    case AtomKind::kMod: return apply(ScalarOp::remainder, x);
    case AtomKind::kMin: return apply(ScalarOp::minimum, x);
    case AtomKind::kMax: return apply(ScalarOp::maximum, x);
    case AtomKind::kBitsAnd: return apply(ScalarOp::bit_and, x);
    case AtomKind::kNonNegative:
      return cast(apply(ScalarOp::less_equal, {constant_like(x[0], 0.0), x[0]}), DType::kI64);
    case AtomKind::kIsZero: return cast(apply(ScalarOp::equal, {constant_like(x[0], 0.0), x[0]}), DType::kI64);
    default: return call_on_values(atom.name, x);
  }
}

}  // namespace

Expr add_count(Value value, std::optional<Expr> bound, Range range) {
  Graph& graph = *value.graph;
  value = cast(reshape(value, {}), DType::kI64);
  if (const std::optional<Expr> known = integer_formula(value)) return *known;
  for (const CountedSize& count : graph.counts) {
    const Node& node = graph[count.node];
    if (node.inputs[0] == value.id && graph.encloses(node.region, graph.current_region)) return count.symbol;
  }
  if (bound) range.high = std::max(range.low, std::min(range.high, bound->range().high));
  if (!bound && range.high < Range::kUnbounded) bound = range.high;
  if (range.low == range.high) return range.low;
  constexpr int64_t kUsual = 64;
  const size_t position = graph.counts.size();
  const Expr symbol = Expr::size(fmt::format("u{}", position), range);
  const int64_t example = std::clamp(bound ? example_value(*bound, graph.sizes) : kUsual, range.low, range.high);
  graph.sizes.push_back({symbol, example, -1, -1});
  const Origin& origin = graph.current_origin;
  graph.counts.push_back({symbol, add_node(graph, op::Count{position}, {value}, DType::kI64, {}).id, bound,
                          origin.layer.empty() ? origin.name : fmt::format("{} in {}", origin.name, origin.layer)});
  return symbol;
}

void bound_count(Graph& graph, Expr size, Expr bound) {
  for (CountedSize& count : graph.counts) {
    const bool is_always_checked = graph[count.node].region == graph.current_region;
    if (count.symbol == size && !count.bound && is_always_checked) count.bound = upper_bound(graph, bound);
  }
}

std::optional<Expr> upper_bound(const Graph& graph, Expr size, const MissingBound& unbounded) {
  return Bounder(graph, unbounded).of(size, true);
}

Value value_of(Graph& graph, Expr e, const Shape& shape, const std::map<std::string, Value>& loaded) {
  const auto is_loaded = [&](Expr part) {
    return std::ranges::any_of(loaded, [&](const auto& entry) { return mentions(part, entry.first); });
  };
  if (!is_loaded(e)) return formula(graph, e.is_real() ? DType::kF64 : DType::kI64, shape, e);
  if (e.is_real()) return value_of(graph, *e.atom(), shape, loaded);
  Expr known = 0;
  Values parts;
  for (const Term& term : e.terms()) {
    Expr scale = term.coefficient;
    std::optional<Value> product;
    for (const Atom* atom : term.factors) {
      const Expr factor = Expr::from_terms({{1, {atom}}});
      if (!is_loaded(factor)) scale = scale * factor;
      if (!is_loaded(factor)) continue;
      const Value own = value_of(graph, *atom, shape, loaded);
      product = product ? *product * own : own;
    }
    if (product) parts.push_back(*product * formula(graph, DType::kI64, shape, scale));
    if (!product) known = known + scale;
  }
  Value total = formula(graph, DType::kI64, shape, known);
  for (const Value& part : parts) total = total + part;
  return total;
}

Value checked_zero(Value holds, const std::string& complaint) {
  const op::Lookup lookup{.index = {0}, .bounds = {1}, .complaint = complaint};
  return gather(constant(*holds.graph, DType::kI64, {1}, 0.0), holds.shape(), lookup,
                {cast(logical_not(holds), DType::kI64)});
}

void require_of_data(Value holds, const std::string& complaint) {
  holds.graph->require_at_run_time(add_count(holds, 1), complaint);
}

}  // namespace ingot
