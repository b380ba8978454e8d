// Maps that read along one axis and write along another. A block takes a square of both, and each such read goes
// through shared memory.

#include <algorithm>

#include "codegen/kernels/maps/elements.h"
#include "codegen/kernels/tile/lanes.h"

namespace ingot {
namespace {

constexpr int kThreads = 256;
constexpr int kSide = 64;
constexpr int kMostSharedBytes = 40 << 10;

// The elements are [outer, across, along], and are written along the last.
class TransposingKernel {
 public:
  TransposingKernel(const Lowering& lowering, const Group& group, const Shape& shape, size_t axis)
      : lowering_(lowering),
        group_(group),
        builder_(lowering, layer_of(lowering.graph, group)),
        outer_(element_count(without_last(shape, shape.size() - axis))),
        across_(shape[axis]),
        along_(element_count(Shape(shape.begin() + static_cast<int>(axis) + 1, shape.end()))),
        lanes_(widest_lanes(along_, access_type(lowering, group.members))) {}

  bool try_to_add_launch() {
    constexpr int64_t kShortestSide = 16;
    if (std::min(lowering_.example(across_), lowering_.example(along_)) < kShortestSide) return false;
    TileWriter tile(builder_, {.chunks = kSide * kSide / kThreads / lanes_,
                               .lanes = lanes_,
                               .quick_math = stores_only_halves(lowering_, group_),
                               .stands_in = [this](const TileWriter::Load& load) { return stage(load); }});
    const Place place = place_threads(tile, lanes_, "first_across", across_, "first_along", along_, "");
    const Expr position =
        (tile.variable("outer", outer_) * across_ + place.line) * along_ + place.pack * lanes_ + tile.lane();
    for (const NodeId member : group_.members) tile.add_member(member, position, place.live);
    for (const NodeId member : group_.members) tile.store_member(member, place.live);
    if (staged_ == 0) return false;
    const Expr squares_across = ceil_div(across_, kSide);
    const Expr squares_along = ceil_div(along_, kSide);
    CodeWriter& out = builder_.body();
    const Index square = unflatten(Expr::index("square", outer_ * squares_along * squares_across),
                                   {outer_, squares_along, squares_across});
    out.line("const Index square = Index(blockIdx.x);");
    out.line("[[maybe_unused]] const Index outer = {};", builder_.text(square[0]));
    out.line("const Index first_along = {}, first_across = {};", builder_.text(square[1] * kSide),
             builder_.text(square[2] * kSide));
    out.line("let_next_kernel_start();\nwait_for_earlier_kernels();");
    out.lines(staging_.text());
    for (const auto section : {TileWriter::kSetUp, TileWriter::kWeightLoads, TileWriter::kLoads})
      out.lines(tile.code(section));
    out.line("__syncthreads();");
    out.lines(tile.code(TileWriter::kBody));
    builder_.add_launch({.family = "transpose",
                         .header = "tile.h",
                         .threads = kThreads,
                         .blocks = outer_ * squares_along * squares_across,
                         .elements = group_.count});
    return true;
  }

 private:
  struct Place {
    Expr line;
    Expr pack;
    Expr live;
  };

  static std::string own_line(int lanes) {
    return fmt::format("threadIdx.x / {} + c * {}", kSide / lanes, kThreads * lanes / kSide);
  }
  static std::string own_column(int lanes) { return fmt::format("threadIdx.x % {} * {}", kSide / lanes, lanes); }

  // Threads past an edge are clamped to it.
  Place place_threads(TileWriter& tile, int lanes, const char* first_line, Expr lines, const char* first_column,
                      Expr columns, const std::string& prefix) {
    const std::string line = fmt::format("{} + Index({})", first_line, own_line(lanes));
    const std::string column = fmt::format("{} + Index({})", first_column, own_column(lanes));
    const std::string line_count = builder_.text(lines);
    const std::string column_count = builder_.text(columns);
    return {
        tile.declare(prefix + "line", DType::kI64, fmt::format("min_of({}, {} - 1)", line, line_count), lines,
                     TileWriter::kByChunk),
        tile.declare(prefix + "pack", DType::kI64, fmt::format("min_of({}, {} - 1) / {}", column, column_count, lanes),
                     floor_div(columns, lanes)),
        tile.declare(prefix + "live", DType::kBool,
                     fmt::format("{} < {} && {} < {}", line, line_count, column, column_count), 2,
                     TileWriter::kByChunk)};
  }

  std::optional<TileWriter::Operand> stage(const TileWriter::Load& load) {
    const DType dtype = lowering_.plan.buffers[load.buffer].dtype;
    const DType type = compute_type(dtype);
    const std::optional<Linear> across = linear_in(load.offset, "line[c]");
    const int bytes = kSide * (kSide + 1) * byte_size(type);
    if (!across || across->slope != 1 || !mentions(across->rest, "pack") || shared_bytes_ + bytes > kMostSharedBytes)
      return std::nullopt;
    shared_bytes_ += bytes;
    const std::string name = fmt::format("square{}", staged_++);
    const int lanes = widest_lanes(across_, dtype);
    TileWriter tile(builder_, {.chunks = kSide * kSide / kThreads / lanes, .lanes = lanes, .prefix = "read"});
    tile.variable("outer", outer_);
    const Place place = place_threads(tile, lanes, "first_along", along_, "first_across", across_, "read_");
    const Substitution turned = {{"line[c]", place.pack * lanes + tile.lane()},
                                 {"pack", floor_div(place.line, lanes_)},
                                 {"e", mod(place.line, lanes_)},
                                 {"live[c]", 1}};
    const TileWriter::Operand element =
        tile.load(load.buffer, recombine(substitute(load.offset, turned)), substitute(load.predicate, turned));
    tile.statement(fmt::format("{}[{}][{} + e] = {};", name, own_line(lanes), own_column(lanes), element.text), 1,
                   TileWriter::kByChunk | TileWriter::kByLane);
    staging_.line("__shared__ {} {}[{}][{}];", info(type).kernel_type, name, kSide, kSide + 1);
    staging_.open("");
    write_in_order(staging_, tile);
    staging_.close();
    return {{fmt::format("{}[{} + e][{}]", name, own_column(lanes_), own_line(lanes_)),
             TileWriter::kByChunk | TileWriter::kByLane, type}};
  }

  const Lowering& lowering_;
  const Group& group_;
  KernelBuilder builder_;
  Expr outer_;
  Expr across_;
  Expr along_;
  int lanes_;
  CodeWriter staging_;
  int staged_ = 0;
  int shared_bytes_ = 0;
};

}  // namespace

bool try_transposing(const Lowering& lowering, const Group& group) {
  constexpr int64_t kFewestElements = 1 << 16;
  if (lowering.example(group.count) < kFewestElements) return false;
  const Shape& shape = lowering.graph[group.members.back()].shape;
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    if (TransposingKernel(lowering, group, shape, axis).try_to_add_launch()) return true;
  }
  return false;
}

}  // namespace ingot
