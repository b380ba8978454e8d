#include "codegen/kernels/rows/row_layout.h"

#include <algorithm>
#include <array>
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

// Up to here L2 serves a row's weights and biases as fast as a cluster that keeps them.
constexpr int64_t kWidestRereadWeights = 131072;
// A window starts at another column in each row, so it reads them unaligned, which takes longer.
constexpr int64_t kWidestUnalignedWeights = 32768;
// Where all else is in shared memory: a multiprocessor's threads, and the elements that each holds of a row.
constexpr int kSharedThreads = 512;
constexpr int kMostSharedElements = 32;
// Room for a kernel's reductions, beside what it keeps for its columns.
constexpr int kSpareSharedBytes = 2048;

// Elements for a thread, and the most threads in a block.
using Shapes = std::vector<std::pair<int, int>>;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

int power_of_two_from(int64_t value) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(value, 1, 1 << 20))));
}

int64_t widest_portable_sums(const Target& target) { return kWidestPlainRow * target.portable_cluster; }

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
    column_bytes_ = reads.column_bytes;
    // A result takes the registers of the element that it came from, and there are none to spare for unpacking.
    may_store_last_ = column_bytes_ > 0 && stored == 1 && type == DType::kF32 && !windowed_ && width > kWidestPlainRow;
    const size_t rounds = plan_rounds(lowering.graph, group, true).size();
    const bool is_one_pass = rounds == 1 && stored == 0 && column_sums_ == 0;

    if (rounds == 0) {
      add_unreduced();
    } else if (column_sums_ > 0) {
      add_column_summing();
    } else {
      width <= kWidestPlainRow ? add_plain(is_one_pass) : add_wide(is_one_pass);
    }
    // Only a cluster that fits in this many multiprocessors launches on most parts. Others are left to tuning,
    // unless they need all that shared memory.
    std::ranges::stable_partition(layouts, [&](const RowLayout& layout) {
      return layout.keeps_in_shared() ||
             layout.cluster <= target_.portable_cluster * std::max(layout.blocks_per_multiprocessor, 1);
    });
    // But one that may not fit is better than reading the rows twice.
    if (column_sums_ > 0 || (!is_one_pass && comes_from_memory()))
      std::ranges::stable_partition(layouts, &RowLayout::resident);
  }

  std::vector<RowLayout> layouts;

 private:
  void add(RowLayout layout) {
    layout.windowed = windowed_;
    // Whole cache lines for a warp save partial writes, but the rows of a slot must all have the same window.
    const bool aligns_to_lines =
        (layout.slots == 0 || layout.cluster > 1) && layout.row_threads >= target_.memory.cache_line_bytes;
    layout.window_alignment = aligns_to_lines ? target_.memory.cache_line_bytes / byte_size(type_) : lanes_;
    while (layout.window_alignment > lanes_ && !provably_divisible(layout.slots, layout.window_alignment))
      layout.window_alignment /= 2;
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
    const bool shares_cache = column_bytes_ > 0 && layout.cluster > 1 && !windowed_;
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
    const int64_t widest_reread = windowed_ ? kWidestUnalignedWeights : kWidestRereadWeights;
    if (usual_packs_ * lanes_ > widest_reread && column_bytes_ >= 2 * element_bytes_) add_keeping_weights();
    const int threads = threads_for(held);
    if (threads == 512 || (target_.has_clusters && threads > 256 * target_.portable_cluster)) add_lean({{held, 512}});
    add_lean({{held, 256}, {held, 512}});
    add_keeping_weights();
    add_lean({{2 * held, 256}, {held, 1024}, {held / 2, 256}, {held / 2, 512}, {held, 128}, {2 * held, 512}});
    // The fewer rows are under way, the more of each is still in L2 for the next pass.
    const int most_threads = target_.largest_block * target_.portable_cluster;
    if (target_.has_clusters && usual_packs_ >= int64_t{4} * most_threads)
      add_passes(most_threads, target_.largest_block);
    add_streaming(target_.largest_block);
    add_passes(target_.largest_block, target_.largest_block);
    add_passes(4096, 512);
  }

  // Keeps the sums down columns in shared memory, and the weights too if there is room.
  std::optional<RowLayout> keeping_columns(int elements, int block) const {
    std::optional<RowLayout> layout = resident(elements, block);
    if (!layout || layout->cluster == 1 || lanes_ == 1) return std::nullopt;
    layout->lean = true;
    layout->blocks_per_multiprocessor = kSharedThreads / block;
    const int64_t room = (target_.shared_bytes_each(layout->blocks_per_multiprocessor) - kSpareSharedBytes) /
                         (int64_t{layout->chunks} * lanes_ * block);
    const int sum_bytes = 4 * column_sums_;
    layout->sums_in_shared = column_sums_ > 0;
    layout->shared_weight_bytes = sum_bytes + column_bytes_ <= room ? column_bytes_ : 0;
    return sum_bytes <= room ? layout : std::nullopt;
  }

  int64_t clusters_at_once(const RowLayout& layout) const {
    const auto usable = static_cast<int64_t>(target_.multiprocessors_for(layout.cluster));
    return std::max<int64_t>(usable / layout.cluster, 1) * layout.blocks_per_multiprocessor;
  }

  // Both with and without a prefetch. One that goes beyond what memory has in flight only crowds L2.
  void add_keeping_columns(RowLayout layout) {
    const int64_t shared_bytes =
        int64_t{layout.chunks} * lanes_ * layout.block_threads * (4 * column_sums_ + layout.shared_weight_bytes);
    // L1 has what shared memory leaves, and a block that is alone there then gets too few loads under way.
    const bool is_starved = !layout.loads_early && shared_bytes > target_.shared_bytes * 2 / 3;
    const bool prefetches = is_starved || clusters_at_once(layout) * row_bytes_ < target_.memory.bytes_in_flight;
    for (const bool with_prefetch : {prefetches, !prefetches}) {
      layout.rows_ahead = with_prefetch ? (layout.loads_early ? 2 : 1) : 0;
      add(layout);
    }
  }

  // Long weights come from L2 for every row, unless a cluster keeps them for several.
  void add_keeping_weights() {
    constexpr int kTurns = 8;
    const int line = target_.memory.cache_line_bytes / byte_size(type_);
    if (!comes_from_memory() || !reads_one_tensor_ || rows_ < int64_t{kTurns} * 64) return;
    for (const int block : {256, 512}) {
      std::optional<RowLayout> layout = keeping_columns(most_held(), block);
      if (!layout || layout->shared_weight_bytes == 0) continue;
      layout->slots = round_up(ceil_div(row_count_, kTurns), windowed_ ? line : clusters_at_once(*layout));
      layout->loads_early = true;
      add_keeping_columns(*layout);
    }
  }

  void add_summing_in_shared() {
    // A ragged row of halves keeps some blocks busy longer than others, and fewer blocks wait less for those.
    const int threads = threads_for(kMostSharedElements);
    const bool wants_few_blocks = is_half(type_) && threads >= 2048 && (windowed_ || packs_ % threads != 0);
    for (const int block : wants_few_blocks ? std::array{512, 256} : std::array{256, 512}) {
      std::optional<RowLayout> layout = keeping_columns(kMostSharedElements, block);
      if (!layout) continue;
      layout->slots = slots_for(*layout, 1, 128);
      layout->loads_early = layout->chunks * lanes_ * element_bytes_ <= 128;
      add_keeping_columns(*layout);
    }
  }

  // As many slots as run at once, or a few times that where windows would otherwise leave many idle. How many large
  // clusters fit differs between parts, so those come in several waves, which a wrong guess lengthens only a little.
  int64_t most_slots(const RowLayout& layout) const {
    const bool has_large_clusters = layout.cluster > 2;
    const auto usable = static_cast<int64_t>(target_.multiprocessors_for(layout.cluster));
    // The widest rows are few, and their slots would be much of the traffic.
    const bool is_widest = width_ > widest_portable_sums(target_) && layout.cluster > 1;
    const int64_t at_once =
        is_widest ? clusters_at_once(layout)
                  : std::max<int64_t>(usable * layout.blocks_per_multiprocessor / layout.blocks_per_row(), 1);
    int64_t slots = at_once * (is_widest ? 2 : has_large_clusters ? 4 : 1);
    while (windowed_ && slots % lanes_ * 12 > slots) slots += at_once;
    return windowed_ ? slots / lanes_ * lanes_ : slots;
  }

  Expr slots_for(const RowLayout& layout, int fewest_turns, int most_turns) const {
    const Expr wanted = ceil_div(row_count_, layout.rows_per_block() * fewest_turns);
    // Rounding errors grow with the length of a running sum, which 16-bit results do not show.
    const Expr waves =
        is_half(type_) ? 1 : ceil_div(row_count_, layout.rows_per_block() * most_turns * most_slots(layout));
    return min(round_up(wanted, windowed_ ? lanes_ : 1), waves * most_slots(layout));
  }

  void add_with_slots(RowLayout layout, int fewest_turns, int most_turns) {
    const int registers = layout.chunks * lanes_ * (4 * column_sums_ + element_bytes_ + 2) / 4 + 56;
    const int fewest = layout.cluster > target_.portable_cluster && layout.block_threads <= 256 ? 2 : 1;
    layout.blocks_per_multiprocessor = std::max(target_.registers / (layout.block_threads * registers), fewest);
    layout.lean = true;
    layout.slots = slots_for(layout, fewest_turns, most_turns);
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
    const bool is_widest = width_ > widest_portable_sums(target_);
    // With the sums out of the way a thread holds twice as much, and so waits half as often.
    const bool holds_twice = kMostSharedElements * element_bytes_ <= 256;
    const bool is_long_and_odd = windowed_ && comes_from_memory() && threads_for(kMostSharedElements) >= 1024;
    if (holds_twice && (is_widest || is_long_and_odd)) add_summing_in_shared();
    for (const auto& [elements, block] : shapes) {
      std::optional<RowLayout> layout = resident(elements, block);
      if (!layout) continue;
      layout->block_threads = block;
      add_with_slots(*layout, 1, 128);
    }
    if (holds_twice || layouts.empty()) add_summing_in_shared();
    if (is_widest) add_summing_passes();
  }

  // For a part with no room for a cluster that holds the row. The sums grow in their slots.
  void add_summing_passes() {
    RowLayout layout{.row_threads = 512 * target_.portable_cluster,
                     .block_threads = 512,
                     .chunks = 2,
                     .lanes = lanes_,
                     .resident = false,
                     .cluster = target_.portable_cluster,
                     .lean = true,
                     .blocks_per_multiprocessor = 1};
    layout.slots = slots_for(layout, 1, 128);
    add(layout);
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
  int column_bytes_;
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
  return fmt::format("{}x{}{}{}{}{}{}{}", row_threads, chunks * lanes,
                     cluster > 1 ? fmt::format("_cluster{}", cluster) : "", resident ? "" : "_passes",
                     slots != 0 ? fmt::format("_block{}", block_threads) : "", rows_ahead > 0 ? "_prefetch" : "",
                     loads_early ? "_early" : "", keeps_in_shared() ? "_shared" : "");
}

bool can_also_sum_columns(int64_t rows, int64_t width, const Target& target) {
  constexpr int64_t kFewRows = 32;
  // The slots of the widest rows are large, and it takes many rows to repay them.
  constexpr int64_t kManyRows = 256;
  if (rows < kFewRows) return width <= kWidestPlainRow;
  if (rows < kManyRows || !target.has_clusters) return width <= widest_portable_sums(target);
  constexpr int64_t kColumns = int64_t{kSharedThreads} * kMostSharedElements;
  constexpr int kBytesOfTwoSumsAndAWeight = 12;
  const bool has_room = kColumns * kBytesOfTwoSumsAndAWeight + kSpareSharedBytes <= target.shared_bytes;
  return width <= target.largest_cluster * (has_room ? kColumns : kWidestPlainRow);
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
