#include "codegen/kernels/attention/hopper_attention_config.h"

#include <algorithm>

#include "codegen/kernels/builder/config_text.h"
#include "codegen/kernels/operands/tensor_maps.h"

namespace ingot {

KernelDescription hopper_attention_kernel(const AttentionConfig& config, const AttentionForm& form, Expr tiles,
                                          const Target& target) {
  const AttentionProblem& problem = form.problem;
  const int head = problem.head;
  const int part_bytes = config.split > 1 ? config.split * (head / 16 + 1) * 512 : 0;
  const int query_bytes = 64 * config.groups * head * byte_size(form.dtype);
  const int key_bytes = config.keys * head * byte_size(form.dtype);
  const auto room =
      static_cast<int>(target.shared_bytes_each(config.blocks_per_multiprocessor)) - part_bytes - 1024 - 256;
  const int resident_blocks = target.multiprocessors * config.blocks_per_multiprocessor;
  const bool has_next_tile = config.split == 1 && tiles.range().high > resident_blocks && problem.keys > config.keys;
  const int query_slots = has_next_tile && room >= 2 * query_bytes + 4 * key_bytes ? 2 : 1;
  const int useful_slots = config.is_thin ? 2 : (problem.keys <= config.keys ? 4 : 6);
  const int slots = std::min((room - query_slots * query_bytes) / key_bytes, useful_slots);
  const int shared_bytes = query_slots * query_bytes + slots * key_bytes + part_bytes + 1024 + 256;
  const auto depth_slices = static_cast<int>((form.key_size.range().high * byte_size(form.dtype) + 31) / 32);
  const int used_head = form.value_size.range().high <= 96 ? std::min(head, 96) : head;
  return {.family = "wgmma_attention_" + config.name(),
          .header = "hopper_attention.cuh",
          .threads = config.threads(),
          .blocks = config.split > 1 ? tiles * config.split : min(tiles, resident_blocks),
          .cluster = config.split,
          .shared_bytes = shared_bytes,
          .blocks_per_multiprocessor = config.blocks_per_multiprocessor,
          .declarations = wgmma_widths({config.keys, used_head}) +
                          config_struct(form.dtype, {{"kHead", head},
                                                     {"kUsedHead", used_head},
                                                     {"kDepthSlices", depth_slices},
                                                     {"kKeys", config.keys},
                                                     {"kGroups", config.groups},
                                                     {"kSlots", slots},
                                                     {"kQuerySlots", query_slots},
                                                     {"kCausal", problem.causal},
                                                     {"kMasked", problem.masked},
                                                     {"kSpans", form.has_spans},
                                                     {"kEmptyRowsAreZero", form.empty_rows_are_zero},
                                                     {"kMovesRegisters", config.moves_registers()},
                                                     {"kSplit", config.split},
                                                     {"kRows", config.is_thin ? 1 : 2},
                                                     {"kSharedBytes", shared_bytes}}),
          .flops = problem.flops,
          .arithmetic = tensor_arithmetic(form.dtype),
          .elements = problem.elements,
          .spreading = config.is_thin && config.blocks_per_multiprocessor == 2 ? Spreading::kByRegisters
                                                                               : Spreading::kAsItComes};
}

std::string head_map(KernelBuilder& builder, NodeId operand, int head, int box_rows) {
  const Lowering& lowering = builder.lowering();
  const Shape& shape = lowering.graph[operand].shape;
  const StridedSource source = copyable_source(lowering.graph, operand);

  const DType dtype = lowering.graph[operand].dtype;
  const int box_width = std::min(head, 128 / byte_size(dtype));
  return builder.tensor_map({.buffer = lowering.storage.at(source.node),
                             .start = source.layout.start,
                             .sizes = {shape[3], shape[2], shape[1], shape[0]},
                             .strides = map_strides(source, shape),
                             .box = {box_width, box_rows, 1, 1},
                             .swizzle_bytes = byte_size(dtype) * box_width,
                             .rounds_to_tf32 = dtype == DType::kF32});
}

}  // namespace ingot
