// If, Loop and Scan.
#include <algorithm>

#include "codegen/frontends/onnx/operators/common.h"
#include "codegen/graph/control.h"
#include "codegen/graph/counts.h"
#include "codegen/graph/math/arrange.h"
#include "codegen/graph/math/indexing.h"

namespace ingot::onnx {
namespace {

template <class List>
List part_of(const List& all, size_t first, size_t count = SIZE_MAX) {
  require(first <= all.size() && (count == SIZE_MAX || count <= all.size() - first),
          "its body has too few inputs or outputs");
  const auto start = all.begin() + static_cast<ptrdiff_t>(first);
  return {start, count == SIZE_MAX ? all.end() : start + static_cast<ptrdiff_t>(count)};
}

template <class List>
List joined(List first, const List& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Items branch(const Site& s) {
  for (const char* side : {"then_branch", "else_branch"}) s.ignore(side);
  if (s[0]->is<op::Constant>()) return s.run(is_constant(s[0], 0) ? "else_branch" : "then_branch", {});
  return as_items(choose(
      s[0], [&] { return as_tensors(s.run("then_branch", {})); },
      [&] { return as_tensors(s.run("else_branch", {})); }));
}

bool depends_on(Expr e, Expr step) { return step.atom() != nullptr && mentions(e, step.atom()->name); }

// Room for what each of `length` turns gives.
Values rooms_for(const Values& examples, Expr length) {
  Values rooms;
  for (const Value& example : examples)
    rooms.push_back(constant(*example.graph, example.dtype(), joined({length}, example.shape()), 0.0));
  return rooms;
}

class Loop {
 public:
  explicit Loop(const Site& s)
      : s_(s), graph_(s.graph()), initial_(part_of(s.inputs, 2)), yes_(constant(graph_, DType::kBool, {}, 1.0)) {
    if (s.has(0) && s.number(0).range().low < INT32_MAX) trips_ = max(s.number(0), 0);
  }

  Items run() const {
    constexpr int64_t kMostUnrolled = 8;
    const Value first = s_.has(1) ? reshape(s_[1], {}) : yes_;
    Items example;
    Expr step = 0;
    // Such sizes cannot be checked before a run, so they are worked out on the device.
    bool has_sizes_by_turn = false;
    probe(graph_, [&] {
      step = add_step(graph_, trips_.value_or(INT32_MAX));
      example = turn(formula(graph_, DType::kI64, {}, step), initial_);
      has_sizes_by_turn =
          std::ranges::any_of(graph_.nodes,
                              [&](const Node& node) { return depends_on(element_count(node.shape), step); }) ||
          std::ranges::any_of(graph_.requirements,
                              [&](const Requirement& one) { return depends_on(one.condition, step); });
      return Values();
    });
    const bool never_stops = !s_.has(1) || (is_constant(first, 1) && is_constant(as_tensors({example.at(0)})[0], 1));
    const int64_t fixed = trips_.value_or(0).constant().value_or(0);
    const bool has_sequences =
        std::ranges::any_of(initial_, [](const Item& item) { return item.sequence.has_value(); });
    if (never_stops && fixed > 0 && (fixed <= kMostUnrolled || has_sequences)) return unrolled(fixed);
    const Values examples = as_tensors(part_of(example, 1 + initial_.size()));
    require(trips_ || examples.empty(), "it stacks results, and so needs a trip count to bound them");
    for (const Value& stacked : examples)
      require(!depends_on(element_count(stacked.shape()), step), "what it stacks has a shape that depends on the turn");
    const Values start = joined(as_tensors(initial_), rooms_for(examples, trips_.value_or(0)));
    return as_items(never_stops && trips_ && !has_sizes_by_turn ? counted(start, *trips_)
                                                                : until_stopped(start, first));
  }

 private:
  Items turn(Value number, const Items& carried) const {
    return s_.run("body", joined(as_items({number, yes_}), carried));
  }

  // Here what is carried may change its shape.
  Items unrolled(int64_t trips) const {
    Items carried = initial_;
    Values stacks;
    for (int64_t step = 0; step < trips; ++step) {
      const Items left = turn(constant(graph_, DType::kI64, {}, step), carried);
      carried = part_of(left, 1, initial_.size());
      const Values given = as_tensors(part_of(left, 1 + initial_.size()));
      for (size_t i = 0; i < given.size(); ++i) {
        if (step == 0) stacks.push_back(unsqueeze(given[i], 0));
        if (step > 0) stacks[i] = concat({stacks[i], unsqueeze(given[i], 0)}, 0);
      }
    }
    return joined(carried, as_items(stacks));
  }

  Values counted(const Values& start, Expr trips) const {
    return repeat(graph_, trips, start, [&](Expr step, const Values& carried) {
      Values left = as_tensors(
          part_of(turn(formula(graph_, DType::kI64, {}, step), as_items(part_of(carried, 0, initial_.size()))), 1));
      for (size_t i = initial_.size(); i < left.size(); ++i) left[i] = with_step(carried.at(i), step, left[i]);
      return left;
    });
  }

  Values until_stopped(const Values& start, Value first) const {
    const auto with_flag = [&](const Values& carried, Value turns, Value wanted) {
      return joined(carried, {turns, trips_ ? both(wanted, is_less(turns, number_like(turns, *trips_))) : wanted});
    };
    Values last =
        repeat_while(with_flag(start, constant(graph_, DType::kI64, {}, 0.0), first), [&](const Values& carried) {
          const Value turns = carried[start.size()];
          const Values all = as_tensors(turn(turns, as_items(part_of(carried, 0, initial_.size()))));
          Values left = part_of(all, 1);
          for (size_t i = initial_.size(); i < left.size(); ++i)
            left[i] = put_at(carried.at(i), {turns}, left[i], Combine::kReplace);
          return with_flag(left, turns + 1, s_.has(1) ? reshape(all[0], {}) : yes_);
        });
    for (size_t i = initial_.size(); i < start.size(); ++i)
      last[i] = slice(last[i], 0, 0, add_count(last[start.size()], trips_));
    return part_of(last, 0, start.size());
  }

  const Site& s_;
  Graph& graph_;
  Items initial_;
  Value yes_;
  std::optional<Expr> trips_;
};

Values scan_node(const Site& s) {
  require(s.opset >= 9, "its form with a batch axis is not supported");
  const Values all = s.tensors();
  const auto scanned = static_cast<size_t>(s.integer("num_scan_inputs"));
  const Values initial = part_of(all, 0, all.size() - scanned);
  Values slices = part_of(all, initial.size());
  const Expr length = slices.at(0).size(normalize_axis(s.integers("scan_input_axes", scanned, 0)[0], slices[0].rank()));
  for (size_t i = 0; i < scanned; ++i) {
    slices[i] = move_axis(slices[i], normalize_axis(s.integers("scan_input_axes", scanned, 0)[i], slices[i].rank()), 0);
    s.graph().require_at_run_time(equal(slices[i].size(0), length), "the inputs of a Scan must have one length");
    if (s.integers("scan_input_directions", scanned, 0)[i] != 0) slices[i] = flip(slices[i], {0});
  }
  const auto turn = [&](Expr step, const Values& carried) {
    Values arguments = part_of(carried, 0, initial.size());
    for (const Value& x : slices) arguments.push_back(at_step(x, step));
    return as_tensors(s.run("body", as_items(arguments)));
  };
  const Values examples =
      part_of(probe(s.graph(), [&] { return turn(add_step(s.graph(), length), initial); }), initial.size());
  Values results =
      repeat(s.graph(), length, joined(initial, rooms_for(examples, length)), [&](Expr step, const Values& carried) {
        Values left = turn(step, carried);
        for (size_t i = initial.size(); i < left.size(); ++i) left[i] = with_step(carried[i], step, left[i]);
        return left;
      });
  for (size_t i = 0; i < examples.size(); ++i) {
    Value& stack = results[initial.size() + i];
    if (s.integers("scan_output_directions", examples.size(), 0)[i] != 0) stack = flip(stack, {0});
    stack = move_axis(stack, 0, normalize_axis(s.integers("scan_output_axes", examples.size(), 0)[i], stack.rank()));
  }
  return results;
}

}  // namespace

void add_control_operators(OperatorTable& table) {
  table.add_items("If", branch);
  table.add_items("Loop", [](const Site& s) { return Loop(s).run(); });
  table.add_multiple("Scan", scan_node);
}

}  // namespace ingot::onnx
