// Reductions and scans.

#include "codegen/frontends/onnx/operators/common.h"
#include "codegen/graph/combine.h"
#include "codegen/graph/math/arrange.h"
#include "codegen/graph/math/ordering.h"

namespace ingot::onnx {
namespace {

using Reduction = Value (*)(Value x, const Axes& axes, bool keeps_axes);

Value reduced(const Site& s, Reduction reduction) {
  const Value x = s[0];
  const Axes axes = s.axes(1, x.rank());
  const bool keeps_axes = s.flag("keepdims", true);
  const bool takes_none = s.flag("noop_with_empty_axes") && axes.empty();
  if (takes_none || x.rank() == 0) return reduction(unsqueeze(to_compute_type(x), x.rank()), {x.rank()}, false);
  return reduction(to_compute_type(x), axes.empty() ? all_axes(x) : axes, keeps_axes);
}

Value as_real(Value x) { return is_float(x.dtype()) ? x : cast(x, DType::kF64); }

template <Combine Kind>
Value extreme(Value x, const Axes& axes, bool keeps_axes) {
  const Value result = reduce(Kind, x, axes, keeps_axes);
  return element_count(x.shape()) == 0 ? constant_like(result, identity_of(Kind, x.dtype())) : result;
}

Value place_of_extreme(const Site& s, Combine combine) {
  const size_t axis = s.axis(s[0].rank(), 0);
  const bool from_end = s.flag("select_last_index");
  const Value place = reduce(combine, from_end ? flip(s[0], {axis}) : s[0], {axis}, s.flag("keepdims", true));
  return from_end ? number_like(place, s[0].size(axis) - 1) - place : place;
}

Value running(const Site& s, Combine combine) {
  const size_t axis = normalize_axis(s.fixed(1).at(0), s[0].rank());
  const Axes flipped = s.flag("reverse") ? Axes{axis} : Axes();
  Value x = flip(s.wide(), flipped);
  if (s.flag("exclusive"))
    x = pad(x, {{axis, 1, -1}}, PadMode::kConstant, number_like(x, combine == Combine::kSum ? 0 : 1));
  return flip(scan(combine, x, axis), flipped);
}

}  // namespace

void add_reduction_operators(OperatorTable& table) {
  const std::pair<const char*, Reduction> reductions[] = {
      {"ReduceSum", sum},
      {"ReduceMean", [](Value x, const Axes& axes, bool keep) { return mean(as_real(x), axes, keep); }},
      {"ReduceProd", [](Value x, const Axes& axes, bool keep) { return reduce(Combine::kProduct, x, axes, keep); }},
      {"ReduceMax", extreme<Combine::kMax>},
      {"ReduceMin", extreme<Combine::kMin>},
      {"ReduceL1", [](Value x, const Axes& axes, bool keep) { return sum(abs_of(x), axes, keep); }},
      {"ReduceL2", [](Value x, const Axes& axes, bool keep) { return sqrt_of(as_real(sum(x * x, axes, keep))); }},
      {"ReduceSumSquare", [](Value x, const Axes& axes, bool keep) { return sum(x * x, axes, keep); }},
      {"ReduceLogSum", [](Value x, const Axes& axes, bool keep) { return log_of(as_real(sum(x, axes, keep))); }},
      {"ReduceLogSumExp", [](Value x, const Axes& axes, bool keep) { return log_sum_exp(as_real(x), axes, keep); }}};
  for (const auto& [name, reduction] : reductions)
    table.add(name, [reduction](const Site& s) { return reduced(s, reduction); });
  table.add_typed("ArgMax", [](const Site& s) { return place_of_extreme(s, Combine::kArgMax); });
  table.add_typed("ArgMin", [](const Site& s) { return place_of_extreme(s, Combine::kArgMin); });
  table.add("CumSum", [](const Site& s) { return running(s, Combine::kSum); });
  table.add("CumProd", [](const Site& s) { return running(s, Combine::kProduct); });
  table.add("LogCumSumExp", [](const Site& s) { return running_log_sum(s.wide(), s.axis(s[0].rank(), -1)); });
}

}  // namespace ingot::onnx
