// Attention and rotary embeddings, as the standard and onnxruntime have them.
#include <cmath>

#include "codegen/frontends/onnx/operators/common.h"
#include "codegen/graph/math/arrange.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/products.h"

namespace ingot::onnx {
namespace {

Value with_past(const Site& s, size_t past, Value fresh) { return s.has(past) ? concat({s[past], fresh}, 2) : fresh; }

// The keys that lie within `left` and `right` of each query, which stands `offset` after its own position. -1 is no
// limit.
void restrict_to_window(AttentionTerms& terms, Value q, Value k, Value offset, int64_t left, int64_t right) {
  const Shape shape = {1, 1, q.size(2), k.size(2)};
  const Value place = positions(*q.graph, shape, 2) + offset;
  const Value key = positions(*q.graph, shape, 3);
  if (left >= 0) terms.restrict_to(is_at_most(place - static_cast<double>(left), key));
  if (right >= 0) terms.restrict_to(is_at_most(key, place + static_cast<double>(right)));
}

Value for_each_batch(Value numbers) { return along_axis(cast(flattened(numbers), DType::kI64), 0, 4); }
Value is_before(Value k, Value ends) { return is_less(positions(*k.graph, {k.size(2)}, 0), for_each_batch(ends)); }

Values attention_node(const Site& s) {
  s.ignore("softmax_precision");
  const bool is_flat = s[0].rank() == 3;
  const auto by_head = [&](size_t input, const char* heads) {
    s.ignore(heads);
    return is_flat ? split_heads(s[input], s.integer(heads)) : s[input];
  };
  const Value q = by_head(0, "q_num_heads");
  const Value k = with_past(s, 4, by_head(1, "kv_num_heads"));
  const Value v = with_past(s, 5, by_head(2, "kv_num_heads"));
  AttentionTerms terms{.scale = s.real("scale", 0), .soft_cap = s.real("softcap", 0)};
  if (s.has(3)) {
    const Value given = at_least_vector(s[3]);
    const Value hidden = constant(s.graph(), given.dtype(), {}, is_float(given.dtype()) ? -HUGE_VAL : 0);
    const Value mask =
        pad(given, {{given.rank() - 1, 0, k.size(2) - given.shape().back()}}, PadMode::kConstant, hidden);
    (given.dtype() == DType::kBool ? terms.visible : terms.bias) = mask;
  }
  Value offset = formula(s.graph(), DType::kI64, {}, s.has(4) ? s[4].size(2) : 0);
  if (s.has(6)) {
    terms.restrict_to(is_before(k, s[6]));
    offset = for_each_batch(s[6]) - number_like(offset, q.size(2));
  }
  const int64_t right = s.integer("right_window_size", -1);
  restrict_to_window(terms, q, k, offset, s.integer("left_window_size", -1), s.flag("is_causal") ? 0 : right);
  const Values stages = attend_in_stages(q, k, v, terms);
  return {is_flat ? join_heads(stages[0]) : stages[0], k, v, stages.at(1 + s.integer("qk_matmul_output_mode", 0))};
}

// onnxruntime's masks hide a key by adding a large number. They give each sequence's length, or a flag for each key.
Values runtime_attention(const Site& s, Value q, Value k, Value v, std::optional<Value> mask,
                         std::optional<Value> bias) {
  AttentionTerms terms{.bias = bias, .scale = s.real("scale", 0)};
  const double filter = s.real("mask_filter_value", -10000);
  if (mask) {
    require(mask->rank() > 1 || mask->size(0) == q.size(0), "a mask with starts as well as ends is not supported");
    Value seen = mask->rank() == 1 ? is_before(k, *mask) : is_less(0, *mask);
    while (seen.rank() < 4) seen = unsqueeze(seen, 1);
    const Value addend = where(seen, constant(s.graph(), compute_type(q.dtype()), {}, 0.0), filter);
    terms.bias = bias ? addend + *bias : addend;
  }
  if (s.flag("unidirectional"))
    restrict_to_window(terms, q, k, formula(s.graph(), DType::kI64, {}, k.size(2) - q.size(2)), -1, 0);
  return {join_heads(attend_in_stages(q, k, v, terms)[0]), k, v};
}

Values multi_head_attention(const Site& s) {
  require(s.inputs.size() <= 8, "a shared cache is not supported");
  Values parts;
  Expr start = 0;
  for (size_t i = 0; i < 3; ++i) {
    const bool is_split = s[i].rank() == 4;
    const Expr width = is_split ? s[i].size(1) * s[i].size(3) : s[i].size(2);
    if (s.has(3))
      s.graph().require_at_run_time(at_least(s[3].size(0), start + width),
                                    "the bias must cover queries, keys and values");
    parts.push_back(
        is_split ? s[i] : split_heads(s.has(3) ? s[i] + slice(s[3], 0, start, width) : s[i], s.integer("num_heads")));
    start = start + width;
  }
  const Value k = with_past(s, 6, parts[1]);
  return runtime_attention(s, parts[0], k, with_past(s, 7, parts[2]), s.optional(4), s.optional(5));
}

Values projected_attention(const Site& s) {
  require(!s.flag("do_rotary") && !s.flag("past_present_share_buffer"),
          "rotation and a shared cache are not supported");
  const Value all = linear(s[0], transpose(s[1], 0, 1), s.optional(2));
  const Shape widths = to_shape(s.integers("qkv_hidden_sizes", 3, fixed_number(s[1].size(1)) / 3));
  require(widths[0] + widths[1] + widths[2] == s[1].size(1), "its hidden sizes must add up to its weight's");
  Values parts;
  Expr start = 0;
  for (const Expr& width : widths) {
    const Value fresh = split_heads(slice(all, 2, start, width), s.integer("num_heads"));
    parts.push_back(s.has(4) && !parts.empty() ? concat({pick(s[4], 0, std::ssize(parts) - 1), fresh}, 2) : fresh);
    start = start + width;
  }
  const Value mixed = runtime_attention(s, parts[0], parts[1], parts[2], s.optional(3), s.optional(5))[0];
  return {mixed, s.wants(1) ? concat({unsqueeze(parts[1], 0), unsqueeze(parts[2], 0)}, 0) : Value()};
}

// Each sequence's new keys follow its own past, in a cache that is as long as the past or the total, whichever is more.
Values group_query_attention(const Site& s) {
  require(s.inputs.size() <= 11 && s.integer("smooth_softmax", 0) <= 0, "sinks and quantised caches are not supported");
  const int64_t heads = s.integer("num_heads");
  const int64_t kv_heads = s.integer("kv_num_heads");
  const Value first = split_heads(s[0], s.has(1) ? heads : heads + 2 * kv_heads);
  Value q = slice(first, 1, 0, heads);
  Value k = s.has(1) ? split_heads(s[1], kv_heads) : slice(first, 1, heads, kv_heads);
  const Value v = s.has(1) ? split_heads(s[2], kv_heads) : slice(first, 1, heads + kv_heads, kv_heads);
  const Value totals = for_each_batch(s[5]) + 1;
  const Value offset = clamp_below(totals - number_like(totals, q.size(2)), 0);
  const Value places = offset + positions(s.graph(), {q.size(2), 1}, 0);
  const bool interleaved = s.flag("rotary_interleaved");
  if (s.flag("do_rotary")) {
    const Value ids = s.has(9) ? s[9] : reshape(places, {q.size(0), q.size(2)});
    const Values turns = {take_slices(s[7], 0, ids), take_slices(s[8], 0, ids)};
    for (Value* x : {&q, &k}) *x = rotated(*x, turns[0], turns[1], interleaved);
  }
  const Expr past = s.has(3) ? s[3].size(2) : 0;
  const Expr total = s.number(6);
  const Expr room = s.graph().is_counted(total) ? min(max(total, past), past + q.size(2)) : max(total, past);
  const auto cached = [&](size_t input, Value fresh) {
    const Value before = s.has(input) ? s[input] : slice(fresh, 2, 0, 0);
    const Value longer = pad(before, {{2, 0, room - past}}, PadMode::kConstant, number_like(fresh, 0));
    return put_along(longer, 2, broadcast_to(places, fresh.shape()), fresh, Combine::kReplace);
  };
  const Values cache = {cached(3, k), cached(4, v)};
  AttentionTerms terms{.bias = s.optional(10), .scale = s.real("scale", 0), .soft_cap = s.real("softcap", 0)};
  restrict_to_window(terms, q, cache[0], offset, s.integer("local_window_size", -1) - 1, 0);
  return {join_heads(attend_in_stages(q, cache[0], cache[1], terms)[0]), cache[0], cache[1]};
}

Value rotary(const Site& s, Value cosines, Value sines, std::optional<Value> ids) {
  const bool is_flat = s[0].rank() == 3;
  const int64_t heads = s.integer("num_heads", 0);
  const int64_t turned = s.integer("rotary_embedding_dim", 0);
  const Value x =
      is_flat ? split_heads(s[0], heads > 0 ? heads : floor_div(s[0].size(2), 2 * cosines.shape().back())) : s[0];
  if (ids && ids->rank() == 1) ids = unsqueeze(*ids + positions(s.graph(), {x.size(2)}, 0), 0);
  for (Value* table : {&cosines, &sines}) {
    if (ids) *table = take_slices(*table, 0, *ids);
    if (turned > 0) *table = slice_by_bounds(*table, 2, 0, turned / 2);
  }
  const Value result = rotated(x, cosines, sines, s.flag("interleaved"));
  return is_flat ? join_heads(result) : result;
}

}  // namespace

void add_attention_operators(OperatorTable& table) {
  table.add_multiple("Attention", attention_node);
  table.add_multiple("com.microsoft.Attention", projected_attention);
  table.add_multiple("com.microsoft.MultiHeadAttention", multi_head_attention);
  table.add_multiple("com.microsoft.GroupQueryAttention", group_query_attention);
  table.add("RotaryEmbedding", [](const Site& s) { return rotary(s, s[1], s[2], s.optional(3)); });
  table.add("com.microsoft.RotaryEmbedding", [](const Site& s) {
    require(!s.flag("is_packed_batching") && s.real("scale", 1) == 1, "packed batches and a scale are not supported");
    return rotary(s, s[2], s[3], s[1]);
  });
}

}  // namespace ingot::onnx
