// Reads the operators that run a graph of their own: branches, loops, scans and vmap.
#include <algorithm>

#include "codegen/frontends/pt2/body.h"
#include "codegen/graph/control.h"
#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/support/error.h"

namespace ingot {

namespace {

using Function = std::function<Values(const Values&)>;

Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Values all_at(Values tensors, Expr step) {
  for (Value& x : tensors) x = at_step(x, step);
  return tensors;
}

Values while_loop(const Function& goes_on, const Function& body, const Values& initial) {
  const auto with_flag = [&](const Values& x) {
    return joined(x, {cast(reshape(goes_on(x).at(0), {}), DType::kBool)});
  };
  Values last =
      repeat_while(with_flag(initial), [&](const Values& x) { return with_flag(body({x.begin(), x.end() - 1})); });
  last.pop_back();
  return last;
}

// Each round combines every element with the one twice as far back as in the round before.
Values associative_scan(const Function& combine, Values x) {
  Graph& graph = *x.at(0).graph;
  const Expr length = x[0].size(0);
  for (const int64_t distance : powers_of_two_within(graph, length - 1)) {
    const Expr step = add_step(graph, length);
    const Values earlier = all_at(x, max(step - distance, 0));
    const Values combined = combine(joined(earlier, all_at(x, step)));
    for (size_t i = 0; i < x.size(); ++i) {
      const Value is_done = is_less(positions(graph, x[i].shape(), 0), static_cast<double>(distance));
      x[i] = where(is_done, x[i], over_steps(combined.at(i), step, length));
    }
  }
  return x;
}

}  // namespace

Values BodyReader::operands_in(const Json& serialized) const {
  const auto [kind, value] = kind_and_value(serialized, "an argument");
  if (value.is_array() && value.empty()) return {};
  const Call call{&graph_, "", {{"operands", argument(serialized)}}};
  const Argument& given = call.arguments[0].value;
  if (given.index() == 0) return {};
  if (std::holds_alternative<OptionalValues>(given)) return call.tensors("operands");
  if (!std::holds_alternative<std::vector<Expr>>(given)) return {call.as_tensor(given, Call::common_type({given}))};
  Values numbers;
  for (const Expr& size : call.sizes("operands")) numbers.push_back(formula(graph_, DType::kI64, {}, size));
  return numbers;
}

Values BodyReader::read_subgraph(const Json& argument, const Values& operands) const {
  const Json& body = argument.at("as_graph").at("graph");
  const Origin origin = graph_.current_origin;
  Values results;
  sizes_.in_scope([&] {
    BodyReader inner(body, graph_, sizes_, refusals_, claims_);
    inner.precision_ = precision_;
    inner.bind_results(body.at("inputs"), operands);
    const std::map<std::string, Binding> given = inner.bindings_;
    inner.read_nodes();
    for (const auto& [name, bound] : given) {
      require(!std::holds_alternative<Alias>(bound) || !std::get<Alias>(bound).was_written(),
              "its body writes '{}' in place; write to a clone, and return that", name);
    }
    for (const Json& output : body.at("outputs")) results = joined(results, inner.operands_in(output));
  });
  graph_.current_origin = origin;
  return results;
}

// The results are what is carried, and then what each step gives, stacked.
Values BodyReader::read_scan(const Json& node, const Values& initial, const Values& slices,
                             const Values& others) const {
  const Expr length = slices.at(0).size(0);
  const auto body = [&](Expr step, const Values& carried) {
    const Values own(carried.begin(), carried.begin() + std::ssize(initial));
    return read_subgraph(node.at("inputs").at(0).at("arg"), joined(joined(own, all_at(slices, step)), others));
  };
  Values start = initial;
  const Values example = probe(graph_, [&] { return body(add_step(graph_, length), initial); });
  for (size_t i = initial.size(); i < example.size(); ++i) {
    Shape shape = example[i].shape();
    shape.insert(shape.begin(), length);
    start.push_back(constant(graph_, example[i].dtype(), shape, 0.0));
  }
  return repeat(graph_, length, start, [&](Expr step, const Values& carried) {
    Values left = body(step, carried);
    for (size_t i = initial.size(); i < left.size(); ++i) left[i] = with_step(carried[i], step, left[i]);
    return left;
  });
}

bool BodyReader::read_control(const Json& node, const std::string& name) {
  const auto given = [&](size_t position) -> const Json& { return node.at("inputs").at(position).at("arg"); };
  const auto operands = [&](size_t position) { return operands_in(given(position)); };
  const auto function = [&](size_t graph, size_t others) -> Function {
    return [=, this](const Values& x) { return read_subgraph(given(graph), joined(x, operands(others))); };
  };
  Values results;
  if (name == "cond") {
    results = choose(operands(0).at(0), [&] { return function(1, 3)({}); }, [&] { return function(2, 3)({}); });
  } else if (name == "while_loop") {
    results = while_loop(function(0, 3), function(1, 3), operands(2));
  } else if (name == "scan" || name == "map_impl") {
    const size_t first = name == "scan" ? 2 : 1;
    const Values initial = name == "scan" ? operands(1) : Values();
    const Values slices = operands(first);
    results = read_scan(node, initial, slices, operands(first + 1));
  } else if (name == "associative_scan") {
    results = associative_scan(function(0, 2), operands(1));
  } else {
    return false;
  }
  bind_results(node.at("outputs"), results);
  return true;
}

void BodyReader::read_batching(const Json& node, const std::string& name) {
  if (name == "lazy_load_decompositions") return;
  Call call = make_call(node, "");
  for (size_t i = 0; i < call.arguments.size(); ++i) call.arguments[i].name = std::to_string(i);
  if (name == "_vmap_increment_nesting") {
    const Expr count = call.size("0");
    return batchings_.push_back({add_step(graph_, count), count, call.text("1") != "same", graph_.draws});
  }
  require(!batchings_.empty(), "it stands outside a vmap");
  const Batching last = batchings_.back();
  if (name == "_vmap_decrement_nesting") {
    batchings_.pop_back();
    require(!last.draws_apart || last.draws == graph_.draws,
            "its body draws random numbers; draw them outside, and map over them");
    require(std::ranges::none_of(last.slices, &Alias::was_written),
            "its body writes an argument in place; write to a clone");
    return;
  }
  const size_t rank = call.first_argument_type.value().shape.size();
  if (name == "_add_batch_dim") {
    bind_results(node.at("outputs"), {at_step(move_axis(call.self(), call.axis("1", rank), 0), last.step)});
    return batchings_.back().slices.push_back(std::get<Alias>(binding(names_in(node.at("outputs").at(0)).at(0))));
  }
  require(name == "_remove_batch_dim", "");
  bind_results(node.at("outputs"),
               {move_axis(over_steps(call.self(), last.step, last.count), 0, call.axis("3", rank + 1))});
}

}  // namespace ingot
