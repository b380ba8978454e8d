// Kernels that reduce rows, and finish the elementwise work on each row while it is still in registers.
#include <algorithm>
#include <deque>

#include "codegen/kernels/rows/column_sums.h"
#include "codegen/kernels/rows/row_rounds.h"
#include "codegen/kernels/rows/rows.h"

namespace ingot {
namespace {

class RowKernel {
 public:
  RowKernel(KernelBuilder& builder, const Group& group, const RowLayout& layout)
      : graph_(builder.lowering().graph),
        group_(group),
        layout_(layout),
        width_(group.width.value_or(1)),
        rows_(row_count(graph_, group)),
        rounds_(plan_rounds(graph_, group, layout.lean)),
        builder_(builder),
        out_(builder_.body()),
        column_sums_(builder.lowering(), group, layout),
        shared_(builder, group, layout) {}

  void add_launches() {
    if (layout_.cluster > 1)
      out_.line("const Mailbox mailboxes = open_mailboxes<{}>();", rounds_.size() * (takes_turns() ? 2 : 1));
    const int blocks = layout_.blocks_per_row();
    if (blocks > 1) {
      out_.line("const Index thread = Index(blockIdx.x % {} * {} + threadIdx.x);", blocks, layout_.block_threads);
    } else if (layout_.interleaved) {
      out_.line("const Index thread = Index(threadIdx.x / {});", layout_.rows_per_block());
    } else {
      out_.line("const Index thread = Index(threadIdx.x % {});", layout_.row_threads);
    }
    takes_turns() ? write_row_after_row() : write_one_row();
    builder_.add_launch({.family = "rows",
                         .header = header(),
                         .threads = layout_.block_threads,
                         .blocks = (takes_turns() ? layout_.slots : ceil_div(rows_, layout_.rows_per_block())) * blocks,
                         .condition = layout_.condition,
                         .cluster = layout_.cluster,
                         .shared_bytes = shared_.bytes(),
                         .blocks_per_multiprocessor = layout_.blocks_per_multiprocessor,
                         .elements = group_.count,
                         .problem = layout_.problem});
    if (sums_columns()) column_sums_.add_finishing_launch();
  }

  void write_as_prologue(std::string_view wait) {
    out_.line("const Index thread = Index(threadIdx.x % {});", layout_.row_threads);
    declare_row(fmt::format("Index(threadIdx.x / {})", layout_.row_threads), builder_.text(rows_ - 1));
    const ResidentRow code = resident_row();
    out_.lines(code.set_up + code.fixed_loads);
    out_.line("{}", wait);
    out_.lines(code.loads + code.body);
  }

 private:
  using Section = TileWriter::Section;
  using Step = std::function<void(RowTile&)>;

  // The code for a row that stays in registers.
  struct ResidentRow {
    std::string set_up = {};
    std::string fixed_loads = {};
    std::string loads = {};
    std::vector<std::string> loaded = {};
    std::string body = {};
    std::string prefetch = {};
  };

  bool sums_columns() const { return !group_.column_members.empty(); }
  bool takes_turns() const { return layout_.slots != 0; }

  const char* header() const {
    if (layout_.cluster > 1) return takes_turns() ? "cluster_columns.h" : "cluster_reduce.h";
    return layout_.lean || layout_.windowed ? "rows.h" : "reduce.h";
  }

  RowTile start_tile(RowTile::Part part, const std::string& first_pack = "thread") {
    RowTile tile(builder_, group_, layout_, rows_, part, first_pack,
                 [this](const TileWriter::Load& load) { return shared_.keep(load); });
    for (const auto& [member, value] : reduced_) tile.writer.set_member(member, value);
    return tile;
  }

  // Spare threads repeat another row and store nothing, since every thread must reach the barriers.
  void declare_row(const std::string& own_row, const std::string& spare_row) {
    const bool has_no_spares = layout_.lean && layout_.rows_per_block() == 1;
    out_.line("const Index own_row = {};", own_row);
    out_.line("const bool stores = {};", has_no_spares ? "true" : "own_row < " + builder_.text(rows_));
    out_.line("[[maybe_unused]] const Index row = stores ? own_row : {};", spare_row);
    out_.line("[[maybe_unused]] const bool stores_row = stores && thread == 0;");
  }

