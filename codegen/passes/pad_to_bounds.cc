// Gives every tensor whose size depends on data its bound for a shape. The elements past its real size may hold
// anything, so whatever combines elements masks them first, and whatever looks elements up passes over them.
#include <algorithm>
#include <cmath>

#include "codegen/graph/combine.h"
#include "codegen/graph/counts.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/passes/passes.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {

namespace {

class Padder {
 public:
  Padder(const Graph& source, const Bounds& bounds) : source_(source), bounds_(bounds), target_(source.empty_copy()) {
    target_.checks.clear();
    std::erase_if(target_.sizes, [&](const SizeVariable& size) { return source.is_counted(size.symbol); });
  }

  Graph run() {
    const std::vector<bool> live = source_.live_nodes();
    copies_.resize(live.size());
    for (NodeId id = 0; id < source_.size(); ++id) {
      if (!live[id]) continue;
      target_.current_origin = source_[id].origin;
      target_.current_region = source_[id].region;
      copies_[id] = padded_node(source_[id]);
    }
    target_.current_region = 0;
    for (const auto& [name, node] : source_.outputs) add_output(name, node);
    for (const auto& [name, node] : source_.state_updates) target_.state_updates.push_back({name, copies_[node].id});
    if (const std::optional<Value> checks = checks_in(0)) target_.reports.push_back({"checks", checks->id});
    verify(target_);
    return std::move(target_);
  }

 private:
  bool is_counted(const Shape& shape) const {
    return std::ranges::any_of(shape, [&](Expr size) { return source_.is_counted(size); });
  }

  Expr padded(Expr size) const {
    const std::optional<Expr> bound = upper_bound(source_, size);
    require(bound.has_value(),
            "the size {} depends on data, and has no bound; give what it comes from a range with torch._check", size);
    return source_.is_counted(size) ? max(bound.value_or(0), 0) : size;
  }

  Shape padded(Shape shape) const {
    for (Expr& size : shape) size = padded(size);
    return shape;
  }

  Value computed(Expr e, const Shape& shape, const std::map<std::string, Value>& positions = {}) {
    std::map<std::string, Value> loaded = counts_;
    loaded.insert(positions.begin(), positions.end());
    return value_of(target_, substitute(e, at_index(axis_variables(shape))), shape, loaded);
  }

  Value holds(Expr condition, const Shape& shape) { return cast(computed(condition, shape), DType::kBool); }

  // Whether an element lies within the real sizes of the axes from `first` to `end`.
  Value is_real(const Shape& real, size_t first = 0, size_t end = SIZE_MAX) {
    const Shape shape = padded(real);
    Value all = constant(target_, DType::kBool, shape, 1.0);
    for (size_t axis = first; axis < std::min(end, real.size()); ++axis) {
      if (!source_.is_counted(real[axis])) continue;
      const Value position = formula(target_, DType::kI64, shape, axis_variables(shape)[axis]);
      all = both(all, is_less(position, computed(real[axis], {})));
    }
    return all;
  }

  Value masked(NodeId id, Scalar fill, size_t first = 0, size_t end = SIZE_MAX) {
    return where(is_real(source_[id].shape, first, end), copies_[id], constant_like(copies_[id], fill));
  }

  Value masked_rows(NodeId id, Scalar fill) { return masked(id, fill, source_[id].shape.size() - 1); }

