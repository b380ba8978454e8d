// Sorts. Where the width varies there is a launch for each range of it; see sort.h.

#include <algorithm>
#include <bit>

#include "codegen/kernels/maps/maps.h"
#include "codegen/kernels/maps/scan.h"

namespace ingot {
namespace {

constexpr int kKeysOfThread = 8;
constexpr int kByteValues = 256;
constexpr int kWidestCounted = 128;

class SortKernels {
 public:
  SortKernels(const Lowering& lowering, const Group& group)
      : lowering_(lowering),
        layer_(layer_of(lowering.graph, group)),
        node_(lowering.graph[group.anchor.value_or(0)]),
        elements_(lowering.storage.at(node_.inputs[0])),
        result_(lowering.storage.at(group.anchor.value_or(0))),
        width_(node_.shape.back()),
        rows_(element_count(without_last(node_.shape, 1))),
        descending_(node_.as<op::ArgSort>()->descending),
        key_bytes_(byte_size(lowering.graph[node_.inputs[0]].dtype)),
        most_threads_(key_bytes_ == 8 ? 256 : 512) {}

  void add_launches() const {
    const auto is_within = [&](int64_t low, int64_t high) { return both(less(low, width_), at_least(high, width_)); };
    const int tile = most_threads_ * kKeysOfThread;
    if (const Expr is_short = at_least(kWidestCounted, width_); is_short != 0) sort_by_counting(is_short);
    if (const Expr fits = is_within(kWidestCounted, tile); fits != 0) sort_in_blocks(fits);
    if (const Expr is_long = less(tile, width_); is_long != 0) sort_byte_by_byte(is_long);
  }

 private:
  // The keys and positions between two passes.
  struct Pairs {
    BufferId keys = -1;
    BufferId places = -1;
  };

  KernelBuilder start() const {
    KernelBuilder builder(lowering_, layer_);
    builder.body().line("const Index width = {};", builder.int_parameter(width_));
    builder.body().line("let_next_kernel_start();\nwait_for_earlier_kernels();");
    return builder;
  }

  void sort_by_counting(Expr condition) const {
    constexpr int kThreads = 128;
    KernelBuilder builder = start();
    CodeWriter& out = builder.body();
    out.line("const Index at = Index(blockIdx.x) * {} + Index(threadIdx.x);", kThreads);
    out.line("if (at >= {}) return;", builder.text(rows_ * width_));
    out.line("place_by_counting<{}>({} + at / width * width, width, at % width, {} + at / width * width);", descending_,
             builder.pointer(elements_, Access::kRead), builder.pointer(result_, Access::kWrite));
    builder.add_launch({"sort", "sort.h", kThreads, ceil_div(rows_ * width_, kThreads), condition});
  }

  void sort_in_blocks(Expr condition) const {
    const auto needed = static_cast<uint64_t>((width_.range().high + kKeysOfThread - 1) / kKeysOfThread);
    const auto threads =
        static_cast<int>(std::clamp<uint64_t>(std::bit_ceil(needed), lowering_.plan.target.warp_size, most_threads_));
    KernelBuilder builder = start();
    builder.body().line(
        "sort_in_block<{}, {}>({} + Index(blockIdx.x) * width, int(width), {} + Index(blockIdx.x) * width);",
        descending_, threads, builder.pointer(elements_, Access::kRead), builder.pointer(result_, Access::kWrite));
    builder.add_launch({"sort", "sort.h", threads, rows_, condition});
  }

  Expr tiles() const { return ceil_div(width_, most_threads_ * kKeysOfThread); }

  BufferId temporary(const char* what, DType dtype, Shape shape) const {
    return lowering_.plan.add_buffer({node_.origin.name + what, Role::kTemporary, dtype, std::move(shape)});
  }

  // Names a block's tile, and the function that reads its keys.
  KernelBuilder start_tile(const Pairs& from) const {
    KernelBuilder builder = start();
    CodeWriter& out = builder.body();
    const int size = most_threads_ * kKeysOfThread;
    out.line("const int tiles = {}, tile = int(blockIdx.x % tiles);", builder.int_parameter(tiles()));
    out.line("const Index row = Index(blockIdx.x / tiles), first = row * width + tile * {};", size);
    out.line("const int count = int(min_of(width - tile * {0}, {0}));", size);
    out.line("const auto read = [&](int at) {{ return {}; }};",
             from.keys < 0
                 ? fmt::format("sort_key<{}>({}[first + at])", descending_, builder.pointer(elements_, Access::kRead))
                 : fmt::format("uint{}_t({}[first + at])", key_bytes_ == 8 ? 64 : 32,
                               builder.pointer(from.keys, Access::kRead)));
    return builder;
  }

  BufferId find_ends(const Pairs& from, int byte, Expr condition) const {
    const BufferId counts = temporary("_counts", DType::kI32, {rows_, tiles() * kByteValues});
    const BufferId ends = temporary("_ends", DType::kI32, {rows_, tiles() * kByteValues});
    KernelBuilder builder = start_tile(from);
    builder.body().line("count_bytes<{}>(count, read, {}, {} + row * tiles * kByteValues + tile, tiles);",
                        most_threads_, 8 * byte, builder.pointer(counts, Access::kWrite));
    builder.add_launch({"sort_counts", "sort.h", most_threads_, rows_ * tiles(), condition});
    add_scan(lowering_,
             {layer_, Combine::kSum, ends,
              [&](TileWriter& tile, Expr offset, Expr predicate) { return tile.load(counts, offset, predicate); },
              condition});
    return ends;
  }

  void sort_byte_by_byte(Expr condition) const {
    Pairs from;
    for (int byte = 0; byte < key_bytes_; ++byte) {
      const BufferId ends = find_ends(from, byte, condition);
      const DType key = key_bytes_ == 8 ? DType::kI64 : DType::kI32;
      const Pairs to = byte + 1 == key_bytes_ ? Pairs{-1, result_}
                                              : Pairs{temporary("_keys", key, node_.shape),
                                                      temporary("_places", DType::kI32, node_.shape)};
      KernelBuilder builder = start_tile(from);
      CodeWriter& out = builder.body();
      out.open("const auto move = [&](int at, int place, [[maybe_unused]] auto key)");
      out.line("{}[row * width + place] = {};", builder.pointer(to.places, Access::kWrite),
               from.places < 0 ? "int(first - row * width) + at"
                               : builder.pointer(from.places, Access::kRead) + "[first + at]");
      if (to.keys >= 0)
        out.line("{}[row * width + place] = {}(key);", builder.pointer(to.keys, Access::kWrite), info(key).kernel_type);
      out.close(";");
      out.line("move_by_byte<{}>(count, read, {}, {} + row * tiles * kByteValues + tile, tiles, move);", most_threads_,
               8 * byte, builder.pointer(ends, Access::kRead));
      builder.add_launch({"sort_moves", "sort.h", most_threads_, rows_ * tiles(), condition});
      from = to;
    }
  }

  const Lowering& lowering_;
  std::string layer_;
  const Node& node_;
  BufferId elements_;
  BufferId result_;
  Expr width_;
  Expr rows_;
  bool descending_;
  int key_bytes_;
  int most_threads_;
};

}  // namespace

void generate_sort(const Lowering& lowering, const Group& group) { SortKernels(lowering, group).add_launches(); }

}  // namespace ingot
