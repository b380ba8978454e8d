// A paged attention's launches: one appends, one takes the long runs of queries, one the short, and one merges.
#include <algorithm>

#include "codegen/kernels/attention/attention.h"
#include "codegen/kernels/attention/hopper_attention_config.h"
#include "codegen/kernels/builder/config_text.h"
#include "codegen/kernels/operands/chunks.h"
#include "step_format.h"

namespace ingot {
namespace {

namespace step = ingot_device::step;
using Paged = op::PagedAttention;
using Constants = std::vector<std::pair<std::string, int>>;

constexpr int kMapThreads = 128;

struct WarpConfig {
  int warps;
  int slabs;
  int keys;
  int stages;

  int rows() const { return warps * slabs * 16; }
  std::string name() const { return fmt::format("{}x{}_stages{}", rows(), keys, stages); }
  int shared_bytes(int head) const { return (rows() + 2 * stages * keys) * head * 2; }
};

// A warp to itself needs no barrier, and a step's keys are then shared out among the most warps.
std::vector<WarpConfig> narrow_candidates(int head) {
  if (head > 128) return {{1, 1, 16, 2}, {1, 1, 16, 3}};
  if (head > 64) return {{1, 1, 16, 3}, {1, 1, 16, 5}, {1, 1, 32, 2}, {1, 1, 32, 3}};
  return {{1, 1, 32, 3}, {1, 1, 16, 4}, {1, 1, 64, 2}};
}

WarpConfig tile_config(int head, const Target& target) {
  WarpConfig config{4, head <= 64 ? 2 : 1, head <= 128 ? 64 : 32, 2};
  while (config.shared_bytes(head) > target.portable_shared_bytes) config.keys /= 2;
  return config;
}

class PagedLaunches {
 public:
  PagedLaunches(const Lowering& lowering, const Group& group)
      : lowering_(lowering),
        target_(lowering.plan.target),
        layer_(layer_of(lowering.graph, group)),
        node_(lowering.graph[group.anchor.value_or(0)]),
        options_(*node_.as<Paged>()),
        out_(lowering.storage.at(group.anchor.value_or(0))),
        tokens_(node_.shape[1]),
        heads_(size_of(Paged::kQ, 1)),
        key_heads_(size_of(Paged::kK, 1)),
        key_size_(size_of(Paged::kK, 3)),
        value_size_(size_of(Paged::kV, 3)),
        head_(padded_head(std::max(key_size_, value_size_))),
        partials_(lowering.plan.add_buffer(
            {layer_ + "_partials", Role::kTemporary, DType::kF32, {step::kMostPartials, heads_, value_size_ + 4}})) {}

  void add(PagedTier tier) {
    add_append();
    if (tier == PagedTier::kHopper) add_hopper_tiles();
    if (tier == PagedTier::kWarp) add_with_warps(tile_config(head_, target_), false, "");
    if (tier == PagedTier::kPortable) {
      add_portable(false);
      add_portable(true);
    } else {
      const std::string problem =
          fmt::format("paged_attention {} heads={} group={} size={}", node_.dtype, heads_, heads_ / key_heads_, head_);
      add_with_warps(lowering_.tuning.choose(problem, narrow_candidates(head_)), true, problem);
    }
    add_merge();
  }

 private:
  int size_of(Paged::Operand operand, size_t axis) const {
    return static_cast<int>(lowering_.example(lowering_.graph[node_.inputs[operand]].shape[axis]));
  }

  std::string pointer(KernelBuilder& builder, Paged::Operand operand, Access access = Access::kRead) const {
    return builder.pointer(lowering_.storage.at(node_.inputs[operand]), access, 16);
  }

  std::string chunks(KernelBuilder& builder, Paged::Operand operand) const {
    return chunk_function(builder, node_.inputs[operand], {{"batch", 1}, {"head", size_of(operand, 1)}});
  }