  // The lookup, with its positions, that reaches nothing outside `source` and nothing at all where `wanted` fails.
  std::pair<op::Lookup, Values> guarded(const op::Lookup& given, Values positions, const Shape& source, Value wanted) {
    const Shape& space = wanted.shape();
    const Value absent = constant(target_, DType::kI64, space, op::Lookup::kAbsent);
    op::Lookup lookup{.may_be_absent = true, .complaint = given.complaint};
    Substitution renamed = at_index(axis_variables(space));
    std::map<std::string, Value> loaded;
    for (size_t i = 0; i < positions.size(); ++i) {
      const Value bound = computed(given.bounds[i], {});
      Value position = cast(positions[i], DType::kI64);
      if (given.negative_wraps) position = where(is_less(position, 0), position + bound, position);
      loaded[fmt::format("g{}", i)] = position;
      positions[i] = where(wanted, where(both(is_less(-1, position), is_less(position, bound)), position, -1), absent);
      lookup.bounds.push_back(padded(given.bounds[i]));
      renamed[fmt::format("g{}", i)] = lookup_variable(i, lookup.bounds[i]);
    }
    for (size_t axis = 0; axis < source.size(); ++axis) {
      const Expr at = substitute(given.index[axis], renamed);
      const bool is_safe =
          !source_.is_counted(at) && provably_non_negative(at) && provably_non_negative(source[axis] - 1 - at);
      lookup.index.push_back(is_safe ? at : lookup_variable(positions.size(), source[axis]));
      if (is_safe) continue;
      const Value position = computed(at, space, loaded);
      const Value is_inside = both(is_less(-1, position), is_less(position, number_like(position, source[axis])));
      positions.push_back(where(both(wanted, is_inside), position, absent));
      lookup.bounds.push_back(source[axis]);
    }
    if (positions.empty()) {
      positions.push_back(where(wanted, 0, absent));
      lookup.bounds.emplace_back(1);
    }
    return {lookup, positions};
  }

  Value viewed(Value x, const Shape& shape, Index index, Expr valid) {
    const Substitution at = at_index(axis_variables(shape));
    for (Expr& position : index) position = substitute(position, at);
    if (is_counted(index)) {
      const auto [lookup, positions] = guarded({index}, {}, x.shape(), holds(valid, shape));
      return gather(x, shape, lookup, positions);
    }
    Expr inside = source_.is_counted(valid) ? 1 : substitute(valid, at);
    for (size_t axis = 0; axis < index.size(); ++axis)
      inside = both(inside, both(at_least(index[axis], 0), less(index[axis], x.size(axis))));
    const Value result = view(x, shape, index, inside);
    return source_.is_counted(valid) ? where(holds(valid, shape), result, 0) : result;
  }

  Value fitted(Value x, const Shape& shape) { return viewed(x, shape, axis_variables(shape), 1); }

  Value joined(const Node& node, size_t axis, const Values& parts) {
    const Shape shape = padded(node.shape);
    const auto has_counted_size = [&](NodeId part) { return source_.is_counted(source_[part].shape[axis]); };
    if (std::none_of(node.inputs.begin(), node.inputs.end() - 1, has_counted_size))
      return fitted(concat(parts, axis), shape);
    Index at = axis_variables(shape);
    Value result = constant(target_, node.dtype, shape, 0.0);
    for (size_t i = 0; i < parts.size(); ++i) {
      result = where(holds(at_least(at[axis], 0), shape), cast(viewed(parts[i], shape, at, 1), node.dtype), result);
      at[axis] = at[axis] - source_[node.inputs[i]].shape[axis];
    }
    return result;
  }

  Value reduced(const Node& node, Combine combine) {
    const NodeId id = node.inputs[0];
    const Shape& real = source_[id].shape;
    if (combine == Combine::kSpread) {
      const Value x = to_compute_type(masked_rows(id, 0.0));
      const Value mean = reduce_last(Combine::kSum, x) / cast(computed(real.back(), {}), x.dtype());
      const Value distance = where(is_real(real, real.size() - 1), x - unsqueeze(mean, mean.rank()), 0);
      return reduce_last(Combine::kSum, distance * distance);
    }
    const Combine of_values =
        combine == Combine::kArgMax ? Combine::kMax : (combine == Combine::kArgMin ? Combine::kMin : combine);
    return reduce_last(combine, masked_rows(id, identity_of(of_values, source_[id].dtype)));
  }

  Value attended(const Node& node, const Values& in) {
    const Shape& k = source_[node.inputs[1]].shape;
    const Shape scores = {in[0].size(0), in[0].size(1), in[0].size(2), k[2]};
    std::optional<Value> mask = in.size() > 3 ? std::optional(in[3]) : std::nullopt;
    if (const Value seen = is_real(scores, 3); source_.is_counted(k[2]))
      mask = mask && mask->dtype() != DType::kBool ? where(seen, *mask, -HUGE_VAL) : both(seen, mask.value_or(seen));
    return attention(masked_rows(node.inputs[0], 0.0), masked(node.inputs[1], 0.0, 2), masked(node.inputs[2], 0.0, 2),
                     mask, *node.as<op::Attention>());
  }