  void write_one_row() {
    const int rows = layout_.rows_per_block();
    declare_row(layout_.blocks_per_row() > 1
                    ? fmt::format("Index(blockIdx.x / {})", layout_.blocks_per_row())
                    : fmt::format("Index(blockIdx.x) * {} + Index(threadIdx.x {} {})", rows,
                                  layout_.interleaved ? "%" : "/", layout_.interleaved ? rows : layout_.row_threads),
                builder_.text(rows_ - 1));
    declare_window(builder_, layout_, rows_, width_);
    if (!layout_.resident) {
      out_.line("let_next_kernel_start();\nwait_for_earlier_kernels();");
      return write_passes();
    }
    ResidentRow code = resident_row();
    out_.lines(code.set_up);
    out_.line("let_next_kernel_start();");
    out_.lines(code.fixed_loads);
    out_.line("wait_for_earlier_kernels();");
    out_.lines(code.loads);
    write_prefetch(code, std::to_string(layout_.rows_ahead));
    out_.lines(code.body);
  }

  void write_prefetch(const ResidentRow& code, const std::string& distance) {
    if (layout_.rows_ahead == 0) return;
    out_.open("if (const Index next_row = own_row + {}; next_row < {})", distance, builder_.text(rows_));
    out_.lines(code.prefetch);
    out_.close();
  }

  // A block's rows lie a multiple of the slots apart, so they all have the same window.
  void write_row_after_row() {
    out_.line("const Index slot = Index(blockIdx.x / {});", layout_.blocks_per_row());
    out_.line("const Index stride = {};", builder_.text(layout_.slots * layout_.rows_per_block()));
    if (layout_.resident) column_sums_.declare(builder_, shared_);
    out_.line("let_next_kernel_start();\nwait_for_earlier_kernels();");
    if (layout_.cluster > 1) out_.line("cluster_wait();");
    layout_.resident ? write_resident_turns() : write_turns_of_passes();
  }

  void open_turns(const std::string& offset) {
    out_.open("for (Index lead = slot, turn = 0; lead < {}; lead += stride, ++turn)", builder_.text(rows_));
    declare_row("lead" + offset, "lead");
  }

  void write_turns_of_passes() {
    out_.line("const Index row = slot;");
    declare_window(builder_, layout_, layout_.slots, width_);
    write_pass([&](RowTile& tile) { column_sums_.clear_slot(tile); });
    open_turns("");
    write_passes();
    out_.close();
  }

  void write_resident_turns() {
    const std::string rows = builder_.text(rows_);
    const std::string offset =
        layout_.rows_per_block() == 1
            ? ""
            : fmt::format(" + Index(threadIdx.x / {}) * ({})", layout_.row_threads, builder_.text(layout_.slots));
    const ResidentRow code = resident_row();
    out_.open("if (slot < {})", rows);
    out_.line("[[maybe_unused]] const Index row = slot{0} < {1} ? slot{0} : slot;", offset, rows);
    declare_window(builder_, layout_, rows_, width_);
    out_.lines(code.set_up);
    out_.lines(code.fixed_loads);
    if (layout_.loads_early) out_.lines(code.loads);
    shared_.write_copies(rows_);
    open_turns(offset);
    if (shared_.bytes() > 0) out_.line("forget_shared();");
    layout_.loads_early ? write_next_loads(code) : out_.lines(code.loads);
    write_prefetch(code, fmt::format("{} * stride", layout_.rows_ahead));
    out_.lines(code.body);
    for (const std::string& name : code.loaded) {
      if (layout_.loads_early) out_.line("assign({0}, next_{0});", name);
    }
    out_.close();
    out_.close();
    if (sums_columns()) column_sums_.store(builder_);
  }

  void write_next_loads(const ResidentRow& code) {
    for (const std::string& name : code.loaded) out_.line("decltype({0}) next_{0};", name);
    out_.open("");
    out_.line("[[maybe_unused]] const Index row = own_row + stride < {} ? own_row + stride : lead;",
              builder_.text(rows_));
    out_.lines(code.loads);
    for (const std::string& name : code.loaded) out_.line("assign(next_{0}, {0});", name);
    out_.close();
  }

  std::string partial_name(size_t round, size_t partial) const {
    size_t earlier = 0;
    for (size_t i = 0; i < round; ++i) earlier += rounds_[i].partials.size();
    return fmt::format("partial{}", earlier + partial);
  }

  std::string reducer_of(const Partial& partial) const {
    if (partial.kind == Partial::kSpread) return "Spread";
    if (partial.kind == Partial::kExpSum)
      return fmt::format("ExpSum<{}>", stores_only_halves(builder_.lowering(), group_));
    return reducer_type(graph_[partial.reduction].as<op::Reduce>()->combine,
                        compute_type(graph_[partial.element.node].dtype));
  }

