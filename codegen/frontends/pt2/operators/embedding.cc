// Embeddings, alone and in bags.
#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/math/arrange.h"
#include "codegen/graph/math/indexing.h"

namespace ingot {
namespace {

enum BagMode : int64_t { kSum, kMean, kMax };

// Combines the rows of each bag. Bags of one known length are a plain reduction; others need atomics.
class Bags {
 public:
  Bags(Value offsets, Expr bags, Expr indices) : bags_(bags) {
    if (const std::optional<Expr> known = integer_formula(offsets)) {
      const std::optional<Linear> line = linear_in(*known, axis_name(0));
      if (bags == 1 && offsets.size(0) == 1 && *known == 0) length_ = indices;
      if (line && line->rest == 0 && line->slope * bags == indices) length_ = line->slope;
    }
    if (length_ && *length_ != 0) return;
    length_.reset();
    const Value none = constant(*offsets.graph, DType::kI64, {indices + 1}, 0.0);
    const Value starts = put_at(none, {offsets}, number_like(none, 1), Combine::kSum);
    bag_of_ = slice(scan(Combine::kSum, starts, 0), 0, 0, indices) - 1;
  }

  Value combined(Combine combine, Value rows) const {
    if (length_) return reduce(combine, reshape(rows, {bags_, *length_, rows.size(1)}), {1}, false);
    // The spare bag takes whatever lies past a closing offset.
    const Value empty =
        constant(*rows.graph, rows.dtype(), {bags_ + 1, rows.size(1)}, identity_of(combine, rows.dtype()));
    return slice(put_at(empty, {bag_of_}, rows, combine), 0, 0, bags_);
  }

 private:
  Expr bags_;
  std::optional<Expr> length_;
  Value bag_of_;
};

void ignore_training_options(const Call& call) {
  for (const char* name : {"padding_idx", "scale_grad_by_freq", "sparse"}) call.ignore(name);
}

Value embedding_bag(const Call& call, bool negative_padding_wraps) {
  ignore_training_options(call);
  const Value table = call.tensor("weight");
  const Value indices = cast(flattened(call.tensor("indices")), DType::kI64);
  const Value offsets = call.operand("offsets", DType::kI64);
  const Bags bags(offsets, offsets.size(0) - (call.flag("include_last_offset") ? 1 : 0), indices.size(0));
  Value rows = to_compute_type(take_slices(table, 0, indices));
  if (call.has("per_sample_weights")) rows = rows * along_axis(call.operand("per_sample_weights", rows.dtype()), 0, 2);
  Value used = constant(call.graph(), DType::kBool, {indices.size(0), 1}, 1.0);
  if (call.has("padding_idx") && (negative_padding_wraps || call.integer("padding_idx") >= 0)) {
    const Value padding = number_like(indices, from_end(call.size("padding_idx"), table.size(0)));
    used = unsqueeze(logical_not(is_equal(indices, padding)), 1);
  }
  const int64_t mode = call.integer("mode", kSum);
  const Combine combine = mode == kMax ? Combine::kMax : Combine::kSum;
  const Value result =
      bags.combined(combine, where(used, rows, constant_like(rows, identity_of(combine, rows.dtype()))));
  const Value count = bags.combined(Combine::kSum, cast(used, rows.dtype()));
  return mode == kSum ? result : where(is_equal(count, 0), 0, mode == kMean ? result / count : result);
}

// Shrinks the rows that are looked up to a largest norm, as nn.Embedding's max_norm does to its own weight.
Value renormalize(const Call& call) {
  const Value indices = flattened(call.tensor("indices"));
  const Value rows = to_compute_type(take_slices(call.self(), 0, indices));
  const Value norm = vector_norm(rows, call.real("norm_type"), {1}, true);
  const double most = call.real("max_norm");
  return put_at(call.self(), {indices}, rows * where(is_less(most, norm), most / (norm + 1e-7), 1), Combine::kReplace);
}

Value one_hot_call(const Call& call) {
  require(call.integer("num_classes", -1) >= 0, "without num_classes its shape depends on data");
  return one_hot(call.self(), call.size("num_classes"));
}

}  // namespace

void add_embedding_operators(OperatorTable& table) {
  table.add("embedding", [](const Call& c) {
    ignore_training_options(c);
    return take_slices(c.tensor("weight"), 0, c.tensor("indices"));
  });
  table.add("embedding_bag", [](const Call& c) { return embedding_bag(c, true); });
  table.add("_embedding_bag _embedding_bag_forward_only", [](const Call& c) { return embedding_bag(c, false); });
  table.add("embedding_renorm", renormalize);
  table.add("one_hot", one_hot_call);
}

}  // namespace ingot
