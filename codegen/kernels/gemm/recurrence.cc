// See runtime/shipped/kernels/recurrence.h.
#include "codegen/kernels/gemm/recurrence.h"

#include <bit>
#include "codegen/kernels/builder/config_text.h"
#include "codegen/kernels/maps/elements.h"
#include "codegen/kernels/tile/tile_writer.h"

namespace ingot {

namespace {

struct RecurrenceConfig {
  int units, warps, warps_k, row_bytes, shared_bytes, peers;
};

std::optional<RecurrenceConfig> config_for(const Node& node, const Target& target) {
  constexpr int kMostWarps = 8;
  constexpr int kRegisterBytes = 128 << 10;
  constexpr int kMostPeers = 32;
  const int64_t width = node.shape[3].constant().value_or(0);
  if (width == 0 || width > int64_t{32} * kMostPeers || width * byte_size(node.dtype) % 16 != 0) return std::nullopt;
  const auto gates = static_cast<int>(node.as<op::Recurrence>()->gates());
  const int row_bytes = (static_cast<int>(width) * byte_size(node.dtype) + 255) / 256 * 256;
  for (const int units : is_half(node.dtype) ? std::vector{32, 16} : std::vector{16, 32}) {
    const int tiles = gates * units / 16;
    const int across = is_half(node.dtype) ? tiles : 1;
    const int warps_k = static_cast<int>(std::bit_floor(static_cast<unsigned>(kMostWarps / across)));
    const int weight_bytes = tiles * 16 * row_bytes;
    const int shared_bytes =
        warps_k * 16 * (tiles * 16 + 8) * 4 + 16 * row_bytes + (is_half(node.dtype) ? 0 : weight_bytes);
    const int peers = static_cast<int>((width + units - 1) / units);
    const bool fits =
        weight_bytes * kMostWarps <= kRegisterBytes * across * warps_k && shared_bytes < target.shared_bytes;
    if (fits && peers <= kMostPeers)
      return RecurrenceConfig{units, across * warps_k, warps_k, row_bytes, shared_bytes, peers};
  }
  return std::nullopt;
}

class RecurrenceKernel {
 public:
  RecurrenceKernel(const Lowering& lowering, const Group& group)
      : lowering_(lowering),
        id_(group.anchor.value_or(0)),
        node_(lowering.graph[id_]),
        layer_(layer_of(lowering.graph, group)),
        config_(config_for(node_, lowering.plan.target).value()),
        length_(node_.shape[0] - 1),
        sets_(node_.shape[2] * ceil_div(node_.shape[1], 16)),
        counters_(zeros("_counters", DType::kI64, 1 + sets_)),
        cells_(zeros("_cells", DType::kF32, element_count(Shape(node_.shape.begin() + 1, node_.shape.end())))) {}

  // Where the peers cannot all run at once, each step is a launch.
  void add_launches() const {
    Plan& plan = lowering_.plan;
    const bool may_wait = config_.peers == 1 || !plan.target.runs_blocks_in_turn;
    if (may_wait) add_launch(0, length_);
    if (config_.peers == 1) return;
    const int doubtful = may_wait ? plan.launches.back().kernel : -1;
    plan.launches.back().doubtful_kernel = doubtful;
    const Expr step = Expr::size(fmt::format("t{}", plan.sizes.size()), {0, length_.range().high});
    plan.sizes.push_back({step, 0, -1, -1});
    add_launch(step, step + 1);
    plan.launches.back().doubtful_kernel = doubtful;
    plan.launches.back().is_fallback = may_wait;
    plan.blocks.push_back({Block::kRepeat, plan.launches.size() - 1, plan.launches.size(), length_, step});
  }

 private:
  BufferId zeros(const char* what, DType dtype, Expr count) const {
    return add_zeros(lowering_, node_.origin.name + what, dtype, count, layer_);
  }

  void add_launch(Expr first, Expr end) const {
    const auto& operation = *node_.as<op::Recurrence>();
    const auto width = static_cast<int>(lowering_.example(node_.shape[3]));
    KernelBuilder builder(lowering_, layer_);
    CodeWriter& out = builder.body();
    out.lines(local_config(node_.dtype, {{"kCell", operation.cell},
                                         {"kGates", static_cast<int>(operation.gates())},
                                         {"kWidth", width},
                                         {"kUnits", config_.units},
                                         {"kWarpsK", config_.warps_k},
                                         {"kRowBytes", config_.row_bytes}}));
    for (const auto& [name, input] : {std::pair("gate", 0), {"start", 2}, {"extra", 3}}) {
      std::vector<LambdaVariable> at;
      for (const Expr& size : lowering_.graph[node_.inputs[input]].shape)
        at.push_back({fmt::format("at{}", at.size()), size});
      out.line("const auto {} = {};", name,
               element_function(builder, node_.inputs[input], at, [](const Index& same) { return same; }));
    }
    std::vector<std::string> arguments;
    for (const Expr& size : {length_, node_.shape[1], node_.shape[2], first, end})
      arguments.push_back(builder.int_parameter(size));
    arguments.push_back(builder.pointer(counters_, Access::kReadWrite));
    // The next kernel must not take the room that a later block of this one needs, so it is not told to start early.
    out.line("wait_for_earlier_kernels();");
    out.line("const Recurrence<Config, Index{}> layer({});", is_half(node_.dtype) ? "" : ", FmaTile", join(arguments));
    const std::string weights = builder.pointer(lowering_.storage.at(node_.inputs[1]), Access::kRead, 16);
    const std::string cells = builder.pointer(cells_, Access::kReadWrite);
    out.line("layer.run(gate, start, extra, {}, {}, {});", weights, cells,
             builder.pointer(lowering_.storage.at(id_), Access::kWrite, 16));
    builder.add_launch({.family = "recurrence",
                        .header = "recurrence.h",
                        .threads = config_.warps * lowering_.plan.target.warp_size,
                        .blocks = sets_ * config_.peers,
                        .shared_bytes = config_.shared_bytes,
                        .blocks_per_multiprocessor = 1,
                        .elements = 0,
                        .together = config_.peers});
  }

  const Lowering& lowering_;
  NodeId id_;
  const Node& node_;
  std::string layer_;
  RecurrenceConfig config_;
  Expr length_;
  Expr sets_;
  BufferId counters_;
  BufferId cells_;
};

}  // namespace

bool can_keep_recurrent_weights(const Node& node, const Target& target) { return config_for(node, target).has_value(); }

void generate_recurrence(const Lowering& lowering, const Group& group) {
  RecurrenceKernel(lowering, group).add_launches();
}

}  // namespace ingot
