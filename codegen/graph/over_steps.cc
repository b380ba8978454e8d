// Gives every node that depends on a step a new first axis, along which the step runs.
#include <algorithm>
#include <map>
#include <utility>

#include "codegen/graph/control.h"
#include "codegen/support/error.h"

namespace ingot {

namespace {

class Widener {
 public:
  Widener(Graph& graph, Expr step, Expr count) : graph_(graph), name_(step.atom()->name), count_(count) {}

  // Nothing if the node does not depend on the step.
  std::optional<Value> widened(Value x) {
    if (const auto found = done_.find(x.id); found != done_.end()) return found->second;
    Values inputs;
    bool depends = mentions_step(x.node());
    for (size_t i = 0; i < x->inputs.size(); ++i) depends |= widened(x.input(i)).has_value();
    if (!depends) return done_[x.id] = std::nullopt;
    for (size_t i = 0; i < x->inputs.size(); ++i) inputs.push_back(repeated(x.input(i)));
    graph_.current_origin = x->origin;
    return done_[x.id] = widen(x, inputs);
  }

  Value repeated(Value x) {
    const std::optional<Value> own = widened(x);
    return own ? *own : broadcast_to(x, wide(x.shape()));
  }

 private:
  Shape wide(Shape shape) const {
    shape.insert(shape.begin(), count_);
    return shape;
  }

  bool mentions_step(const Node& node) const {
    const op::Lookup* lookup = node.as<op::Gather>();
    if (node.is<op::Scatter>()) lookup = node.as<op::Scatter>();
    Index all = lookup != nullptr ? lookup->index : Index();
    if (const auto* seen = node.as<op::View>()) (all = seen->index).push_back(seen->valid);
    if (const auto* known = node.as<op::Formula>()) all.push_back(known->value);
    return std::ranges::any_of(all, [&](Expr e) { return mentions(e, name_); });
  }

  Expr shifted(Expr e, const Shape& space) const {
    const Index at = axis_variables(wide(space));
    Substitution values = at_index({at.begin() + 1, at.end()});
    values[name_] = at[0];
    return substitute(e, values);
  }

  Index shifted(Index index, const Shape& space) const {
    for (Expr& position : index) position = shifted(position, space);
    index.insert(index.begin(), axis_variables({count_})[0]);
    return index;
  }

  Value widen(Value x, Values in) {
    Node node = x.node();
    const Shape space = node.is<op::Scatter>() ? x.input(1).shape() : x.shape();
    node.shape = wide(node.shape);
    if (const auto* known = node.as<op::Formula>())
      return formula(graph_, node.dtype, node.shape, shifted(known->value, space));
    if (auto* seen = std::get_if<op::View>(&node.op))
      *seen = {shifted(seen->index, space), shifted(seen->valid, space)};
    if (auto* lookup = std::get_if<op::Gather>(&node.op)) lookup->index = shifted(lookup->index, space);
    if (auto* lookup = std::get_if<op::Scatter>(&node.op)) lookup->index = shifted(lookup->index, space);
    if (auto* parts = std::get_if<op::Concat>(&node.op)) ++parts->axis;
    if (node.is<op::Conv>() && !widened(x.input(1))) return as_more_batches(node, {in[0], x.input(1)}, 1);
    if (node.is<op::Attention>()) return as_more_batches(node, in, in.size());
    if (node.is<op::Conv>()) return repeated(decompose(x));
    const bool is_solver = node.is<op::Routine>() && node.as<op::Routine>()->kind <= op::Routine::kCholesky;
    require(
        is_solver ||
            !node.is<op::Routine, op::Recurrence, op::GroupedMatmul, op::External, op::Count, op::Carried, op::Close>(),
        "{} cannot run for a whole batch at once; use torch's map, or a loop", describe(node.op));
    return rebuild(graph_, node, in);
  }

  Value as_more_batches(Node node, Values in, size_t widened_inputs) const {
    const auto merged = [](Shape shape) {
      shape[1] = shape[0] * shape[1];
      return Shape(shape.begin() + 1, shape.end());
    };
    for (size_t i = 0; i < widened_inputs; ++i) in[i] = reshape(in[i], merged(in[i].shape()));
    const Shape shape = std::exchange(node.shape, merged(node.shape));
    return reshape(rebuild(graph_, node, in), shape);
  }

  Graph& graph_;
  std::string name_;
  Expr count_;
  std::map<NodeId, std::optional<Value>> done_;
};

}  // namespace

Value over_steps(Value x, Expr step, Expr count) {
  if (!step.constant()) return Widener(*x.graph, step, count).repeated(x);
  Shape shape = x.shape();
  shape.insert(shape.begin(), count);
  return broadcast_to(x, shape);
}

}  // namespace ingot
