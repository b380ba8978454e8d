#include "codegen/kernels/rows/row_layout.h"

#include <algorithm>
#include <bit>

#include "codegen/kernels/rows/row_reads.h"
#include "codegen/kernels/rows/row_rounds.h"
#include "codegen/kernels/tile/lanes.h"
#include "codegen/kernels/tile/tile_writer.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

// Up to here one block holds a row in floats, and still leaves room for others.
constexpr int64_t kWidestPlainRow = 8192;
// A window's ends cost every thread a second tile, which a short row does not repay.
constexpr int64_t kWidestUnwindowedRow = 1024;

// Elements for a thread, and the most threads in a block.
using Shapes = std::vector<std::pair<int, int>>;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

int power_of_two_from(int64_t value) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(value, 1, 1 << 20))));
}

// Lists the layouts for rows up to some width, the most promising first.
class Candidates {
 public:
  Candidates(const Lowering& lowering, const Target& target, const Group& group, DType type, int64_t width)
      : target_(target),
        row_count_(row_count(lowering.graph, group)),
        rows_(std::max<int64_t>(lowering.example(row_count_), 1)),
        width_(width),
        type_(type),
        column_sums_(static_cast<int>(column_sums_of(lowering.graph, group).size())) {
    const Expr size = group.width.value_or(1);
    const int most_lanes = widest_lanes(0, type);
    const RowReads reads = find_row_reads(lowering, group, most_lanes);
    const int64_t stored = count_stored_element_members(lowering, group);
    lanes_ = widest_lanes(size, type);
    windowed_ =
        (lanes_ < most_lanes || reads.unaligned) && (reads.contiguous || stored > 0) && width > kWidestUnwindowedRow;
    if (windowed_) lanes_ = most_lanes;
    packs_ = std::max<int64_t>(windowed_ ? (width + 1) / lanes_ - 1 : divide_up(width, lanes_), 1);
    usual_packs_ = std::min(packs_, lowering.example(size) / lanes_);
    element_bytes_ = std::max(reads.element_bytes, lanes_ == 1 ? 4 : 2);
    working_registers_ = windowed_ || reads.per_row ? 40 : 32;
    row_bytes_ = std::max<int64_t>(lowering.example(size), 1) * element_bytes_;
    reads_one_tensor_ = reads.element_bytes <= byte_size(type);
    loads_columns_ = reads.per_column;
    // A result takes the registers of the element that it came from, and there are none to spare for unpacking.
    may_store_last_ = reads.per_column && stored == 1 && type == DType::kF32 && !windowed_ && width > kWidestPlainRow;
    const size_t rounds = plan_rounds(lowering.graph, group, true).size();

    if (rounds == 0) {
      add_unreduced();
    } else if (column_sums_ > 0) {
      add_column_summing();
    } else {
      const bool is_one_pass = rounds == 1 && stored == 0;
      width <= kWidestPlainRow ? add_plain(is_one_pass) : add_wide(is_one_pass);
    }
    // Only a cluster that fits in this many multiprocessors launches on most parts. Others are left to tuning.
    std::ranges::stable_partition(layouts, [&](const RowLayout& layout) {
      return layout.cluster <= target_.portable_cluster * std::max(layout.blocks_per_multiprocessor, 1);
    });
  }

  std::vector<RowLayout> layouts;

 private:
  void add(RowLayout layout) {
    layout.windowed = windowed_;
    // Whole cache lines for a warp save partial writes, but the rows of a slot must all have the same window.
    const bool aligns_to_lines = layout.slots == 0 && layout.row_threads >= target_.memory.cache_line_bytes;
    layout.window_alignment = aligns_to_lines ? target_.memory.cache_line_bytes / byte_size(type_) : lanes_;
    if (std::ranges::count(layouts, layout.name(), &RowLayout::name) == 0) layouts.push_back(layout);
  }

  // Few rows are spread thinly to cut latency; many keep more loads in flight per thread.
  bool has_few_rows() const {
    return packs_ > 128 ? rows_ < 2 * int64_t{target_.multiprocessors}
                        : row_count_.range().high < target_.multiprocessors / 4;
  }

  bool comes_from_memory() const { return rows_ > target_.memory.cached_bytes / row_bytes_; }

