#include "codegen/kernels/rows/row_tile.h"

#include <algorithm>

namespace ingot {
namespace {

// A window leaves lanes - 1 elements after its last pack, so that load_unaligned stays within the row.
int margin(const RowLayout& layout) { return layout.lanes - 1; }

void place_ends(RowTile& tile, const RowLayout& layout, Expr width) {
  const std::string end = fmt::format("thread + c * {}", layout.row_threads);
  tile.column =
      tile.writer.declare("end", DType::kI64, fmt::format("{0} + ({0} < head ? 0 : packs * {1})", end, layout.lanes),
                          width, TileWriter::kByChunk);
  tile.writer.builder().allow_overrun("end[c]", width + layout.row_threads * tile.options.chunks);
  tile.live = tile.writer.declare("end_live", DType::kBool, "end[c] < " + tile.writer.builder().text(width), 2,
                                  TileWriter::kByChunk);
}

void place_packs(RowTile& tile, const RowLayout& layout, Expr width, const std::string& first_pack) {
  TileWriter& writer = tile.writer;
  const Expr packs = floor_div(width, layout.lanes);
  const Expr pack = writer.declare("pack", DType::kI64, fmt::format("{} + c * {}", first_pack, layout.row_threads),
                                   packs, TileWriter::kByChunk);
  tile.column = layout.windowed
                    ? writer.declare_window(fmt::format("head + pack[c] * {}", layout.lanes), width, tile.row * width)
                    : pack * layout.lanes + writer.lane();
  if (!layout.windowed && packs.constant() && provably_divisible(packs, layout.row_threads * layout.chunks)) return;
  const Expr last_pack = packs + layout.row_threads * layout.chunks;
  writer.builder().allow_overrun("pack[c]", last_pack);
  for (const char* column : {"start[c]", "(start[c] + e)"})
    writer.builder().allow_overrun(column, last_pack * layout.lanes + layout.window_alignment);
  std::string live = "pack[c] < " + pack_count(writer.builder(), layout, width);
  if (layout.resident && (layout.windowed || layout.lean)) {
    const int64_t fewest =
        (width.range().low - (layout.windowed ? layout.window_alignment - 1 + margin(layout) : 0)) / layout.lanes;
    live = fmt::format("c < {} || {}", std::max<int64_t>(fewest, 0) / layout.row_threads, live);
  }
  tile.live = writer.declare("live", DType::kBool, live, 2, TileWriter::kByChunk);
}

}  // namespace

RowTile::RowTile(KernelBuilder& builder, const Group& group, const RowLayout& layout, Expr rows, Part part,
                 const std::string& first_pack, StandIn stands_in)
    : options(tile_options(builder.lowering(), group, layout, part, std::move(stands_in))),
      writer(builder, options),
      row(writer.variable("row", rows)) {
  const Expr width = group.width.value_or(1);
  if (part == kPacks) place_packs(*this, layout, width, first_pack);
  if (part == kEnds) place_ends(*this, layout, width);
  for (const NodeId member : group.row_members) writer.add_member(member, row, 1);
  for (const NodeId member : element_members(group)) writer.add_member(member, row * width + column, live);
}

std::vector<RowTile::Part> parts_of(const RowLayout& layout) {
  return layout.windowed ? std::vector{RowTile::kPacks, RowTile::kEnds} : std::vector{RowTile::kPacks};
}

TileWriter::Options tile_options(const Lowering& lowering, const Group& group, const RowLayout& layout,
                                 RowTile::Part part, RowTile::StandIn stands_in) {
  const bool quick_math = stores_only_halves(lowering, group);
  const char* loop_variable = layout.slots != 0 ? "row" : "";
  if (part == RowTile::kEnds) {
    const int most_ends = layout.window_alignment - 1 + 2 * margin(layout);
    return {.chunks = (most_ends + layout.row_threads - 1) / layout.row_threads,
            .quick_math = quick_math,
            .prefix = "u",
            .loop_variable = loop_variable};
  }
  const int elements = layout.chunks * layout.lanes;
  const bool small_tile = elements <= 32 && group.width.value_or(1).range().high <= 4096;
  const bool holds_only_rows =
      layout.lean && elements > 8 && layout.slots == 0 && row_count(lowering.graph, group) != 1;
  return {.chunks = layout.chunks,
          .lanes = layout.lanes,
          .hoist_loads = small_tile || layout.lean,
          .quick_math = quick_math,
          .prefix = part == RowTile::kPacks ? "v" : "r",
          .hoists_only_along = holds_only_rows ? "row" : "",
          .chunk_by_chunk = layout.lean,
          .keeps_packed = layout.lean && elements > 16,
          .stores_last = layout.stores_last,
          .loop_variable = loop_variable,
          .stands_in = std::move(stands_in)};
}

void declare_window(KernelBuilder& builder, const RowLayout& layout, Expr rows, Expr width) {
  if (!layout.windowed) return;
  CodeWriter& out = builder.body();
  out.line("const Index head = min_of(-Index({}) & {}, {});", builder.text(Expr::index("row", rows) * width),
           layout.window_alignment - 1, builder.text(width));
  out.line("const Index packs = max_of({} - head, 0) / {};", builder.text(width - margin(layout)), layout.lanes);
}

std::string pack_count(KernelBuilder& builder, const RowLayout& layout, Expr width) {
  return layout.windowed ? "packs" : builder.text(floor_div(width, layout.lanes));
}

}  // namespace ingot
