#include "codegen/kernels/rows/shared_columns.h"

#include <algorithm>

namespace ingot {

int SharedColumns::bytes_of(DType type) const {
  return layout_.chunks * layout_.lanes * layout_.block_threads * byte_size(type);
}

std::string SharedColumns::declaration(const std::string& name, DType type) {
  return fmt::format("const SharedPacks<{}, {}, {}> {}{{{}}};\n", info(type).kernel_type, layout_.lanes,
                     layout_.block_threads, name, std::exchange(bytes_, bytes_ + bytes_of(type)));
}

std::optional<TileWriter::Operand> SharedColumns::keep(const TileWriter::Load& load) {
  const DType type = builder_.lowering().plan.buffers.at(load.buffer).dtype;
  const bool follows_columns = mentions(load.offset, "pack[c]") || mentions(load.offset, "(start[c] + e)");
  if (!follows_columns || mentions(load.offset, "row") || mentions(load.predicate, "row")) return std::nullopt;
  const auto position = std::ranges::find(kept_, load) - kept_.begin();
  const std::string name = fmt::format("kept{}", position);
  if (position == std::ssize(kept_)) {
    if ((type != DType::kF32 && !is_half(type)) || kept_bytes_ + byte_size(type) > layout_.shared_weight_bytes)
      return std::nullopt;
    kept_bytes_ += byte_size(type);
    kept_.push_back(load);
    declarations_ += declaration(name, type);
  }
  return TileWriter::Operand{fmt::format("widen({}[c].at[e])", name), TileWriter::kByChunk | TileWriter::kByLane,
                             DType::kF32};
}

void SharedColumns::write_copies(Expr rows) {
  if (kept_.empty()) return;
  // With no slots a tile loads its weights chunk by chunk. All at once, they would spill.
  RowLayout of_one_row = layout_;
  of_one_row.slots = 0;
  RowTile tile(builder_, group_, of_one_row, rows, RowTile::kPacks);
  tile.writer.sweep([&] {
    for (size_t i = 0; i < kept_.size(); ++i) {
      const TileWriter::Operand value = tile.writer.load(kept_[i].buffer, kept_[i].offset, kept_[i].predicate);
      tile.writer.statement(fmt::format("kept{}.set(c, {});", i, tile.writer.lanes_of(value)), 1, TileWriter::kByChunk);
    }
  });
  CodeWriter& out = builder_.body();
  out.lines(declarations_);
  out.open("");
  write_in_order(out, tile.writer);
  out.close();
}

}  // namespace ingot
