#include "codegen/passes/passes.h"

namespace ingot {

Prepared prepare(Graph graph, const std::optional<Narrowing>& narrowing) {
  std::vector<KeptFloat> kept;
  graph = recognize_attention(recognize_gelu(graph));
  if (narrowing) graph = narrow(graph, *narrowing, kept);
  graph = flatten_nested_writes(graph);
  graph = narrow_attention_reads(graph);
  graph = simplify_convs(graph);
  graph = unroll_window_reductions(graph);
  graph = merge_sibling_matmuls(graph);
  graph = pair_rotations(graph);
  graph = align_matmul_depth(graph);
  Prepared prepared = hoist_weights(graph);
  prepared.kept_float = std::move(kept);
  return prepared;
}

}  // namespace ingot
