// Kernels for the operations that depend on the order within a row: scans and sorts.
#include "codegen/kernels/maps/maps.h"
#include "codegen/kernels/tile/tile_writer.h"

namespace ingot {
namespace {

constexpr int kThreads = 256;
constexpr int kFirstRun = 128;
constexpr int kMergedByThread = 8;

class SortKernels {
 public:
  SortKernels(const Lowering& lowering, const Group& group)
      : lowering_(lowering),
        group_(group),
        id_(group.anchor.value_or(0)),
        node_(lowering.graph[id_]),
        width_(node_.shape.back()) {}

  void add_launches() {
    const int64_t widest = width_.range().high;
    lowering_.plan.requirements.push_back(
        {at_least(INT32_MAX, width_), "an axis that is sorted must be shorter than 2^31"});
    if (lowering_.plan.requirements.back().condition == 1) lowering_.plan.requirements.pop_back();
    spare_ = widest > kFirstRun
                 ? lowering_.plan.add_buffer({node_.origin.name + "_runs", Role::kTemporary, DType::kI64, node_.shape})
                 : lowering_.storage.at(id_);
    order_runs();
    for (int64_t run = kFirstRun; run < std::min<int64_t>(widest, INT32_MAX); run *= 2) merge(run);
  }

 private:
  // Gives each row `per_row` threads, and names the row's part of each buffer.
  void start(KernelBuilder& builder, Expr per_row, Access access) const {
    CodeWriter& out = builder.body();
    out.line("const Index at = Index(blockIdx.x) * {} + Index(threadIdx.x);", kThreads);
    out.line("if (at >= {}) return;", builder.text(rows() * per_row));
    out.line("const Index width = {};\nconst Index per_row = {};", builder.text(width_), builder.text(per_row));
    out.line("const Index start = at / per_row * width;");
    out.line("const auto* keys = {} + start;", builder.pointer(lowering_.storage.at(node_.inputs[0]), Access::kRead));
    out.line("i64* result = {} + start;", builder.pointer(lowering_.storage.at(id_), access));
    out.line("i64* spare = {} + start;", builder.pointer(spare_, access));
    out.line("let_next_kernel_start();\nwait_for_earlier_kernels();");
  }

  void order_runs() const {
    KernelBuilder builder(lowering_, layer_of(lowering_.graph, group_));
    start(builder, width_, Access::kWrite);
    builder.body().line(
        "place_in_run<{0}, {1}>(keys, width, at % per_row, runs_are_in_result(width, {1}) ? result : spare);",
        node_.as<op::ArgSort>()->descending, kFirstRun);
    builder.add_launch({"sort", "sort.h", kThreads, ceil_div(group_.count, kThreads)});
  }

  void merge(int64_t run) const {
    KernelBuilder builder(lowering_, layer_of(lowering_.graph, group_));
    const Expr per_row = ceil_div(width_, kMergedByThread);
    start(builder, per_row, Access::kReadWrite);
    CodeWriter& out = builder.body();
    // Where the width varies this is a parameter, and so every pass is the same kernel.
    out.line("const int run = {};", builder.int_parameter(min(run, width_)));
    out.line("const bool in_result = runs_are_in_result(width, run);");
    out.line(
        "merge_runs<{0}, {1}>(keys, width, run, at % per_row * {1}, in_result ? result : spare, in_result ? spare : "
        "result);",
        node_.as<op::ArgSort>()->descending, kMergedByThread);
    builder.add_launch({"merge", "sort.h", kThreads, ceil_div(rows() * per_row, kThreads), less(run, width_)});
  }

  Expr rows() const { return element_count(Shape(node_.shape.begin(), node_.shape.end() - 1)); }

  const Lowering& lowering_;
  const Group& group_;
  NodeId id_;
  const Node& node_;
  Expr width_;
  BufferId spare_ = -1;
};

}  // namespace

void generate_scan(const Lowering& lowering, const Group& group) {
  const NodeId id = group.anchor.value_or(0);
  const Node& node = lowering.graph[id];
  const Shape leading(node.shape.begin(), node.shape.end() - 1);
  const Expr rows = element_count(leading);
  const Expr width = node.shape.back();
  KernelBuilder builder(lowering, layer_of(lowering.graph, group));
  CodeWriter& out = builder.body();
  out.line("const auto read = {};",
           element_function(builder, node.inputs[0], {{"row", rows}, {"column", width}}, [&](const Index& at) {
             Index index = unflatten(at[0], leading);
             index.push_back(at[1]);
             return index;
           }));
  out.line("const Index row = Index(blockIdx.x);\nconst Index width = {};", builder.text(width));
  out.line("let_next_kernel_start();\nwait_for_earlier_kernels();");
  out.line("scan_row<{}, {}>(width, [&](Index column) {{ return read(row, column); }}, {} + row * width);",
           reducer_type(node.as<op::Scan>()->combine, compute_type(node.dtype)), kThreads,
           builder.pointer(lowering.storage.at(id), Access::kWrite));
  builder.add_launch({"scan", "reduce.h", kThreads, rows});
}

void generate_sort(const Lowering& lowering, const Group& group) { SortKernels(lowering, group).add_launches(); }

}  // namespace ingot