  RowLayout prefetching(RowLayout layout) const {
    // Weights too large for L1 compete with the rows for L2.
    const bool shares_cache = loads_columns_ && layout.cluster > 1 && !windowed_;
    const int64_t rows = divide_up(target_.memory.bytes_in_flight / (shares_cache ? 2 : 1), row_bytes_);
    layout.rows_ahead = static_cast<int>(std::min<int64_t>(rows, 2 * int64_t{target_.multiprocessors}));
    return layout;
  }

  // A block's loads wait for no reduction but its own, so several blocks on a multiprocessor keep memory busy. That
  // takes 64 registers for a thread, of which half hold the row.
  int most_held() const {
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(128 / element_bytes_, 1))));
  }

  int threads_for(int elements) const {
    const int least = width_ <= 16 ? 1 : std::min(power_of_two_from(packs_), 16);
    return std::max(power_of_two_from(divide_up(packs_, std::max(elements / lanes_, 1))), least);
  }

  // Holds the row in registers with about `elements` to a thread, in a cluster if it needs more than one block.
  std::optional<RowLayout> resident(int elements, int block) const {
    const int threads = threads_for(elements);
    const int cluster = std::max(threads / block, 1);
    if (cluster > target_.largest_cluster) return std::nullopt;
    const auto chunks = static_cast<int>(divide_up(packs_, threads));
    return RowLayout{threads, std::clamp(threads, 128, block), chunks, lanes_, true, false, cluster};
  }

  void add_passes(int threads, int block) {
    if (threads > block * target_.largest_cluster) return;
    add({.row_threads = threads,
         .block_threads = block,
         .chunks = 4,
         .lanes = lanes_,
         .resident = false,
         .cluster = threads / block,
         .lean = true});
  }

  void add_plain(bool is_one_pass) {
    if (comes_from_memory() && is_one_pass && usual_packs_ * lanes_ >= 1024) {
      // A row that is only read takes half the time, so each thread takes twice as much of it.
      if (std::optional<RowLayout> layout = resident(64, 256)) {
        layout->lean = true;
        add(*layout);
      }
    } else if (comes_from_memory() && usual_packs_ * lanes_ > 2048) {
      add_lean({{std::min(width_ > 4096 ? 32 : 16, most_held()), 512}});
    }
    const int usual = lanes_ == 1 ? 16 : 32;
    Shapes shapes = {{usual, 256}, {usual, 512}, {32, 512}, {32, 1024}, {16, 256}, {64, 256}, {64, 512}, {8, 512}};
    if (has_few_rows()) shapes.insert(shapes.begin(), {{8, 512}, {16, 512}, {16, 1024}});
    for (const auto& [elements, block] : shapes) {
      if (const std::optional<RowLayout> layout = resident(elements, block)) add(*layout);
    }
    if (packs_ > target_.largest_block) add_passes(target_.largest_block, target_.largest_block);
  }

  void add_lean(const Shapes& shapes) {
    for (const auto& [elements, block] : shapes) {
      std::optional<RowLayout> layout = resident(elements, block);
      if (!layout) continue;
      layout->lean = true;
      const int registers = layout->chunks * lanes_ * element_bytes_ / 4 + working_registers_;
      layout->blocks_per_multiprocessor = target_.registers / (layout->block_threads * std::max(registers, 64));
      if (layout->blocks_per_multiprocessor == 0) continue;
      layout->stores_last = may_store_last_;
      // Two tensors keep enough loads in flight by themselves.
      if (comes_from_memory() && reads_one_tensor_) add(prefetching(*layout));
      add(*layout);
    }
  }

  // Enough threads for several waves, so that the last wave matters little.
  void add_streaming(int fewest_threads) {
    const int64_t to_fill = int64_t{target_.multiprocessors} * 4096 / rows_;
    const int most = target_.has_clusters ? 512 * target_.portable_cluster : target_.largest_block;
    const int threads = std::clamp(power_of_two_from(std::min(to_fill, usual_packs_ / 4)), fewest_threads, most);
    add_passes(threads, threads <= target_.largest_block ? threads : 512);
  }

  void add_wide(bool is_one_pass) {
    const int held = most_held();
    if (has_few_rows()) add_lean({{std::min(held, 8), 512}, {std::min(held, 16), 512}, {std::min(held, 32), 512}});
    if (is_one_pass) {
      add_streaming(256);
      for (const auto& [threads, block] : Shapes{{256, 256}, {512, 512}, {128, 128}, {1024, 256}, {2048, 512}})
        add_passes(threads, block);
    }
    const int threads = threads_for(held);
    if (threads == 512 || (target_.has_clusters && threads > 256 * target_.portable_cluster)) add_lean({{held, 512}});
    add_lean({{held, 256},
              {held, 512},
              {2 * held, 256},
              {held, 1024},
              {held / 2, 256},
              {held / 2, 512},
              {held, 128},
              {2 * held, 512}});
    // The fewer rows are under way, the more of each is still in L2 for the next pass.
    const int most_threads = target_.largest_block * target_.portable_cluster;
    if (target_.has_clusters && usual_packs_ >= int64_t{4} * most_threads)
      add_passes(most_threads, target_.largest_block);
    add_streaming(target_.largest_block);
    add_passes(target_.largest_block, target_.largest_block);
    add_passes(4096, 512);
  }

  // As many slots as run at once, or a few times that where windows would otherwise leave many idle. How many large
  // clusters fit differs between parts, so those come in several waves, which a wrong guess lengthens only a little.
  int64_t most_slots(const RowLayout& layout) const {
    const bool has_large_clusters = layout.cluster > 2;
    const auto usable = static_cast<int64_t>(target_.multiprocessors_for(layout.cluster));
    const int64_t at_once = std::max<int64_t>(usable * layout.blocks_per_multiprocessor / layout.blocks_per_row(), 1);
    int64_t slots = at_once * (has_large_clusters ? 4 : 1);
    while (windowed_ && slots % lanes_ * 12 > slots) slots += at_once;
    return windowed_ ? slots / lanes_ * lanes_ : slots;
  }

  void add_with_slots(RowLayout layout, int fewest_turns, int most_turns) {
    const int registers = layout.chunks * lanes_ * (4 * column_sums_ + element_bytes_ + 2) / 4 + 56;
    const int fewest = layout.cluster > target_.portable_cluster && layout.block_threads <= 256 ? 2 : 1;
    layout.blocks_per_multiprocessor = std::max(target_.registers / (layout.block_threads * registers), fewest);
    layout.lean = true;
    const Expr wanted = ceil_div(row_count_, layout.rows_per_block() * fewest_turns);
    // Rounding errors grow with the length of a running sum, which 16-bit results do not show.
    const Expr waves =
        is_half(type_) ? 1 : ceil_div(row_count_, layout.rows_per_block() * most_turns * most_slots(layout));
    layout.slots = min(round_up(wanted, windowed_ ? lanes_ : 1), waves * most_slots(layout));
    // 16-bit rows have the least time to wait for a load, and may leave the registers for a second row.
    const int second_row = layout.chunks * lanes_ * element_bytes_ / 4 + (packs_ % layout.row_threads != 0 ? 8 : 0);
    const bool has_room =
        (registers + second_row) * layout.block_threads * layout.blocks_per_multiprocessor <= target_.registers;
    if (is_half(type_) && comes_from_memory() && !windowed_ && has_room) {
      RowLayout early = layout;
      early.loads_early = true;
      early.rows_ahead = 2;
      add(early);
    }
    for (const int rows_ahead : {1, 0}) {
      layout.rows_ahead = rows_ahead;
      add(layout);
    }
  }

  void add_column_summing() {
    Shapes shapes = {{16, 256}, {16, 512}, {8, 256}, {8, 512}};
    if (threads_for(16) == 512) std::swap(shapes[0], shapes[1]);
    if (has_few_rows() && threads_for(8) <= 256) shapes.insert(shapes.begin(), {8, 256});
    for (const auto& [elements, block] : shapes) {
      std::optional<RowLayout> layout = resident(elements, block);
      if (!layout) continue;
      layout->block_threads = block;
      add_with_slots(*layout, 1, 128);
    }
  }

  // With nothing to exchange, any number of blocks can share a row.
  void add_unreduced() {
    constexpr int kBlock = 256;
    std::vector<int> sizes = {16, 8};
    if (column_sums_ == 0 && comes_from_memory()) sizes.insert(sizes.begin(), lanes_);
    for (const int elements : sizes) {
      const int64_t wanted = divide_up(packs_, std::max(elements / lanes_, 1));
      const auto threads =
          static_cast<int>(wanted <= kBlock ? threads_for(elements) : divide_up(wanted, kBlock) * kBlock);
      RowLayout layout{threads, kBlock, static_cast<int>(divide_up(packs_, threads)), lanes_};
      layout.lean = windowed_;
      column_sums_ > 0 ? add_with_slots(layout, 4, 48) : add(layout);
    }
  }

  const Target& target_;
  Expr row_count_;
  int64_t rows_;
  int64_t width_;
  DType type_;
  int column_sums_;
  int lanes_;
  bool windowed_;
  int64_t packs_;
  int64_t usual_packs_;
  int element_bytes_;
  int64_t row_bytes_;
  bool reads_one_tensor_;
  bool loads_columns_;
  bool may_store_last_;
  int working_registers_;  // What a lean kernel needs beside its row.
};

