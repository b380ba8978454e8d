#include "codegen/graph/control.h"

#include <algorithm>

#include "codegen/graph/counts.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {

namespace {

using Body = std::function<Values(const Values&)>;

Value generator(Graph& graph) { return add_node(graph, op::State{kGeneratorState}, {}, DType::kI64, {2}); }

Value draws_so_far(Graph& graph) { return graph.draws ? Value{&graph, *graph.draws} : pick(generator(graph), 0, 1); }

// Makes a region current while it lives, also if its body throws.
class Inside {
 public:
  Inside(Graph& graph, Region region) : graph_(graph), outer_(graph.current_region), origin_(graph.current_origin) {
    region.parent = outer_;
    graph.current_region = static_cast<int>(graph.regions.size());
    graph.regions.push_back(region);
  }
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;
  ~Inside() {
    graph_.current_region = outer_;
    graph_.current_origin = origin_;
  }

 private:
  Graph& graph_;
  int outer_;
  Origin origin_;
};

// A scatter into what was carried can leave its result where it is.
Value as_next(Value value, Value carried, size_t slot, const Values& others) {
  Graph& graph = *value.graph;
  require(value.dtype() == carried.dtype() && value.rank() == carried.rank(), "a turn leaves {} where it was given {}",
          describe_type(value.dtype(), value.shape()), describe_type(carried.dtype(), carried.shape()));
  value = assume_shape(value, carried.shape());
  const bool is_own_write =
      value->is<op::Scatter>() && value->region == graph.current_region && value.input(0) == carried;
  if (value == carried || (is_own_write && std::ranges::count(others, value) == 0)) return value;
  return add_node(graph, op::Next{slot}, {value}, value.dtype(), value.shape());
}

Values in_region(Graph& graph, const Region& region, Values carried, const Body& body) {
  const auto id = static_cast<int>(graph.regions.size());
  const std::optional<NodeId> draws_before = graph.draws;
  carried.insert(carried.begin(), draws_so_far(graph));
  for (size_t slot = 0; slot < carried.size(); ++slot)
    carried[slot] =
        add_node(graph, op::Carried{id, slot}, {carried[slot]}, carried[slot].dtype(), carried[slot].shape());
  Values next;
  {
    const Inside inside(graph, region);
    const Origin origin = graph.current_origin;
    graph.draws = carried[0].id;
    Values left = body({carried.begin() + 1, carried.end()});
    graph.current_origin = origin;
    require(left.size() + 1 == carried.size(), "a turn leaves {} values of {}", left.size(), carried.size() - 1);
    left.insert(left.begin(), draws_so_far(graph));
    for (size_t slot = 0; slot < left.size(); ++slot) next.push_back(as_next(left[slot], carried[slot], slot, next));
  }
  const bool draws = next[0] != carried[0];
  Values inputs(carried.begin() + (draws ? 0 : 1), carried.end());
  const size_t count = inputs.size();
  inputs.insert(inputs.end(), next.end() - static_cast<ptrdiff_t>(count), next.end());
  const Value close = add_node(graph, op::Close{id, count}, inputs, DType::kBool, {});
  Values results;
  for (size_t slot = 0; slot < count; ++slot)
    results.push_back(add_node(graph, op::Exit{slot}, {close}, inputs[slot].dtype(), inputs[slot].shape()));
  graph.draws = draws ? results[0].id : draws_before;
  return {results.begin() + (draws ? 1 : 0), results.end()};
}

Values only_if(Value condition, Values otherwise, const std::function<Values()>& body) {
  Graph& graph = *condition.graph;
  if (const std::optional<Expr> known = integer_formula(condition); known && !graph.is_counted(*known))
    return in_region(graph, {.trips = *known}, otherwise, [&](const Values&) { return body(); });
  otherwise.push_back(condition);
  Values results = in_region(graph, {Region::kIf}, otherwise, [&](const Values& carried) {
    Values left = body();
    left.push_back(carried.back());
    return left;
  });
  results.pop_back();
  return results;
}

// Where the two sides give a result different sizes, it has room for both, and its real sizes go along with it.
struct Room {
  Values zeros;
  std::vector<std::pair<size_t, size_t>> counted;  // Results and their axes.

  Values filled_with(Values results) const {
    for (const auto& [position, axis] : counted)
      results.push_back(formula(*zeros[0].graph, DType::kI64, {}, results[position].size(axis)));
    for (size_t i = 0; i + counted.size() < results.size(); ++i) {
      const Index at = axis_variables(zeros[i].shape());
      Expr inside = 1;
      for (size_t axis = 0; axis < at.size(); ++axis) inside = both(inside, less(at[axis], results[i].size(axis)));
      results[i] = view(results[i], zeros[i].shape(), at, inside);
    }
    return results;
  }
};

Room room_for(Graph& graph, const Values& a, const Values& b, size_t outer_counts) {
  const auto is_inner = [&](Expr size) {
    return std::any_of(graph.counts.begin() + static_cast<ptrdiff_t>(outer_counts), graph.counts.end(),
                       [&](const CountedSize& count) { return mentions(size, count.symbol.atom()->name); });
  };
  require(a.size() == b.size(), "its two sides give different numbers of results");
  Room room;
  for (size_t i = 0; i < a.size(); ++i) {
    require(a[i].dtype() == b[i].dtype() && a[i].rank() == b[i].rank(), "one side gives {} and the other {}",
            describe_type(a[i].dtype(), a[i].shape()), describe_type(b[i].dtype(), b[i].shape()));
    Shape shape = a[i].shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == b[i].size(axis) && !is_inner(shape[axis])) continue;
      const std::optional<Expr> most = upper_bound(graph, max(shape[axis], b[i].size(axis)));
      require(most.has_value(), "a side gives a size that has no bound; give it one with torch._check(n <= N)");
      shape[axis] = most.value_or(0);
      room.counted.emplace_back(i, axis);
    }
    room.zeros.push_back(constant(graph, a[i].dtype(), shape, 0.0));
  }
  room.zeros.insert(room.zeros.end(), room.counted.size(), constant(graph, DType::kI64, {}, 0.0));
  return room;
}

}  // namespace