  Value counted(const CountedSize& count, Value value) {
    const std::string& name = count.symbol.atom()->name;
    const Range range = count.symbol.range();
    const bool is_given = bounds_.contains(name);
    const Expr most = count.bound ? padded(count.symbol) : range.high;
    const Value kept = smaller(larger(value, number_like(value, range.low)), number_like(value, most));
    const std::string complaint =
        is_given ? fmt::format("the size {0} from {1} is not within {2} to {3}; raise its bound with --size {0}={2}:N",
                               name, count.source, range.low, most)
                 : fmt::format("the number from {} is not within its range", count.source);
    return counts_[name] = kept + checked_zero(is_equal(kept, value), complaint);
  }

  std::optional<Value> checks_in(int region) {
    std::optional<Value> all;
    for (const auto& [requirement, own_region] : source_.checks) {
      if (own_region != region) continue;
      const Value zero = checked_zero(holds(requirement.condition, {}), requirement.reason);
      all = all ? *all + zero : zero;
    }
    return all;
  }

  Value closed(const Node& node, Values in) {
    target_.current_region = node.as<op::Close>()->region;
    if (const std::optional<Value> checks = checks_in(target_.current_region))
      in.push_back(add_node(target_, op::Next{in.size()}, {*checks}, DType::kI64, {}));
    target_.current_region = node.region;
    return rebuild(target_, node, in);
  }

  Value looked_up(const Node& node, const Values& in) {
    const auto* write = node.as<op::Scatter>();
    const Shape& real = write != nullptr ? source_[node.inputs[1]].shape : node.shape;
    const op::Lookup& given = write != nullptr ? static_cast<const op::Lookup&>(*write) : *node.as<op::Gather>();
    if (!is_counted(real) && !is_counted(source_[node.inputs[0]].shape) && !is_counted(given.index))
      return rebuild(target_, node, in);
    const auto [lookup, positions] =
        guarded(given, {in.end() - std::ssize(given.bounds), in.end()}, in[0].shape(), is_real(real));
    return write != nullptr ? scatter(in[0], in[1], lookup, positions, write->combine)
                            : gather(in[0], padded(real), lookup, positions);
  }

  Value padded_node(const Node& node) {
    Values in;
    for (const NodeId input : node.inputs) in.push_back(copies_[input]);
    Node wide = node;
    wide.shape = padded(node.shape);
    if (const auto* count = node.as<op::Count>()) return counted(source_.counts[count->position], in[0]);
    if (node.is<op::Close>()) return closed(node, in);
    if (node.is<op::Gather, op::Scatter>()) return looked_up(node, in);
    if (const auto* known = node.as<op::Formula>();
        known != nullptr && (is_counted(node.shape) || source_.is_counted(known->value))) {
      if (source_.is_counted(known->value)) return cast(computed(known->value, wide.shape), node.dtype);
      return formula(target_, node.dtype, wide.shape, substitute(known->value, at_index(axis_variables(wide.shape))));
    }
    const auto* seen = node.as<op::View>();
    const bool is_touched =
        is_counted(node.shape) || (seen != nullptr && (is_counted(seen->index) || source_.is_counted(seen->valid))) ||
        std::ranges::any_of(node.inputs, [&](NodeId input) { return is_counted(source_[input].shape); });
    if (!is_touched) return rebuild(target_, node, in);
    if (seen != nullptr) return viewed(in[0], wide.shape, seen->index, seen->valid);
    if (const auto* parts = node.as<op::Concat>()) return joined(node, parts->axis, in);
    if (const auto* reduction = node.as<op::Reduce>()) return reduced(node, reduction->combine);
    if (node.is<op::Attention>()) return attended(node, in);
    if (const auto* options = node.as<op::Conv>())
      return fitted(conv(masked(node.inputs[0], 0.0, 1), in[1], *options), wide.shape);
    require(!node.is<op::External>(), "the plan for {} is given a tensor whose size depends on data",
            describe(node.op));
    for (size_t i = 0; i < in.size(); ++i) in[i] = as_operand(node, node.inputs[i]);
    return rebuild(target_, wide, in);
  }