  void declare_config(KernelBuilder& builder, Constants constants = {}) const {
    constants.insert(constants.begin(), {{"kCachedBytes", byte_size(lowering_.graph[node_.inputs[Paged::kKeys]].dtype)},
                                         {"kHeads", heads_},
                                         {"kKeyHeads", key_heads_},
                                         {"kKeySize", key_size_},
                                         {"kValueSize", value_size_},
                                         {"kWindow", static_cast<int>(options_.window)},
                                         {"kCapped", options_.cap > 0 ? 1 : 0}});
    builder.body().lines(local_config(node_.dtype, constants, "Paged"));
  }

  void declare_layer(KernelBuilder& builder, const Constants& constants = {}) const {
    declare_config(builder, constants);
    CodeWriter& out = builder.body();
    out.line("const auto sink = {};", node_.inputs.size() > Paged::kSinks
                                          ? element_function(builder, node_.inputs[Paged::kSinks], {{"head", heads_}},
                                                             [](const Index& at) { return at; })
                                          : "[](int) { return -INFINITY; }");
    const std::string tables = pointer(builder, Paged::kTables);
    const std::string keys = pointer(builder, Paged::kKeys);
    out.line("const auto layer = paged_layer<Paged>({}, {}, {}, float({}), float({}), sink);", tables, keys,
             pointer(builder, Paged::kValues), options_.scale, options_.cap);
  }

  // What is read of the cache depends on the tables, so a profile counts only the step's own tokens.
  void add_launch(KernelBuilder& builder, KernelDescription kernel) const {
    kernel.elements = tokens_ * heads_ * key_size_;
    builder.add_launch(kernel);
  }

  void add_append() const {
    const auto blocks = [&](int size) {
      return ceil_div(tokens_ * key_heads_ * (size / chunk_elements(node_.dtype)), kMapThreads);
    };
    KernelBuilder builder(lowering_, layer_);
    declare_config(builder);
    builder.body().line("const auto k = {};", chunks(builder, Paged::kK));
    builder.body().line("const auto v = {};", chunks(builder, Paged::kV));
    const std::vector<std::string> arguments = {
        pointer(builder, Paged::kKeys, Access::kReadWrite), pointer(builder, Paged::kValues, Access::kReadWrite),
        pointer(builder, Paged::kSlots), builder.int_parameter(tokens_), builder.int_parameter(blocks(key_size_))};
    builder.body().line("append_to_cache<Paged>(k, v, {});", join(arguments));
    add_launch(builder, {.family = "paged_append",
                         .header = "paged_cache.h",
                         .threads = kMapThreads,
                         .blocks = blocks(key_size_) + blocks(value_size_)});
  }

  void add_merge() const {
    KernelBuilder builder(lowering_, layer_);
    declare_layer(builder);
    const std::string partials = builder.pointer(partials_, Access::kRead, 16);
    builder.body().line("merge_parts(layer, {}, {});", partials, builder.pointer(out_, Access::kWrite, 16));
    add_launch(builder, {.family = "paged_merge",
                         .header = "paged_cache.h",
                         .threads = kMapThreads,
                         .blocks = min(ceil_div(tokens_ * heads_ * (value_size_ / 4), kMapThreads),
                                       4 * target_.multiprocessors)});
  }

  // Blocks take units in turn, so the grid only has to fill the device.
  void add_walk(KernelBuilder& builder, std::string_view function, bool is_narrow, int item_tokens, int rows,
                int resident_blocks, KernelDescription kernel) const {
    constexpr int kMostParts = 64;
    const int units = key_heads_ * ((item_tokens * heads_ / key_heads_ + rows - 1) / rows);
    builder.body().line("const auto q = {};", chunks(builder, Paged::kQ));
    const std::string out = builder.pointer(out_, Access::kWrite, 16);
    builder.body().line("{}(layer, layer.tables.header().{}, q, {}, {});", function, is_narrow ? "narrow" : "tiles",
                        out, builder.pointer(partials_, Access::kWrite, 16));
    kernel.blocks = min((is_narrow ? tokens_ * kMostParts : ceil_div(tokens_, 16)) * units, resident_blocks);
    kernel.condition = is_narrow ? 1 : options_.has_tiles;
    add_launch(builder, kernel);
    if (is_narrow)
      lowering_.plan.paging =
          Paging::of(lowering_.plan.paging, {item_tokens, std::max(resident_blocks / units, 1), options_.window});
  }

