#include "codegen/graph/rewrite.h"
#include "codegen/passes/passes.h"

namespace ingot {
namespace {

bool is_padding(Value x) {
  return x->applies(ScalarOp::where) && x.input(0)->is<op::Formula>() && x.input(2)->is<op::Constant>();
}

// One tap of every window. Padding is applied to the tap, so that the padded windows are never stored.
Value tap_of(Value windows, int64_t tap) {
  const Value taken = pick(windows, windows.rank() - 1, tap);
  const auto* seen = taken->as<op::View>();
  if (seen == nullptr || seen->valid != 1 || !is_padding(taken.input(0))) return taken;
  const auto operand = [&](size_t i) { return view(taken.input(0).input(i), taken.shape(), seen->index); };
  return where(operand(0), operand(1), operand(2));
}

bool has_contiguous_rows(Value x) {
  if (is_padding(x)) x = x.input(1);
  if (!x->is<op::View>() || x.rank() == 0) return false;
  // Several taps would have the looked-up rows stored first.
  Value source = x.input(0);
  while (source->is<op::Cast, op::Elementwise, op::View>() && !is_padding(source)) source = source.input(0);
  if (source->is<op::Gather>()) return false;
  const auto along = linear_in(flatten(x->as<op::View>()->index, x.input(0).shape()), axis_name(x.rank() - 1));
  return along && along->slope == 1;
}

}  // namespace

Graph unroll_window_reductions(const Graph& graph) {
  constexpr int64_t kLargestWindow = 9;
  return Rewriter::run(graph, [&](Rewriter& rewriter, NodeId id) -> std::optional<Value> {
    const auto* reduction = graph[id].as<op::Reduce>();
    if (reduction == nullptr || (reduction->combine != Combine::kMax && reduction->combine != Combine::kSum)) return {};
    const Value windows = rewriter.inputs_of(id)[0];
    const int64_t taps = windows.shape().back().constant().value_or(0);
    if (taps < 2 || taps > kLargestWindow) return std::nullopt;
    // The middle tap may be the image itself, and the first may be all padding.
    if (!has_contiguous_rows(tap_of(windows, taps / 2)) && !has_contiguous_rows(tap_of(windows, 0)))
      return std::nullopt;
    const ScalarOp op = reduction->combine == Combine::kMax ? ScalarOp::maximum : ScalarOp::add;
    Value result = tap_of(windows, 0);
    for (int64_t tap = 1; tap < taps; ++tap) result = apply(op, {result, tap_of(windows, tap)}, graph[id].dtype);
    return result;
  });
}

}  // namespace ingot
