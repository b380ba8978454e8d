#include "codegen/kernels/rows/column_sums.h"

#include <algorithm>
#include <bit>

#include "codegen/kernels/tile/lanes.h"

namespace ingot {
namespace {

std::string array_name(const TileWriter::Options& tile, size_t sum) {
  return fmt::format("{}_column_sum{}", tile.prefix, sum);
}

}  // namespace

ColumnSums::ColumnSums(const Lowering& lowering, const Group& group, const RowLayout& layout)
    : lowering_(lowering),
      group_(group),
      layout_(layout),
      width_(group.width.value_or(1)),
      sums_(column_sums_of(lowering.graph, group)) {
  for (const NodeId sum : sums_) {
    slots_.push_back(lowering.plan.add_buffer(
        {lowering.graph[sum].origin.name + "_slots", Role::kTemporary, DType::kF32, {layout.slots, width_}}));
  }
}

void ColumnSums::declare(KernelBuilder& builder, SharedColumns& shared) const {
  for (const RowTile::Part part : parts_of(layout_)) {
    const TileWriter::Options tile = tile_options(lowering_, group_, layout_, part);
    for (size_t i = 0; i < sums_.size(); ++i) {
      const std::string array = array_name(tile, i);
      if (is_in_shared(tile)) {
        builder.body().lines(shared.declaration(array, DType::kF32));
        builder.body().line("INGOT_EACH(c, {}) {}.set(c, {{0}});", tile.chunks, array);
      } else {
        builder.body().line("float {}[{}][{}] = {{}};", array, tile.chunks, tile.lanes);
      }
    }
  }
}

void ColumnSums::clear_slot(RowTile& tile) const {
  for (const BufferId slots : slots_)
    tile.writer.store(slots, tile.row * width_ + tile.column, tile.live, {"0.F", TileWriter::kUniform, DType::kF32});
}

void ColumnSums::add_to_slot(RowTile& tile, BufferId slots, const TileWriter::Operand& element, Expr predicate) const {
  TileWriter& writer = tile.writer;
  const Expr offset = tile.row * width_ + tile.column;
  const std::optional<Expr> start = writer.aligned_start(offset, predicate, DType::kF32);
  // A slot has the window of its rows, so what is aligned in one is in the other.
  const Expr place = substitute(start.value_or(offset), {{"row", writer.variable("slot", layout_.slots)}});
  const std::string sums = writer.builder().pointer(slots, Access::kWrite, writer.pack_alignment(DType::kF32));
  const std::string at = writer.builder().text(place);
  start ? writer.statement(fmt::format("add_to({} + ({}), {});", sums, at, writer.lanes_of(element)), predicate,
                           TileWriter::kByChunk)
        : writer.statement(fmt::format("{}[{}] += {};", sums, at, element.text), predicate, tile.varies());
}

void ColumnSums::add_row(RowTile& tile, Expr predicate) const {
  for (size_t i = 0; i < sums_.size(); ++i) {
    const Node& sum = lowering_.graph[sums_[i]];
    Index index = unflatten(tile.column, sum.shape);
    index.push_back(tile.row);
    const TileWriter::Operand element = tile.writer.value(sum.inputs[0], index, tile.live);
    const std::string array = array_name(tile.options, i);
    if (!layout_.resident) {
      add_to_slot(tile, slots_[i], element, predicate);
    } else if (is_in_shared(tile.options)) {
      tile.writer.statement(fmt::format("{}.add(c, {});", array, tile.writer.lanes_of(element)), predicate,
                            TileWriter::kByChunk);
    } else {
      tile.writer.statement(fmt::format("{} += {};", tile.element_of(array), element.text), predicate, tile.varies());
    }
  }
}

void ColumnSums::store(KernelBuilder& builder) const {
  CodeWriter& out = builder.body();
  // A slot has the window of the rows that went into it.
  out.line("[[maybe_unused]] const Index row = slot;");
  out.line("const bool stores = threadIdx.x < {};", layout_.row_threads);
  declare_window(builder, layout_, layout_.slots, width_);
  for (const RowTile::Part part : parts_of(layout_)) {
    RowTile tile(builder, group_, layout_, layout_.slots, part);
    const Expr wanted = both(tile.live, tile.writer.variable("stores", 2));
    for (size_t i = 0; i < sums_.size(); ++i) {
      const std::string array = array_name(tile.options, i);
      const bool is_shared = is_in_shared(tile.options);
      if (!is_shared) out.line("gather_column_sums<{}, {}>({});", layout_.row_threads, layout_.block_threads, array);
      tile.writer.store(slots_[i], tile.row * width_ + tile.column, wanted,
                        {is_shared ? array + "[c].at[e]" : tile.element_of(array), tile.varies(), DType::kF32});
    }
    out.lines(tile.writer.code(TileWriter::kSetUp));
    out.lines(tile.writer.code(TileWriter::kBody));
  }
}

void ColumnSums::add_finishing_launch() const {
  const auto slots = static_cast<uint64_t>(lowering_.example(layout_.slots));
  const int column_threads = static_cast<int>(std::min<uint64_t>(std::bit_ceil(slots / 4), 32));
  const int columns = std::max(128 / column_threads, 32);
  KernelBuilder builder(lowering_, layer_of(lowering_.graph, group_));
  TileWriter tile(builder, {});
  const Expr column =
      tile.declare("column", DType::kI64, fmt::format("min_of(own_column, {})", builder.text(width_ - 1)), width_);
  for (const NodeId member : group_.column_members) tile.add_member(member, column, 1);
  const auto statement = [&](const std::string& text) { tile.statement(text, 1, TileWriter::kUniform); };
  std::string additions;
  for (size_t i = 0; i < sums_.size(); ++i) {
    statement(fmt::format("auto partial{} = Sum<float>::empty();", i));
    additions += fmt::format("  partial{}.add({}[slot * {} + column]);\n", i, builder.pointer(slots_[i], Access::kRead),
                             builder.text(width_));
  }
  statement(fmt::format("for (Index slot = threadIdx.x / {}; slot < {}; slot += {}) {{\n{}}}", columns,
                        builder.text(layout_.slots), column_threads, additions));
  for (size_t i = 0; i < sums_.size(); ++i) {
    const std::string total = fmt::format("reduce_interleaved<{0}, {1}, {2}>(partial{2}).result()", column_threads,
                                          column_threads * columns, i);
    tile.set_member(sums_[i], tile.define(DType::kF32, total, TileWriter::kUniform));
  }
  const Expr stores =
      tile.declare("stores", DType::kBool, fmt::format("own_column == column && threadIdx.x < {}", columns), 2);
  for (const NodeId member : group_.column_members) tile.store_member(member, stores);

  builder.body().line("const Index own_column = Index(blockIdx.x * {0} + threadIdx.x % {0});", columns);
  write_around_wait(builder.body(), tile);
  builder.add_launch({.family = "columns",
                      .header = "reduce.h",
                      .threads = column_threads * columns,
                      .blocks = ceil_div(width_, columns),
                      .problem = layout_.problem});
}

}  // namespace ingot
