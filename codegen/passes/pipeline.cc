#include "codegen/passes/passes.h"

namespace ingot {

Prepared prepare(Graph graph, const std::optional<Narrowing>& narrowing, const std::optional<Quantizing>& quantizing,
                 const std::set<std::string>& shared) {
  std::vector<KeptFloat> kept;
  graph = recognize_attention(recognize_gelu(graph));
  graph = recognize_packing(graph);
  if (narrowing) graph = narrow(graph, *narrowing, kept);
  graph = flatten_nested_writes(graph);
  graph = narrow_attention_reads(graph);
  graph = simplify_convs(graph);
  graph = unroll_window_reductions(graph);
  if (quantizing) graph = quantize_weights(graph, *quantizing);
  graph = merge_sibling_matmuls(split_gates(graph));
  graph = pair_rotations(graph, shared);
  graph = fold_norms(graph, shared);
  graph = align_matmul_depth(graph);
  Prepared prepared = hoist_weights(unpack_for_other_readers(graph));
  prepared.kept_float = std::move(kept);
  return prepared;
}

}  // namespace ingot