Expr add_step(Graph& graph, Expr count) {
  const int64_t last = count.range().high >= Range::kUnbounded ? Range::kUnbounded : count.range().high - 1;
  if (last <= 0) return 0;
  const Expr step = Expr::size(fmt::format("t{}", graph.sizes.size()), {0, last});
  graph.sizes.push_back({step, 0, -1, -1});
  return step;
}

Values repeat(Graph& graph, Expr trips, const Values& initial, const std::function<Values(Expr, const Values&)>& body) {
  if (trips == 0) return initial;
  if (trips == 1) return body(0, initial);
  if (!graph.is_counted(trips)) {
    const Expr step = add_step(graph, trips);
    return in_region(graph, {.trips = trips, .step = step}, initial, [&](const Values& x) { return body(step, x); });
  }
  const auto goes_on = [&](Expr turns) { return formula(graph, DType::kBool, {}, less(turns, trips)); };
  Values start = initial;
  start.insert(start.end(), {constant(graph, DType::kI64, {}, 0.0), goes_on(0)});
  Values results = repeat_while(start, [&](const Values& carried) {
    const Expr step = add_count(carried[initial.size()], trips);
    Values left = body(step, {carried.begin(), carried.end() - 2});
    left.insert(left.end(), {carried[initial.size()] + 1, goes_on(step + 1)});
    return left;
  });
  results.resize(initial.size());
  return results;
}

Values repeat_while(const Values& initial, const std::function<Values(const Values&)>& body) {
  if (is_constant(initial.back(), 0)) return initial;
  return in_region(*initial.back().graph, {Region::kWhile}, initial, body);
}

Values probe(Graph& graph, const std::function<Values()>& body) {
  const std::vector<Requirement> requirements = graph.requirements;
  const std::optional<NodeId> draws = graph.draws;
  const Inside inside(graph, {Region::kIf});
  const Values results = body();
  graph.requirements = requirements;
  graph.draws = draws;
  return results;
}

Values choose(Value condition, const std::function<Values()>& if_true, const std::function<Values()>& if_false) {
  Graph& graph = *condition.graph;
  condition = cast(reshape(condition, {}), DType::kBool);
  if (condition->is<op::Constant>()) return is_constant(condition, 0) ? if_false() : if_true();
  const size_t outer_counts = graph.counts.size();
  const Values first = probe(graph, if_true);
  const Room room = room_for(graph, first, probe(graph, if_false), outer_counts);
  Values results = only_if(condition, room.zeros, [&] { return room.filled_with(if_true()); });
  results = only_if(logical_not(condition), results, [&] { return room.filled_with(if_false()); });
  for (size_t i = 0; i < room.counted.size(); ++i) {
    const auto [position, axis] = room.counted[i];
    const Expr size = add_count(results[first.size() + i], results[position].size(axis));
    results[position] = slice(results[position], axis, 0, size);
  }
  results.resize(first.size());
  return results;
}

Value at_step(Value x, Expr step) {
  const Shape shape(x.shape().begin() + 1, x.shape().end());
  Index index = axis_variables(shape);
  index.insert(index.begin(), step);
  return view(x, shape, index);
}

Value with_step(Value x, Expr step, Value slice) {
  slice = assume_shape(cast(slice, x.dtype()), {x.shape().begin() + 1, x.shape().end()});
  Index index = axis_variables(slice.shape());
  index.insert(index.begin(), step);
  return scatter(x, slice, {index}, {});
}

Value random_bits(Graph& graph, const Shape& shape) {
  const Value draws = draws_so_far(graph);
  graph.draws = (draws + 1).id;
  const Value key = apply(ScalarOp::random_bits, {pick(generator(graph), 0, 0), draws});
  return apply(ScalarOp::random_bits, {key, formula(graph, DType::kI64, shape, flatten(axis_variables(shape), shape))});
}

void keep_generator(Graph& graph) {
  if (!graph.draws) return;
  graph.stored[kGeneratorState] = {{DType::kI64, {2}, Bytes(std::string(2 * sizeof(int64_t), '\0'))}};
  graph.state_updates.push_back({kGeneratorState, with_step(generator(graph), 1, draws_so_far(graph)).id});
}

}  // namespace ingot