  void start_round(size_t round, CodeWriter& out) const {
    for (size_t i = 0; i < rounds_[round].partials.size(); ++i)
      out.line("auto {} = {}::empty();", partial_name(round, i), reducer_of(rounds_[round].partials[i]));
  }

  void accumulate(RowTile& tile, const Partial& partial, const std::string& name) {
    TileWriter& writer = tile.writer;
    const NodeId node = partial.element.node;
    const Combine combine = graph_[partial.reduction].as<op::Reduce>()->combine;
    const bool gives_position = combine >= Combine::kArgMax;
    Index index = unflatten(tile.row, graph_[partial.reduction].shape);
    index.push_back(tile.column);
    const TileWriter::Operand element =
        gives_position ? writer.exact_value(node, index, tile.live) : writer.value(node, index, tile.live);
    if (partial.kind != Partial::kPlain) {
      return writer.statement(fmt::format("{}.add({});", name, writer.lanes_of(element)), tile.live,
                              TileWriter::kByChunk);
    }
    // Pairs take more registers, and 16-bit results would not show what they gain.
    if (combine == Combine::kSum && is_float(element.type) && tile.options.lanes > 1 && !tile.options.quick_math) {
      return writer.statement(fmt::format("{}.add(sum_in_pairs({}));", name, writer.lanes_of(element)), tile.live,
                              TileWriter::kByChunk);
    }
    writer.statement(
        fmt::format("{}.add({}{});", name, element.text, gives_position ? ", " + builder_.text(tile.column) : ""),
        tile.live, tile.varies());
  }

  Step accumulation(size_t round) {
    return [this, round](RowTile& tile) {
      for (size_t i = 0; i < rounds_[round].partials.size(); ++i)
        accumulate(tile, rounds_[round].partials[i], partial_name(round, i));
    };
  }

  // The round's partials travel as nested pairs. `tile` computes any shifts.
  void finish_round(size_t round, RowTile& tile) {
    const size_t count = rounds_[round].partials.size();
    std::string joined = partial_name(round, count - 1);
    for (size_t i = count - 1; i-- > 0;) joined = fmt::format("pair_of({}, {})", partial_name(round, i), joined);
    const char* function =
        layout_.cluster > 1 ? "reduce_cluster" : (layout_.interleaved ? "reduce_interleaved" : "reduce_row");
    const auto statement = [&](const std::string& text) { tile.writer.statement(text, 1, TileWriter::kUniform); };
    statement(fmt::format("const auto round{0} = {1}<{2}, {3}, {0}{4}>({5}{6}{7});", round, function,
                          layout_.row_threads, layout_.block_threads, takes_turns() ? ", 2" : "",
                          layout_.cluster > 1 ? "mailboxes, " : "", joined, takes_turns() ? ", turn" : ""));
    for (const Total& total : rounds_[round].totals) {
      std::string partial = fmt::format("round{}", round);
      for (size_t i = 0; i < total.partial; ++i) partial += ".second";
      if (total.partial + 1 < count) partial += ".first";
      const std::string result =
          total.shift ? fmt::format("about({})", tile.writer.value(total.shift->node, total.shift->index, 1).text)
                      : "result()";
      const std::string name = fmt::format("total{}", reduced_.size());
      statement(fmt::format("const auto {} = {}.{};", name, partial, result));
      reduced_[total.reduction] = {name, TileWriter::kUniform, compute_type(graph_[total.reduction].dtype)};
      tile.writer.set_member(total.reduction, reduced_.at(total.reduction));
    }
  }

  void finish_elements(RowTile& tile) const {
    const Expr wanted = both(tile.live, tile.writer.variable("stores", 2));
    for (const NodeId member : element_members(group_)) tile.writer.store_member(member, wanted);
    column_sums_.add_row(tile, wanted);
  }

  void store_row_members(RowTile& tile) const {
    for (const NodeId member : group_.row_members)
      tile.writer.store_member(member, tile.writer.variable("stores_row", 2));
  }

