#include <algorithm>

#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/rewrite.h"
#include "codegen/passes/passes.h"

namespace ingot {
namespace {

// The value with each of its first axes along which it only repeats cut to one element.
Value without_repeats(Value x, size_t axes) {
  for (size_t axis = 0; axis < axes; ++axis) {
    if (!varies_along(x, axis)) x = slice(x, axis, 0, 1);
  }
  return x;
}

// See op::Attention::has_spans. Layers with one mask share these nodes.
std::optional<Values> spans_of(Value full_mask, bool causal) {
  constexpr int64_t kFewKeys = 128;
  // Beside a key that gets 0, one that gets this has a weight of exactly 0.
  constexpr double kHiding = -65504;
  const Value mask = without_repeats(full_mask, 3);
  const bool adds = mask.dtype() != DType::kBool;
  // A bias for each head is seldom a mask, and causality may hide the key that gets 0.
  if (mask.size(3).range().high <= kFewKeys || (adds && (causal || mask.size(1) != 1))) return std::nullopt;
  const Value plain = adds ? is_equal(mask, 0) : mask;
  const Value visible =
      adds ? logical_not(is_at_most(to_compute_type(mask), constant_like(to_compute_type(mask), kHiding))) : mask;
  const Value key = cast(positions(*mask.graph, mask.shape(), 3), DType::kI32);
  const Value keys = number_like(key, mask.size(3));
  const Value count = reduce_last(Combine::kSum, cast(plain, DType::kI32));
  Value first = reduce_last(Combine::kMin, where(visible, key, keys));
  Value end = reduce_last(Combine::kMax, where(visible, key + 1, 0));
  if (adds) {
    first = where(is_equal(count, 0), 0, first);
    end = where(is_equal(count, 0), keys, end);
  }
  first = where(is_equal(count, clamp_below(end - first, 0)), first, -1 - first);
  const Shape rows = without_last(full_mask.shape(), 1);
  return Values{broadcast_to(first, rows), broadcast_to(end, rows)};
}

// A tensor whose batches were looked up whole.
struct Slotted {
  Value all;
  Value slots;
  bool negative_wraps;
};

std::optional<Slotted> as_slotted(Value x) {
  const auto* seen = x->as<op::View>();
  const Value looked_up = seen != nullptr ? x.input(0) : x;
  const auto* lookup = looked_up->as<op::Gather>();
  if (lookup == nullptr || lookup->may_be_absent || lookup->bounds.size() != 1 || (seen != nullptr && seen->valid != 1))
    return std::nullopt;
  const Index within = seen != nullptr ? seen->index : axis_variables(x.shape());
  const Value slots = without_repeats(view(looked_up.input(1), x.shape(), within), 4);
  if (element_count(slots.shape()) != x.size(0) || slots.size(0) != x.size(0)) return std::nullopt;
  Shape shape = x.shape();
  shape[0] = lookup->bounds[0];
  Index index;
  for (const Expr& position : lookup->index) {
    const Expr own = substitute(position, at_index(within));
    if (mentions(own, axis_name(0))) return std::nullopt;
    index.push_back(substitute(own, {{"g0", axis_variables(shape)[0]}}));
  }
  return Slotted{view(looked_up.input(0), shape, index), flattened(slots), lookup->negative_wraps};
}

// Only what lies in memory already: a computed tensor would be made for every slot.
bool is_stored(Value x) {
  return (x->is<op::View>() ? x.input(0) : x)->is<op::Input, op::Weight, op::State, op::Scatter>();
}

}  // namespace

Graph narrow_attention_reads(const Graph& graph) {
  return Rewriter::run(graph, [&](Rewriter& rewriter, NodeId id) -> std::optional<Value> {
    if (!graph[id].is<op::Attention>()) return std::nullopt;
    const Value node = rewriter.kept(id);
    op::Attention options = *node->as<op::Attention>();
    Values inputs;
    for (size_t i = 0; i < node->inputs.size(); ++i) inputs.push_back(node.input(i));
    if (const std::optional<Values> spans = inputs.size() == 4 ? spans_of(inputs[3], options.causal) : std::nullopt) {
      inputs.insert(inputs.end(), spans->begin(), spans->end());
      options.has_spans = true;
    }
    const std::optional<Slotted> k = as_slotted(inputs[1]);
    const std::optional<Slotted> v = as_slotted(inputs[2]);
    if (k && v && k->slots == v->slots && k->negative_wraps == v->negative_wraps && k->all.size(0) == v->all.size(0) &&
        is_stored(k->all) && is_stored(v->all)) {
      // Looking each slot up among the slots' own numbers checks it.
      const Value numbers =
          formula(rewriter.target(), DType::kI32, {k->all.size(0)}, axis_variables({k->all.size(0)})[0]);
      inputs[1] = k->all;
      inputs[2] = v->all;
      inputs.push_back(take(numbers, select_slices(numbers, 0, k->slots, k->negative_wraps)));
      options.has_slots = true;
    }
    return add_node(rewriter.target(), options, inputs, node.dtype(), node.shape());
  });
}

}  // namespace ingot
