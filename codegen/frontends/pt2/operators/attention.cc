// Attention under each of its names, and the fused operators of torch.nn's transformer layers.
#include <cmath>

#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/math/attention.h"
#include "codegen/graph/math/norms.h"
#include "codegen/graph/math/products.h"

namespace ingot {
namespace {

Value attention_call(const Call& call) {
  for (const char* name : {"enable_gqa", "compute_log_sumexp", "return_debug_mask"}) call.ignore(name);
  require(call.real("dropout_p", 0) == 0, "it has dropout; call model.eval() before exporting");
  const Values x = {operand(call, 0), operand(call, 1), operand(call, 2)};
  return attend(x[0], x[1], x[2], call.optional_tensor(call.has("attn_bias") ? "attn_bias" : "attn_mask"),
                {call.size("scale", default_scale(x[0])), call.flag("is_causal")}, call.result().shape);
}

Value flash_attention(const Call& call) {
  // This one aligns its causal mask with the last key and not the first, so the two agree only on squares.
  if (call.flag("is_causal")) {
    call.graph().require_at_run_time(equal(operand(call, 0).size(2), operand(call, 1).size(2)),
                                     "causal flash attention needs as many queries as keys");
  }
  return attention_call(call);
}

Value packed_attention(const Call& call) {
  for (const char* name : {"max_q", "max_k", "enable_gqa", "num_splits"}) call.ignore(name);
  require(!call.has("block_table"), "keys in pages are not supported");
  PackedSequences sequences{call.tensor("cu_seq_q"), call.tensor("cu_seq_k"), call.optional_tensor("seqused_k")};
  if (const std::vector<int64_t> window = call.integers("window_size"); !window.empty()) {
    sequences.left = window[0];
    sequences.right = window.back();
  }
  if (call.flag("is_causal")) sequences.right = 0;
  const Value q = operand(call, 0);
  return attend_packed(q, operand(call, 1), operand(call, 2), sequences, call.size("scale", default_scale(q)));
}

// Which keys each query may see. The fused operators hide a key wherever their mask is not zero.
std::optional<Value> visible_keys(const Call& call) {
  constexpr int64_t kKeyPadding = 1;
  const bool pads_keys = call.integer("mask_type", 0) == kKeyPadding;
  if (!call.has("mask")) return std::nullopt;
  const Value visible = logical_not(call.tensor("mask"));
  return pads_keys && visible.rank() == 2 ? reshape(visible, {visible.size(0), 1, 1, visible.size(1)}) : visible;
}

Value projection(const Call& call, Value x, const char* weight, const char* bias) {
  return linear(x, call.operand(weight, x.dtype()), call.operand(bias, x.dtype()));
}

// The projected output, and each head's weights.
Values multi_head_attention(const Call& call, Values parts, Expr heads) {
  const Expr width = call.size("embed_dim");
  for (int64_t i = 0; i < 3; ++i) {
    const Value x = parts[i];
    const auto third = [&](const char* name) { return slice(call.operand(name, x.dtype()), 0, width * i, width); };
    const Value projected = linear(x, third("qkv_weight"), third("qkv_bias"));
    parts[i] = transpose(reshape(projected, {x.size(0), x.size(1), heads, floor_div(width, heads)}), 1, 2);
  }
  const Value q = parts[0];
  const std::optional<Value> visible = visible_keys(call);
  const Value mixed = attention(q, parts[1], parts[2], visible, {default_scale(q), false, false});
  const Value scores = to_compute_type(matmul(q, parts[1])) * number_like(q, default_scale(q));
  return {projection(call, reshape(mixed, {q.size(0), q.size(2), width}), "proj_weight", "proj_bias"),
          softmax(visible ? where(*visible, scores, -INFINITY) : scores, 3)};
}

Values native_multi_head_attention(const Call& call) {
  const Values results =
      multi_head_attention(call, {operand(call, 0), operand(call, 1), operand(call, 2)}, call.size("num_head"));
  const bool averages = call.flag("average_attn_weights", true);
  if (!call.flag("need_weights", true)) return {results[0]};
  return {results[0], averages ? mean(results[1], {1}) : results[1]};
}

Value encoder_layer(const Call& call) {
  const auto residual = [&](Value x, const char* weight, const char* bias, const std::function<Value(Value)>& block) {
    const auto norm = [&](Value y) {
      const Affine affine{call.tensor(weight), call.tensor(bias)};
      return cast(layer_norm(to_compute_type(y), {2}, call.real("eps"), affine).result, y.dtype());
    };
    return call.flag("norm_first") ? x + block(norm(x)) : norm(x + block(x));
  };
  const Value attended = residual(operand(call, 0), "norm_weight_1", "norm_bias_1", [&](Value x) {
    return multi_head_attention(call, {x, x, x}, call.size("num_heads"))[0];
  });
  return residual(attended, "norm_weight_2", "norm_bias_2", [&](Value x) {
    const Value hidden = projection(call, x, "ffn_weight_1", "ffn_bias_1");
    return projection(call, call.flag("use_gelu") ? unary(ScalarOp::gelu, hidden) : clamp_below(hidden, 0),
                      "ffn_weight_2", "ffn_bias_2");
  });
}

}  // namespace

void add_attention_operators(OperatorTable& table) {
  table.add("scaled_dot_product_attention _scaled_dot_product_attention_math", attention_call);
  table.add("_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_efficient_attention", attention_call);
  table.add("_scaled_dot_product_cudnn_attention _scaled_dot_product_fused_attention_overrideable", attention_call);
  table.add("_scaled_dot_product_flash_attention", flash_attention);
  table.add("torch_attn._varlen_attn", packed_attention);
  table.add_multiple("_native_multi_head_attention", native_multi_head_attention);
  table.add("_transformer_encoder_layer_fwd", encoder_layer);
  table.add("_masked_softmax", [](const Call& c) {
    const Value hidden = where(visible_keys(c).value(), c.self(), -INFINITY);
    return softmax(hidden, c.axis("dim", hidden.rank(), -1));
  });
}

}  // namespace ingot
