// Contractions over labelled axes.
#include "codegen/graph/math/einsum.h"
#include "codegen/frontends/pt2/operators/common.h"

namespace ingot {
namespace {

Value einsum_call(const Call& call) {
  call.ignore("path");
  Values operands = call.tensors("tensors");
  for (Value& x : operands) x = cast(x, call.result_dtype());
  call.computes = distinct_axes(call.text("equation"), operands[0].rank()) > call.result().shape.size();
  return einsum(call.text("equation"), operands);
}

Axes listed_axes(const Call& call, const char* name, size_t rank) {
  return call.sizes(name).empty() ? Axes{} : call.axes(name, rank);
}

Value bilinear(const Call& call) {
  const Labels batch = numbered(3, call.self().rank() - 1);
  const Value product = contract({{operand(call, 0), joined({batch, {1}})},
                                  {operand(call, 2), {0, 1, 2}},
                                  {operand(call, 1), joined({batch, {2}})}},
                                 joined({batch, {0}}));
  return product + call.operand("bias", product.dtype(), 0);
}

Value trilinear(const Call& call) {
  call.ignore("unroll_dim");
  const size_t rank = call.self().rank() + call.sizes("expand1").size();
  const auto without = [&](const char* name) {
    Labels labels = numbered(0, rank);
    for (const size_t axis : listed_axes(call, name, rank)) std::erase(labels, static_cast<int>(axis));
    return labels;
  };
  return contract({{operand(call, 0), without("expand1")},
                   {operand(call, 1), without("expand2")},
                   {operand(call, 2), without("expand3")}},
                  without("sumdim"));
}

}  // namespace

void add_einsum_operators(OperatorTable& table) {
  table.add("einsum", einsum_call, Aliasing::kIfOnlyTensor);
  table.add("tensordot", [](const Call& c) {
    const Value a = operand(c, 0);
    const Value b = operand(c, 1);
    return tensordot(a, b, listed_axes(c, "dims_self", a.rank()), listed_axes(c, "dims_other", b.rank()));
  });
  table.add("inner", [](const Call& c) {
    const Value a = operand(c, 0);
    const Value b = operand(c, 1);
    return a.rank() == 0 || b.rank() == 0 ? a * b : tensordot(a, b, {a.rank() - 1}, {b.rank() - 1});
  });
  table.add("bilinear", bilinear);
  table.add("_trilinear", trilinear);
}

}  // namespace ingot
