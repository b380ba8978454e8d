// ((x - mean) * scale * gain + offset) W becomes (x W' - mean * sums of W') * scale + offset W, with W' = gain * W.
// The product then needs only the statistics of x, and only in its epilogue.
#include <algorithm>
#include <ranges>

#include "codegen/graph/moments.h"
#include "codegen/graph/packed.h"
#include "codegen/graph/rewrite.h"
#include "codegen/passes/find_norms.h"
#include "codegen/passes/passes.h"

namespace ingot {
namespace {

// Where a product's result, or one half of a gate, is taken up again.
struct Ending {
  NodeId product;
  std::optional<int> side = {};
  std::optional<NodeId> bias = {};
};

Value first_row(Value x) {
  Index index(x.rank(), 0);
  const Shape shape = {x.shape().back()};
  index.back() = axis_variables(shape)[0];
  return cast(view(x, shape, index), DType::kF32);
}

Value first_column(Value x, Expr rows) { return cast(reshape(pick(x, x.rank() - 1, 0), {rows, 1}), DType::kF32); }

Value dot(Value weight, Value factors) {
  return reshape(coding({op::Coding::kDot}, {weight, factors}), {weight.size(0)});
}

class Folder {
 public:
  Folder(const Graph& graph, const std::set<std::string>& shared) : graph_(graph), finder_(graph, shared) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      const std::optional<Norm> norm = finder_.foldable_before(id);
      if (!norm) continue;
      norms_.emplace(id, *norm);
      statistics_.insert(norm->reductions.begin(), norm->reductions.end());
      add_endings(id);
    }
  }

  std::optional<Value> operator()(Rewriter& rewriter, NodeId id) const {
    if (endings_.contains(id)) return folded(rewriter, endings_.at(id), graph_[id]);
    const std::optional<Moment> moment = statistics_.contains(id) ? moment_of(graph_, id) : std::nullopt;
    if (!moment || moment->kind != Moment::kSpread) return std::nullopt;
    // In one pass, or the centred rows would be stored for a residual sum that also reads them.
    return reshape(reduce_last(Combine::kSpread, cast(rewriter.copy_of(moment->rows), DType::kF32)), graph_[id].shape);
  }

 private:
  std::optional<int> side_of(NodeId reader, const Node& product) const {
    const Node& node = graph_[reader];
    const auto* seen = node.as<op::View>();
    if (seen == nullptr || seen->valid != 1 || node.shape.empty() || node.shape.back() * 2 != product.shape[1] ||
        element_count(node.shape) * 2 != element_count(product.shape))
      return std::nullopt;
    for (const int side : {0, 1}) {
      if (provably_equal(flatten(seen->index, product.shape),
                         flatten(axis_variables(node.shape), node.shape) * 2 + side))
        return side;
    }
    return std::nullopt;
  }

  // A gate's halves are scaled apart, so that its epilogue still takes pairs.
  void add_endings(NodeId product) {
    const std::vector<NodeId>& readers = finder_.readers(product);
    const auto side = [&](NodeId reader) { return side_of(reader, graph_[product]); };
    if (finder_.is_root(product) || !std::ranges::all_of(readers, [&](NodeId id) { return side(id).has_value(); }))
      return add_ending(product, {product});
    for (const NodeId reader : readers) add_ending(reader, {product, side(reader)});
  }

  void add_ending(NodeId id, Ending ending) {
    NodeId sums = id;
    std::optional<NodeId> next = finder_.only_reader(sums);
    if (next && graph_[*next].is<op::View>() && rows_beneath(graph_, *next) == id)
      next = finder_.only_reader(sums = *next);
    if (next && graph_[*next].applies(ScalarOp::add) && graph_[*next].region == graph_[id].region) {
      const NodeId other = graph_[*next].inputs[graph_[*next].inputs[0] == sums ? 1 : 0];
      if (finder_.is_fixed_row(other)) std::tie(id, ending.bias) = std::pair(*next, other);
    }
    endings_.emplace(id, ending);
  }

  Value folded(Rewriter& rewriter, const Ending& ending, const Node& end) const {
    Graph& target = rewriter.target();
    const Node& product = graph_[ending.product];
    const Norm& norm = norms_.at(ending.product);
    const Value weight = rewriter.copy_of(product.inputs[1]);
    const Expr rows = product.shape[0];
    const Value ones = constant(target, DType::kF32, {weight.size(1)}, 1.0);
    Value gain = ones;
    std::optional<Value> offset;
    for (const auto& [op, operand] : norm.by_column | std::views::reverse) {
      const Value row = first_row(rewriter.copy_of(operand));
      if (op == ScalarOp::mul) gain = gain * row;
      if (offset || op == ScalarOp::add) offset = offset ? apply(op, {*offset, row}) : row;
    }
    // Gains of under a half keep the new weight within its type, and no nearer its least numbers than need be.
    const Value bound = coding({op::Coding::kBound}, {gain});
    // Centring the weight's rows leaves little for the mean to cancel, however large that is.
    const Value scaled = coding({norm.mean ? op::Coding::kCentred : op::Coding::kScaled}, {weight, gain / bound});
    const auto own = [&](Value x) {
      return ending.side ? slice(x, x.rank() - 1, *ending.side, floor_div(product.shape[1], 2), 2) : x;
    };
    const Value x = reshape(rewriter.copy_of(norm.rows), {rows, weight.size(1)});
    const Value statistic = first_column(rewriter.copy_of(norm.scale), rows);
    const Value scale = norm.divides ? bound / statistic : bound * statistic;
    Value sums = own(add_node(target, op::Matmul{}, {x, scaled}, DType::kF32, product.shape));
    if (norm.mean)
      sums = sums - first_column(rewriter.copy_of(*norm.mean), rows) * cast(own(dot(scaled, ones)), weight.dtype());
    std::optional<Value> shift = offset ? std::optional(own(dot(weight, *offset))) : std::nullopt;
    if (ending.bias) {
      const Value bias = first_row(rewriter.copy_of(*ending.bias));
      shift = shift ? *shift + bias : bias;
    }
    return reshape(shift ? apply(ScalarOp::add, {sums * scale, cast(*shift, end.dtype)}, end.dtype)
                         : apply(ScalarOp::mul, {sums, scale}, end.dtype),
                   end.shape);
  }

  const Graph& graph_;
  NormFinder finder_;
  std::map<NodeId, Norm> norms_;
  std::map<NodeId, Ending> endings_;
  std::set<NodeId> statistics_;
};

}  // namespace

Graph fold_norms(const Graph& graph, const std::set<std::string>& shared) {
  return Rewriter::run(graph, Folder(graph, shared));
}

}  // namespace ingot
