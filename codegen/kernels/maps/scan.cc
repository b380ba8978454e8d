#include "codegen/kernels/maps/scan.h"

#include <algorithm>
#include <bit>

#include "codegen/kernels/maps/elements.h"
#include "codegen/kernels/maps/maps.h"
#include "codegen/kernels/tile/lanes.h"

namespace ingot {
namespace {

constexpr int kThreads = 256;

class ScanKernel {
 public:
  ScanKernel(const Lowering& lowering, const ScanProblem& problem) : lowering_(lowering), problem_(problem) {
    const Buffer& result = lowering.plan.buffers[problem.result];
    const Target& target = lowering.plan.target;
    type_ = compute_type(result.dtype);
    rows_ = element_count(without_last(result.shape, 1));
    lanes_ = widest_lanes(result.shape.back(), result.dtype);
    packs_ = floor_div(result.shape.back(), lanes_);
    const int64_t packs = std::max<int64_t>(lowering.example(packs_), 1);
    const bool has_many_rows = lowering.example(rows_) >= int64_t{4} * target.multiprocessors;
    const int most_chunks = std::min(128 / byte_size(type_) / lanes_, 8);
    const bool takes_block = packs > int64_t{target.warp_size} * most_chunks;
    row_threads_ =
        takes_block
            ? kThreads
            : static_cast<int>(std::min<uint64_t>(std::bit_ceil(static_cast<uint64_t>(packs)), target.warp_size));
    chunks_ = static_cast<int>(std::min<int64_t>((packs + row_threads_ - 1) / row_threads_, most_chunks));
    is_chained_ = !has_many_rows && packs > int64_t{4} * row_threads_ * chunks_;
  }

  void add_launches() const {
    KernelBuilder builder(lowering_, problem_.layer);
    CodeWriter& out = builder.body();
    const std::string reducer = reducer_type(problem_.combine, type_);
    const int tile = row_threads_ * chunks_;
    const Expr tiles = ceil_div(packs_, tile);
    out.line("let_next_kernel_start();\nwait_for_earlier_kernels();");
    if (is_chained_) {
      const BufferId links = add_zeros(lowering_, "scan_links", DType::kI64, 1 + 2 * rows_ * tiles, problem_.layer);
      out.line("i64* links = {};", builder.pointer(links, Access::kReadWrite));
      out.line("const Index ticket = Index(take_ticket(links)), tiles = {};", builder.text(tiles));
      out.line("const Index own_row = ticket / tiles, first = ticket % tiles * {};", tile);
      out.open("const auto carried = [&]({} total)", reducer);
      out.line("return look_back<{}>(links + 1 + 2 * own_row * tiles, ticket % tiles, total);", kThreads);
      out.close(";");
      out.open("");
    } else {
      out.line("const Index own_row = Index(blockIdx.x) * {} + Index(threadIdx.x / {});", kThreads / row_threads_,
               row_threads_);
      out.line("auto so_far = {}::empty();", reducer);
      out.open("const auto carried = [&]({} total)", reducer);
      out.line("const auto before = so_far;\nso_far.merge(total);\nreturn before;");
      out.close(";");
      out.open("for (Index first = 0; first < {}; first += {})", builder.text(packs_), tile);
    }
    write_tile(builder, reducer);
    out.close();
    builder.add_launch({.family = "scan",
                        .header = "scan.h",
                        .threads = kThreads,
                        .blocks = is_chained_ ? rows_ * tiles : ceil_div(rows_, kThreads / row_threads_),
                        .condition = problem_.condition});
  }

 private:
  void write_tile(KernelBuilder& builder, const std::string& reducer) const {
    TileWriter tile(builder, {.chunks = chunks_, .lanes = lanes_});
    const int run = std::min(row_threads_, lowering_.plan.target.warp_size);
    const std::string own = fmt::format("first + Index(threadIdx.x % {0} / {1} * {2} + threadIdx.x % {1}) + c * {1}",
                                        row_threads_, run, run * chunks_);
    const Expr live = tile.declare(
        "live", DType::kBool, fmt::format("own_row < {} && {} < {}", builder.text(rows_), own, builder.text(packs_)), 2,
        TileWriter::kByChunk);
    const Expr row =
        tile.declare("row", DType::kI64, fmt::format("min_of(own_row, {})", builder.text(rows_ - 1)), rows_);
    const Expr pack = tile.declare("pack", DType::kI64, "live[c] ? " + own + " : 0", packs_, TileWriter::kByChunk);
    const Expr offset = (row * packs_ + pack) * lanes_ + tile.lane();
    constexpr unsigned kEach = TileWriter::kByChunk | TileWriter::kByLane;
    const TileWriter::Operand values = tile.define(
        type_, fmt::format("live[c] ? {} : {}::empty().result()", problem_.read(tile, offset, live).text, reducer),
        kEach);
    tile.statement(fmt::format("scan_tile<{}, {}>({}, carried);", reducer, row_threads_,
                               values.text.substr(0, values.text.find('['))),
                   1, TileWriter::kUniform);
    tile.store(problem_.result, offset, live, values);
    write_in_order(builder.body(), tile);
  }

  const Lowering& lowering_;
  const ScanProblem& problem_;
  DType type_;
  Expr rows_;
  Expr packs_;
  int lanes_;
  int row_threads_;
  int chunks_;
  bool is_chained_;  // A block takes one tile of a row, not all of them in turn.
};

}  // namespace

void add_scan(const Lowering& lowering, const ScanProblem& problem) { ScanKernel(lowering, problem).add_launches(); }

void generate_scan(const Lowering& lowering, const Group& group) {
  const NodeId id = group.anchor.value_or(0);
  const Node& node = lowering.graph[id];
  add_scan(lowering, {layer_of(lowering.graph, group), node.as<op::Scan>()->combine, lowering.storage.at(id),
                      [&](TileWriter& tile, Expr offset, Expr predicate) {
                        return tile.value(node.inputs[0], unflatten(offset, node.shape), predicate);
                      }});
}

}  // namespace ingot
