// Reductions, statistics and distances.
#include <cmath>

#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/math/arrange.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/ordering.h"

namespace ingot {
namespace {

Axes reduced_axes(const Call& call) { return call.axes(call.has("dims") ? "dims" : "dim", call.self().rank()); }

Value reduce_call(const Call& call, Combine combine, Value x) {
  for (const size_t axis : combine >= Combine::kMax ? reduced_axes(call) : Axes{}) {
    call.graph().require_at_run_time(at_least(x.size(axis), 1), "an empty axis has no largest or smallest element");
  }
  return reduce(combine, x, reduced_axes(call), call.flag("keepdim"));
}

// As a sum or product of bools, so that an empty axis has an answer.
Value any_or_all(const Call& call, Combine combine) {
  const Value truth = cast(call.self(), DType::kBool);
  const bool keeps_axes = call.flag("keepdim");
  return call.has("dim") && call.sizes("dim").empty() ? truth : reduce(combine, truth, reduced_axes(call), keeps_axes);
}

Values extreme(const Call& call, Combine combine) {
  if (call.has("other")) return {(combine == Combine::kMax ? larger : smaller)(operand(call, 0), operand(call, 1))};
  return {reduce_call(call, combine, call.self()),
          reduce_call(call, combine == Combine::kMax ? Combine::kArgMax : Combine::kArgMin, call.self())};
}

Values variance_call(const Call& call) {
  const double correction = call.real("correction", call.flag("unbiased", true) ? 1 : 0);
  const auto [variance, centre] =
      variance_and_mean(wide_self(call), reduced_axes(call), correction, call.flag("keepdim"));
  return {variance, centre};
}

Value sum_without_nan(const Call& call) {
  return reduce_call(call, Combine::kSum, cast(where(is_nan(call.self()), 0, call.self()), call.result_dtype()));
}

Value sum_to_size(const Call& call) {
  const Value x = operand(call, 0);
  Shape shape = call.sizes("size");
  require_axes(x.shape(), shape.size());
  shape.insert(shape.begin(), x.rank() - shape.size(), 1);
  Axes axes = all_axes(x);
  std::erase_if(axes, [&](size_t axis) { return shape[axis] != 1; });
  return reshape(sum(x, axes), call.sizes("size"));
}

Value vector_norm_call(const Call& call) {
  return vector_norm(wide_self(call), call.real(call.has("p") ? "p" : "ord", 2), reduced_axes(call),
                     call.flag("keepdim"));
}

Value matrix_norm(const Call& call) {
  const Value x = wide_self(call);
  Axes axes = call.has("dim") ? call.axes("dim", x.rank()) : trailing_axes(2, x.rank());
  if (!call.has("ord") || std::holds_alternative<std::string>(call.at("ord"))) {
    require(call.text("ord", "fro") == "fro", "the nuclear norm needs singular values");
    return vector_norm(x, 2, axes, call.flag("keepdim"));
  }
  const double order = call.real("ord");
  require(std::abs(order) != 2, "the spectral norm needs singular values");
  if (std::isinf(order)) std::swap(axes[0], axes[1]);
  return vector_norm(sum(abs_of(x), {axes[0]}, true), order * INFINITY, axes, call.flag("keepdim"));
}

Value cosine_similarity(const Call& call) {
  const Values x = broadcast_all({at_least_vector(wide_self(call)), wide_operand(call, 1)});
  const Axes axis = {call.axis("dim", x[0].rank(), 1)};
  const auto unit = [&](Value v) { return v / clamp_below(vector_norm(v, 2, axis, true), call.real("eps", 1e-8)); };
  return sum(unit(x[0]) * unit(x[1]), axis);
}

Value distances(Value a, Value b, double order) {
  const Value gaps = unsqueeze(a, a.rank() - 1) - unsqueeze(b, b.rank() - 2);
  return vector_norm(gaps, order, {gaps.rank() - 1});
}

Value renorm(const Call& call) {
  const Value x = wide_self(call);
  const Value norm = vector_norm(x, call.real("p"), all_axes_but(x, call.axis("dim", x.rank())), true);
  const double most = call.real("maxnorm");
  return x * where(is_less(most, norm), most / (norm + 1e-7), 1);
}

// The area under each interval.
Value trapezoids(const Call& call) {
  const Value y = wide_self(call);
  const size_t axis = call.axis("dim", y.rank(), -1);
  const auto neighbours = [&](Value v, size_t along, int64_t first) {
    return slice(v, along, first, max(v.size(along) - 1, 0));
  };
  Value width = call.operand("dx", y.dtype(), 1);
  if (call.has("x")) {
    Value x = call.operand("x", y.dtype());
    if (x.rank() == 1) x = along_axis(x, axis, y.rank());
    while (x.rank() < y.rank()) x = unsqueeze(x, 0);
    width = neighbours(x, axis, 1) - neighbours(x, axis, 0);
  }
  return (neighbours(y, axis, 0) + neighbours(y, axis, 1)) * width / 2;
}

void add_distances(OperatorTable& table) {
  table.add("norm linalg_vector_norm frobenius_norm", vector_norm_call);
  table.add("linalg_matrix_norm", matrix_norm);
  table.add("linalg_norm", [](const Call& c) {
    return c.has("ord") && reduced_axes(c).size() == 2 ? matrix_norm(c) : vector_norm_call(c);
  });
  table.add("dist", [](const Call& c) {
    return vector_norm(flattened(wide_self(c) - wide_operand(c, 1)), c.real("p", 2), {0});
  });
  table.add("pairwise_distance", [](const Call& c) {
    const DType own = Call::common_type({c.at(0), c.at(1)});
    const Value gaps =
        cast(c.operand("x1", own) - c.operand("x2", own), compute_type(c.result_dtype())) + c.real("eps", 1e-6);
    return vector_norm(gaps, c.real("p", 2), trailing_axes(std::min<size_t>(1, gaps.rank()), gaps.rank()),
                       c.flag("keepdim"));
  });
  table.add("cdist _cdist_forward _euclidean_dist", [](const Call& c) {
    c.ignore("compute_mode");
    return distances(wide_self(c), wide_operand(c, 1), c.real("p", 2));
  });
  table.add("pdist _pdist_forward", [](const Call& c) {
    const Value pairs =
        triangle_indices(c.graph(), c.self().size(0), c.self().size(0), 1, true, c.result().shape.at(0));
    const auto rows = [&](int which) { return take_slices(wide_self(c), 0, pick(pairs, 0, which)); };
    return vector_norm(rows(0) - rows(1), c.real("p", 2), {1});
  });
  table.add("cosine_similarity", cosine_similarity);
  table.add("renorm", renorm);
}

}  // namespace

void add_reduction_operators(OperatorTable& table) {
  add_distances(table);
  table.add("sum", [](const Call& c) { return reduce_call(c, Combine::kSum, operand(c, 0)); });
  table.add("prims.sum",
            [](const Call& c) { return c.sizes("dims").empty() ? c.self() : sum(c.self(), reduced_axes(c)); });
  table.add("prod", [](const Call& c) { return reduce_call(c, Combine::kProduct, operand(c, 0)); });
  table.add("mean", [](const Call& c) { return mean(operand(c, 0), reduced_axes(c), c.flag("keepdim")); });
  table.add("any _is_any_true", [](const Call& c) { return any_or_all(c, Combine::kSum); });
  table.add("all _is_all_true", [](const Call& c) { return any_or_all(c, Combine::kProduct); });
  table.add("amax", [](const Call& c) { return reduce_call(c, Combine::kMax, c.self()); });
  table.add("amin", [](const Call& c) { return reduce_call(c, Combine::kMin, c.self()); });
  table.add_multiple("aminmax _aminmax", [](const Call& c) {
    return Values{reduce_call(c, Combine::kMin, c.self()), reduce_call(c, Combine::kMax, c.self())};
  });
  table.add("argmax", [](const Call& c) { return reduce_call(c, Combine::kArgMax, c.self()); });
  table.add("argmin", [](const Call& c) { return reduce_call(c, Combine::kArgMin, c.self()); });
  table.add_multiple("max", [](const Call& c) { return extreme(c, Combine::kMax); });
  table.add_multiple("min", [](const Call& c) { return extreme(c, Combine::kMin); });
  table.add_multiple("var var_mean prims.var", variance_call);
  table.add_multiple("std std_mean", [](const Call& c) {
    const Values results = variance_call(c);
    return Values{sqrt_of(results[0]), results[1]};
  });
  table.add("nansum", sum_without_nan);
  table.add("nanmean", [](const Call& c) {
    const Value total = sum_without_nan(c);
    return total / reduce_call(c, Combine::kSum, cast(logical_not(is_nan(c.self())), total.dtype()));
  });
  table.add("count_nonzero", [](const Call& c) {
    return reduce_call(c, Combine::kSum, cast(cast(c.self(), DType::kBool), DType::kI64));
  });
  table.add("logsumexp special_logsumexp",
            [](const Call& c) { return log_sum_exp(wide_self(c), reduced_axes(c), c.flag("keepdim")); });
  table.add("sum_to_size", sum_to_size);
  table.add("trace", [](const Call& c) { return sum(diagonal(operand(c, 0), 0, 0, 1), {0}); });
  table.add("trapezoid trapz", [](const Call& c) { return sum(trapezoids(c), {c.axis("dim", c.self().rank(), -1)}); });
  table.add("cumulative_trapezoid",
            [](const Call& c) { return scan(Combine::kSum, trapezoids(c), c.axis("dim", c.self().rank(), -1)); });
}

}  // namespace ingot