  Value as_operand(const Node& reader, NodeId id) {
    const DType dtype = source_[id].dtype;
    if (reader.is<op::Matmul>()) return masked_rows(id, 0.0);
    if (reader.is<op::Softmax>()) return masked_rows(id, -HUGE_VAL);
    if (reader.is<op::Routine>()) return masked(id, 0.0);
    const auto* order = reader.as<op::ArgSort>();
    if (order == nullptr) return copies_[id];
    if (order->descending) return masked_rows(id, identity_of(Combine::kMax, dtype));
    return masked_rows(id, is_float(dtype) ? Scalar(NAN) : identity_of(Combine::kMin, dtype));
  }

  // The caller gets the elements dense in their real shape.
  void add_output(const std::string& name, NodeId id) {
    const Shape& real = source_[id].shape;
    target_.current_origin = source_[id].origin;
    Value result = copies_[id];
    const auto inner = std::ranges::find_if(real, [](Expr size) { return size != 1; });
    if (inner != real.end() && is_counted({inner + 1, real.end()})) {
      const Shape shape = result.shape();
      result = viewed(result, shape, unflatten(flatten(axis_variables(shape), shape), real), 1);
    }
    for (size_t axis = 0; axis < real.size(); ++axis) {
      if (!source_.is_counted(real[axis])) continue;
      const Value size = clamp_below(computed(real[axis], {}), 0);
      target_.counted_axes.push_back({static_cast<int>(target_.outputs.size()), static_cast<int>(axis)});
      target_.reports.push_back(
          {fmt::format("{}.shape[{}]", name, axis), smaller(size, number_like(size, result.size(axis))).id});
    }
    target_.outputs.push_back({name, result.id});
  }

  const Graph& source_;
  const Bounds& bounds_;
  Graph target_;
  Values copies_;
  std::map<std::string, Value> counts_;
};

}  // namespace

std::vector<DefaultBound> default_bounds(const Graph& graph, const Bounds& given) {
  constexpr double kMostElements = 1 << 22;
  constexpr int64_t kSmallest = 16;
  const std::vector<bool> live = graph.live_nodes();
  for (int64_t bound = 1 << 16; !graph.counts.empty(); bound /= 2) {
    std::vector<DefaultBound> needed;
    bool fits = true;
    for (NodeId id = 0; id < graph.size(); ++id) {
      bool takes_default = false;
      const auto unbounded = [&](const CountedSize& count) -> Expr {
        const std::string& name = count.symbol.atom()->name;
        if (given.contains(name)) return given.at(name);
        const int64_t own = std::max(bound, count.symbol.range().low);
        if (std::ranges::count(needed, name, &DefaultBound::name) == 0) needed.push_back({name, own, count.source});
        takes_default = true;
        return own;
      };
      double elements = 1;
      for (const Expr& size : live[id] ? graph[id].shape : Shape())
        elements *= static_cast<double>(example_value(upper_bound(graph, size, unbounded).value_or(1), graph.sizes));
      const bool is_free = graph[id].is<op::View, op::Constant, op::Formula>() &&
                           std::ranges::count(graph.outputs, id, &NamedNode::node) == 0;
      fits &= !takes_default || is_free || elements <= kMostElements;
    }
    if (fits || bound == kSmallest) return needed;
  }
  return {};
}

Graph pad_to_bounds(const Graph& graph, const Bounds& bounds) {
  if (graph.counts.empty()) return graph;
  Graph bounded = graph;
  for (CountedSize& count : bounded.counts) {
    const auto given = bounds.find(count.symbol.atom()->name);
    if (given != bounds.end()) count.bound = count.bound ? min(*count.bound, given->second) : given->second;
  }
  return Padder(bounded, bounds).run();
}

}  // namespace ingot
