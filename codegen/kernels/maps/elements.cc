#include "codegen/kernels/maps/elements.h"

#include <algorithm>

#include "codegen/kernels/tile/lanes.h"

namespace ingot {
namespace {

// So many come from memory, where it pays to ask early. They also take larger blocks: a GPU starts about one in a
// nanosecond, and in that time its memory can move more than 128 packs.
constexpr int64_t kManyPacks = 1 << 22;
constexpr int64_t kPacksAhead = 1 << 17;

std::string prefetch_later_pack(TileWriter& tile, Expr packs) {
  tile.prefetch("pack", tile.variable("next_pack", packs), 0);
  const std::string requests = tile.take(TileWriter::kBody);
  if (requests.empty()) return "";
  CodeWriter out;
  out.open("if (const Index next_pack = pack + {}; next_pack < {})", kPacksAhead, tile.builder().text(packs));
  out.lines(requests);
  out.close();
  return out.text();
}

}  // namespace

void launch_over_elements(const Lowering& lowering, const ElementLaunch& launch,
                          const std::function<void(TileWriter&, Expr position)>& fill) {
  const auto& [family, layer, count, options, problem] = launch;
  if (count == 0) return;
  KernelBuilder builder(lowering, layer);
  TileWriter tile(builder, options);
  const Expr packs = floor_div(count, options.lanes);
  const bool is_large = lowering.example(packs) >= kManyPacks;
  const int threads = is_large ? 512 : 128;
  fill(tile, tile.variable("pack", packs) * options.lanes + tile.lane());

  CodeWriter& out = builder.body();
  out.line("const Index pack = Index(block) * {} + Index(threadIdx.x);", threads);
  out.line("if (pack >= {}) return;", builder.text(packs));
  const std::string body = tile.take(TileWriter::kBody);
  write_around_wait(out, tile);
  if (is_large) out.lines(prefetch_later_pack(tile, packs));
  out.lines(body);
  builder.add_launch({.family = family,
                      .header = "atomics.h",
                      .threads = threads,
                      .blocks = ceil_div(packs, threads),
                      .elements = count,
                      .problem = problem,
                      .shares_launch = true});
}

BufferId add_zeros(const Lowering& lowering, const std::string& name, DType dtype, Expr count,
                   const std::string& layer) {
  const BufferId buffer = lowering.plan.add_buffer({name, Role::kTemporary, dtype, {count}});
  launch_over_elements(lowering, {"zeros", layer, count}, [&](TileWriter& tile, Expr position) {
    tile.store(buffer, position, 1, {fmt::format("{}(0)", info(dtype).kernel_type), TileWriter::kUniform, dtype});
  });
  return buffer;
}

Expr innermost_size(const Shape& shape) {
  const auto size = std::find_if(shape.rbegin(), shape.rend(), [](Expr e) { return e != 1; });
  return size != shape.rend() ? *size : 1;
}

int lanes_for(const Shape& shape, DType dtype) {
  const int within_row = widest_lanes(innermost_size(shape), dtype);
  return within_row > 1 ? within_row : widest_lanes(element_count(shape), dtype);
}

}  // namespace ingot
