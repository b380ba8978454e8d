#include "codegen/kernels/gemm/contraction.h"
#include "codegen/kernels/gemm/gemm.h"
#include "codegen/kernels/operands/packed_rows.h"
#include "codegen/kernels/tile/tile_writer.h"

namespace ingot {

void generate_portable_gemm(const Lowering& lowering, const Group& group) {
  const Node& node = lowering.graph[group.anchor.value_or(0)];
  const Contraction contraction = contraction_of(lowering.graph, group.anchor.value_or(0));
  const Expr rows = contraction.rows;
  const Expr columns = contraction.columns;
  const int64_t usual_rows = lowering.example(rows) / contraction.groups;
  const int tile_m = rows.range().high <= 4 ? 4 : (usual_rows <= 32 ? 32 : 64);
  const int tile_n = columns.range().high <= 16 && tile_m > 4 ? 16 : 64;
  const int threads = tile_m / (tile_m >= 32 ? 4 : 1) * (tile_n / 4);

  const int sums = provably_divisible(columns, 2) ? 2 : 1;
  KernelBuilder builder(lowering, layer_of(lowering.graph, group));
  const auto reader = [&](NodeId operand, Expr count) {
    const Shape leading = without_last(lowering.graph[operand].shape, 2);
    if (lowering.graph[operand].is<op::Packed>()) return packed_rows(builder, operand) + ".elements()";
    return element_function(builder, operand,
                            {{"batch", element_count(leading)}, {"row", count}, {"k", contraction.depth}},
                            [&](const Index& at) {
                              Index index = unflatten(at[0], leading);
                              index.insert(index.end(), {at[1], at[2]});
                              return index;
                            });
  };
  CodeWriter& out = builder.body();
  out.line("const auto read_a = {};", reader(node_of(contraction.a), rows));
  out.line("const auto read_b = {};", reader(node_of(contraction.b), columns));
  out.line("const auto epilogue = {};", epilogue_function(builder, group, contraction, sums));
  out.line("let_next_kernel_start();\nwait_for_earlier_kernels();");
  out.line("PortableGemm<{}, {}, {}, {}>::run<Index>({}{}, {}, read_a, read_b, epilogue);",
           info(compute_type(node.dtype)).kernel_type, tile_m, tile_n, sums,
           contraction.ends ? groups_argument(builder, contraction) : builder.text(rows) + ", ", builder.text(columns),
           builder.text(contraction.depth));
  builder.add_launch({.family = "gemm",
                      .header = "portable_gemm.h",
                      .threads = threads,
                      .blocks = contraction.tiles(tile_m, tile_n),
                      .flops = contraction.flops()});
}

}  // namespace ingot
