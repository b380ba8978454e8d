#include "codegen/frontends/checkpoint/step.h"

#include "codegen/graph/rewrite.h"
#include "codegen/support/error.h"
#include "step_format.h"

namespace ingot {
namespace {

namespace step = ingot_device::step;

constexpr const char* kOperator = "ingot::paged_attention";

Expr pages() { return Expr::size("pages", {1, INT32_MAX / step::kPageTokens}); }
Expr has_tiles() { return Expr::size("has_tiles", {0, 1}); }

void add_step_inputs(Graph& graph) {
  constexpr int64_t kExampleWords = 1024;
  const Expr words = Expr::size("table_words", {sizeof(step::Header) / 4, INT32_MAX});
  graph.inputs.push_back({"slots", DType::kI32, graph.inputs[step::kTokens].shape});
  graph.inputs.push_back({"previous", DType::kI32, {step::kMostRows, step::kResultWords}});
  graph.inputs.push_back({"tables", DType::kI32, {words}});
  graph.inputs.push_back({.name = "has_tiles", .dtype = DType::kI64, .on_host = true});
  graph.sizes.push_back({words, kExampleWords, step::kTables, 0});
  graph.sizes.push_back({has_tiles(), 1, step::kHasTiles, -1});
  graph.sizes.push_back({pages(), 1, step::kFirstCache, 0});
}

Value cache_for(Value heads, const std::string& name, bool is_fp8) {
  Graph& graph = *heads.graph;
  graph.inputs.push_back({.name = name,
                          .dtype = is_fp8 ? DType::kF8E4M3 : heads.dtype(),
                          .shape = {pages(), heads.size(1), step::kPageTokens, heads.size(3)},
                          .is_cache = true});
  return input_at(graph, graph.inputs.size() - 1);
}

// [tokens, heads, size] as [1, heads, tokens, size], with zeros up to whole chunks.
Value as_heads(Value x, DType dtype) {
  require(x.rank() == 3 && x.size(1).constant() && x.size(2).constant(), "its heads are not fixed in number and size");
  const Shape shape = {1, x.size(1), x.size(0), round_up(x.size(2), 8)};
  const Index at = axis_variables(shape);
  return view(cast(x, dtype), shape, {at[2], at[1], at[3]}, less(at[3], x.size(2)));
}

Value paged_attention(const Call& call, bool has_fp8_cache) {
  Graph& graph = call.graph();
  if (graph.inputs.size() == step::kSlots) add_step_inputs(graph);
  const DType dtype = call.tensor("v").dtype();
  require(compute_type(dtype) == DType::kF32, "it takes f32, f16 or bf16, not {}", dtype);
  const op::PagedAttention options{call.real("scale"), call.integer("window"), call.real("softcap"), has_tiles()};
  require(options.scale > 0 && options.cap >= 0 && options.window >= 0 && options.window <= INT32_MAX,
          "its scale, window or soft cap is out of range");
  const Value q = as_heads(call.tensor("q"), dtype);
  const Value k = as_heads(call.tensor("k"), dtype);
  const Value v = as_heads(call.tensor("v"), dtype);
  require(provably_divisible(q.size(1), k.size(1)), "{} heads cannot share {} heads of keys", q.size(1), k.size(1));
  const int64_t layer = call.integer("layer");
  Values inputs = {q,
                   k,
                   v,
                   cache_for(k, fmt::format("keys.{}", layer), has_fp8_cache),
                   cache_for(v, fmt::format("values.{}", layer), has_fp8_cache),
                   input_at(graph, step::kSlots),
                   input_at(graph, step::kTables)};
  if (const std::optional<Value> sinks = call.optional_tensor("sinks")) inputs.push_back(cast(*sinks, DType::kF32));
  const Value result = add_node(graph, options, inputs, dtype, {1, q.size(2), q.size(1), v.size(3)});
  return slice(pick(result, 0, 0), 2, 0, call.tensor("v").size(2));
}

Value resolved_tokens(Value tokens) {
  const auto at_least_zero = [](Value x) { return apply(ScalarOp::maximum, {x, constant_like(x, int64_t{0})}); };
  const Value chosen = pick(input_at(*tokens.graph, step::kPrevious), 1, 0);
  const Value earlier = take_slices(chosen, 0, at_least_zero(constant_like(tokens, int64_t{-1}) - tokens));
  // A row that chose nothing has ended its request, so any token will do.
  return where(apply(ScalarOp::less, {tokens, constant_like(tokens, int64_t{0})}),
               at_least_zero(cast(earlier, DType::kI64)), tokens);
}

}  // namespace

Value input_at(Graph& graph, size_t position) {
  const GraphInput& input = graph.inputs.at(position);
  return add_node(graph, op::Input{static_cast<int>(position)}, {}, input.dtype, input.shape);
}

bool PagedClaims::implements(const std::string& name) const { return name == kOperator || others_.implements(name); }

std::optional<Claim> PagedClaims::offer(const std::string& name, const Call& call) {
  return name == kOperator ? Claim{{paged_attention(call, has_fp8_cache_)}} : others_.offer(name, call);
}

Graph with_sampling(const Graph& graph) {
  require(graph.inputs.size() > step::kFirstCache, "the model has no attention");
  Graph result = Rewriter::run(graph, [&](Rewriter& rewriter, NodeId id) -> std::optional<Value> {
    if (graph[id].op != Op(op::Input{step::kTokens})) return std::nullopt;
    return resolved_tokens(rewriter.kept(id));
  });
  Value logits{&result, result.outputs.at(0).node};
  // The kernel widens them itself.
  if (logits->is<op::Cast>() && logits.dtype() == DType::kF32 && is_half(logits.input(0).dtype()))
    logits = logits.input(0);
  result.current_origin = {"sample", "sample"};
  const Value results =
      add_node(result, op::Sample{}, {logits, input_at(result, step::kTables), input_at(result, step::kPrevious)},
               DType::kI32, {logits.size(0), step::kResultWords});
  result.outputs = {{"results", results.id}};
  verify(result);
  return result;
}

}  // namespace ingot