  void add_portable(bool is_narrow) const {
    const int tokens = is_narrow ? 1 : step::kTileTokens;
    KernelBuilder builder(lowering_, layer_);
    declare_layer(builder);
    add_walk(builder, fmt::format("attend_portably<{}>", tokens), is_narrow, tokens, 1, 32 * target_.multiprocessors,
             {.family = "paged_attention", .header = "paged_portable.h", .threads = target_.warp_size});
  }

  void add_with_warps(const WarpConfig& config, bool is_narrow, const std::string& problem) const {
    const int tokens = is_narrow ? std::max(config.rows() * key_heads_ / heads_, 1) : step::kTileTokens;
    const int shared_bytes = config.shared_bytes(head_);
    int blocks_each = std::max(8 / config.warps, 1);
    while (blocks_each > 1 && target_.shared_bytes_each(blocks_each) < shared_bytes) --blocks_each;
    KernelBuilder builder(lowering_, layer_);
    declare_layer(builder, {{"kHead", head_},
                            {"kTokens", tokens},
                            {"kWarps", config.warps},
                            {"kSlabs", config.slabs},
                            {"kKeys", config.keys},
                            {"kStages", config.stages},
                            {"kSharedBytes", shared_bytes}});
    add_walk(builder, "attend_with_warps", is_narrow, tokens, config.rows(), blocks_each * target_.multiprocessors,
             {.family = "warp_paged_attention_" + config.name(),
              .header = "paged_warp.h",
              .threads = config.warps * target_.warp_size,
              .shared_bytes = shared_bytes,
              .blocks_per_multiprocessor = 1,
              .arithmetic = Arithmetic::kHalf,
              .problem = problem});
  }

  void add_hopper_tiles() const {
    constexpr int kAnyKeys = 1 << 30;
    const AttentionConfig config{step::kTileTokens / 64, head_ <= 128 ? 128 : 64, 1};
    KernelBuilder builder(lowering_, layer_);
    declare_layer(builder);
    const std::vector<std::string> maps = {head_map(builder, node_.inputs[Paged::kQ], head_, step::kTileTokens),
                                           head_map(builder, node_.inputs[Paged::kKeys], head_, step::kPageTokens),
                                           head_map(builder, node_.inputs[Paged::kValues], head_, step::kPageTokens)};
    builder.body().line("const auto reads = paged_reads(layer);");
    builder.body().line(
        "HopperAttention<Config>({{reads.batches(), {}, {}, {}, {}, {}}}, layer.scale).run({{{}}}, reads, {});", heads_,
        heads_ / key_heads_, step::kTileTokens, kAnyKeys, value_size_, join(maps),
        builder.pointer(out_, Access::kWrite, 16));
    KernelDescription kernel = hopper_attention_kernel(config,
                                                       {.problem = {.keys = kAnyKeys, .head = head_},
                                                        .dtype = node_.dtype,
                                                        .key_size = key_size_,
                                                        .value_size = value_size_,
                                                        .has_spans = true,
                                                        .empty_rows_are_zero = false},
                                                       ceil_div(tokens_, 16) * heads_, target_);
    kernel.family = "wgmma_paged_attention_" + config.name();
    kernel.header = "paged_hopper.cuh";
    kernel.condition = options_.has_tiles;
    add_launch(builder, kernel);
  }

  const Lowering& lowering_;
  const Target& target_;
  std::string layer_;
  const Node& node_;
  const Paged& options_;
  BufferId out_;
  Expr tokens_;
  int heads_;
  int key_heads_;
  int key_size_;
  int value_size_;
  int head_;
  BufferId partials_;
};

}  // namespace

std::vector<NodeId> paged_operand_holders(const Graph& graph, NodeId id) {
  std::vector<NodeId> nodes;
  for (const size_t operand : {Paged::kQ, Paged::kK, Paged::kV})
    nodes.push_back(chunk_holder(graph, graph[id].inputs[operand]));
  return nodes;
}

void generate_paged_attention(const Lowering& lowering, const Group& group, PagedTier tier) {
  PagedLaunches(lowering, group).add(tier);
}

}  // namespace ingot