  ResidentRow resident_row() {
    std::deque<RowTile> tiles;
    for (const RowTile::Part part : parts_of(layout_)) tiles.push_back(start_tile(part));
    CodeWriter body;
    const auto over_tiles = [&](const Step& step) {
      for (RowTile& tile : tiles) {
        for (const auto& [member, value] : reduced_) tile.writer.set_member(member, value);
        tile.writer.sweep([&] { step(tile); });
        body.lines(tile.writer.take(TileWriter::kBody));
      }
    };
    for (size_t round = 0; round < rounds_.size(); ++round) {
      start_round(round, body);
      over_tiles(accumulation(round));
      finish_round(round, tiles[0]);
      body.lines(tiles[0].writer.take(TileWriter::kBody));
    }
    over_tiles([&](RowTile& tile) { finish_elements(tile); });
    store_row_members(tiles[0]);
    body.lines(tiles[0].writer.take(TileWriter::kBody));

    ResidentRow code{.body = body.text()};
    for (RowTile& tile : tiles) {
      code.set_up += tile.writer.take(TileWriter::kSetUp);
      code.fixed_loads += tile.writer.take(TileWriter::kWeightLoads);
      code.loads += tile.writer.take(TileWriter::kLoads);
      std::ranges::copy(tile.writer.loaded_names(), std::back_inserter(code.loaded));
    }
    TileWriter& packs = tiles[0].writer;
    if (layout_.rows_ahead > 0)
      packs.prefetch("row", packs.variable("next_row", rows_), packs.variable("stores_row", 2));
    code.prefetch = tiles[0].writer.take(TileWriter::kBody);
    return code;
  }

  void write_loads(RowTile& tile) {
    for (const Section section : {TileWriter::kSetUp, TileWriter::kWeightLoads, TileWriter::kLoads})
      out_.lines(tile.writer.take(section));
  }

  void write_tile(RowTile& tile) {
    write_loads(tile);
    out_.lines(tile.writer.take(TileWriter::kBody));
  }

  // The ends of a window load before the loop and finish after it, which hides their wait.
  void write_pass(const Step& step) {
    RowTile packs = start_tile(RowTile::kPacks, "first");
    packs.writer.sweep([&] { step(packs); });
    std::optional<RowTile> ends;
    if (layout_.windowed) {
      step(ends.emplace(start_tile(RowTile::kEnds)));
      out_.open("");
      write_loads(*ends);
    }
    out_.open("for (Index first = thread; first < {}; first += {})", pack_count(builder_, layout_, width_),
              layout_.row_threads * layout_.chunks);
    write_tile(packs);
    out_.close();
    if (!ends) return;
    write_tile(*ends);
    out_.close();
  }

  void write_passes() {
    RowTile of_row = start_tile(RowTile::kNoColumns);
    for (size_t round = 0; round < rounds_.size(); ++round) {
      start_round(round, out_);
      write_pass(accumulation(round));
      finish_round(round, of_row);
      write_tile(of_row);
    }
    if (sums_columns() || count_stored_element_members(builder_.lowering(), group_) > 0)
      write_pass([&](RowTile& tile) { finish_elements(tile); });
    store_row_members(of_row);
    write_tile(of_row);
  }

  const Graph& graph_;
  const Group& group_;
  const RowLayout& layout_;
  Expr width_;
  Expr rows_;
  std::vector<Round> rounds_;
  KernelBuilder& builder_;
  CodeWriter& out_;
  ColumnSums column_sums_;
  SharedColumns shared_;
  std::map<NodeId, TileWriter::Operand> reduced_;
};

}  // namespace

void write_rows_in_one_block(KernelBuilder& builder, const Group& group, int threads, int most_rows,
                             std::string_view wait) {
  constexpr int kLanes = 8;
  const int row_threads = threads / most_rows;
  const Expr chunks = ceil_div(group.width.value_or(1), row_threads * kLanes);
  const RowLayout layout{row_threads, threads, static_cast<int>(builder.lowering().example(chunks)), kLanes};
  RowKernel(builder, group, layout).write_as_prologue(wait);
}

void generate_rows(const Lowering& lowering, const Group& group) {
  if (row_count(lowering.graph, group) == 0) return;
  std::vector<Launch>& launches = lowering.plan.launches;
  int doubtful = -1;
  for (const RowLayout& layout : choose_row_layouts(lowering, group)) {
    const size_t first = launches.size();
    KernelBuilder builder(lowering, layer_of(lowering.graph, group));
    RowKernel(builder, group, layout).add_launches();
    if (!layout.is_fallback)
      doubtful = layout.cluster > lowering.plan.target.portable_cluster ? launches.at(first).kernel : -1;
    for (size_t i = first; i < launches.size(); ++i) {
      launches[i].doubtful_kernel = doubtful;
      launches[i].is_fallback = layout.is_fallback;
    }
  }
}

}  // namespace ingot