RowLayout interleaved_layout(int64_t rows, int64_t width, const Target& target) {
  constexpr int kRowsPerBlock = 32;
  const int64_t to_fill = int64_t{target.multiprocessors} * 1024 / std::max<int64_t>(rows, 1);
  const int threads =
      std::min({power_of_two_from(to_fill), power_of_two_from(width / 8), target.largest_block / kRowsPerBlock});
  const int64_t chunks = std::max<int64_t>(divide_up(width, threads), 1);
  return {threads, std::max(threads * kRowsPerBlock, 128), chunks <= 32 ? static_cast<int>(chunks) : 8, 1, chunks <= 32,
          true};
}

// Whether the first reduction reads its elements far apart, and neighbouring rows side by side.
bool has_interleaved_rows(const Graph& graph, const Group& group) {
  if (group.row_members.empty() || !group.column_members.empty()) return false;
  const Node& input = graph[graph[group.row_members[0]].inputs[0]];
  const auto* seen = input.as<op::View>();
  if (seen == nullptr) return false;
  const Expr offset = flatten(seen->index, graph[input.inputs[0]].shape);
  for (size_t axis = 0; axis + 1 < input.shape.size(); ++axis) {
    const std::optional<Linear> along = linear_in(offset, axis_name(axis));
    if (along && along->slope == 1) return example_value(input.shape[axis], graph.sizes) >= 16;
  }
  return false;
}

}  // namespace

