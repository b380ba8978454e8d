#include "codegen/kernels/gemm/gemm.h"
#include "codegen/kernels/tile/epilogue.h"

namespace ingot {

void generate_portable_gemm(const Lowering& lowering, const Group& group) {
  const Node& node = lowering.graph[group.anchor.value_or(0)];
  const Shape leading(node.shape.begin(), node.shape.end() - 2);
  const Expr batches = element_count(leading);
  const Expr rows = node.shape[leading.size()];
  const Expr columns = node.shape.back();
  const Expr depth = lowering.graph[node.inputs[0]].shape.back();
  const int64_t usual_rows = lowering.example(rows);
  const int tile_m = rows.range().high <= 4 ? 4 : (usual_rows <= 32 ? 32 : 64);
  const int tile_n = columns.range().high <= 16 && tile_m > 4 ? 16 : 64;
  const int threads = tile_m / (tile_m >= 32 ? 4 : 1) * (tile_n / 4);

  KernelBuilder builder(lowering, layer_of(lowering.graph, group));
  const auto reader = [&](NodeId operand, Expr count) {
    return element_function(builder, operand, {{"batch", batches}, {"row", count}, {"k", depth}}, [&](const Index& at) {
      Index index = unflatten(at[0], leading);
      index.insert(index.end(), {at[1], at[2]});
      return index;
    });
  };
  CodeWriter& out = builder.body();
  out.line("const auto read_a = {};", reader(node.inputs[0], rows));
  out.line("const auto read_b = {};", reader(node.inputs[1], columns));
  out.line("const auto epilogue = {};", epilogue_function(builder, group, batches, rows, columns, group.anchor_step));
  out.line("let_next_kernel_start();\nwait_for_earlier_kernels();");
  out.line("PortableGemm<{}, {}, {}, {}>::run<Index>({}, {}, {}, read_a, read_b, epilogue);",
           info(compute_type(node.dtype)).kernel_type, tile_m, tile_n, group.anchor_step, builder.text(rows),
           builder.text(columns), builder.text(depth));
  builder.add_launch({.family = "gemm",
                      .header = "portable_gemm.h",
                      .threads = threads,
                      .blocks = batches * ceil_div(rows, tile_m) * ceil_div(columns, tile_n),
                      .flops = 2 * batches * rows * columns * depth});
}

}  // namespace ingot