std::string RowLayout::name() const {
  return fmt::format("{}x{}{}{}{}{}{}", row_threads, chunks * lanes,
                     cluster > 1 ? fmt::format("_cluster{}", cluster) : "", resident ? "" : "_passes",
                     slots != 0 ? fmt::format("_block{}", block_threads) : "", rows_ahead > 0 ? "_prefetch" : "",
                     loads_early ? "_early" : "");
}

bool can_also_sum_columns(int64_t rows, int64_t width, const Target& target) {
  constexpr int64_t kFewRows = 32;
  return width <= kWidestPlainRow * (rows >= kFewRows ? target.portable_cluster : 1);
}

std::vector<RowLayout> choose_row_layouts(const Lowering& lowering, const Group& group) {
  const Expr width = group.width.value_or(1);
  const int64_t rows = lowering.example(row_count(lowering.graph, group));
  const Range range = width.range();
  if (has_interleaved_rows(lowering.graph, group)) {
    return {interleaved_layout(rows, std::min<int64_t>(range.high, INT32_MAX), lowering.plan.target)};
  }
  const DType type = access_type(lowering, group.members);
  const size_t column_sums = column_sums_of(lowering.graph, group).size();
  std::vector<RowLayout> layouts;
  Expr remaining = 1;
  for (const int64_t limit : {int64_t{256}, int64_t{4096}, Range::kUnbounded}) {
    if (range.low > limit) continue;
    const int64_t widest = std::min(limit, range.high);
    const std::string key =
        fmt::format("rows {} rows={} width={} members={}{}", type, rows, widest, group.members.size(),
                    column_sums > 0 ? fmt::format(" columns={}", column_sums) : "");
    const std::vector<RowLayout> candidates = Candidates(lowering, lowering.plan.target, group, type, widest).layouts;
    RowLayout layout = lowering.tuning.choose(key, candidates);
    const Expr fits = range.high <= limit ? 1 : at_least(limit, width);
    layout.condition = both(remaining, fits);
    layout.problem = key;
    layouts.push_back(layout);
    if (layout.cluster > lowering.plan.target.portable_cluster) {
      Target modest = lowering.plan.target;
      modest.largest_cluster = modest.portable_cluster;
      RowLayout& fallback = layouts.emplace_back(Candidates(lowering, modest, group, type, widest).layouts.at(0));
      fallback.condition = layout.condition;
      fallback.is_fallback = true;
    }
    if (fits == 1) break;
    remaining = negation(fits);
  }
  return layouts;
}

}  // namespace ingot
