#pragma once

#include <deque>
#include <map>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "codegen/graph/scalar_op.h"
#include "codegen/shape/shape.h"
#include "codegen/support/tensor.h"

namespace ingot_device {
enum class Code : uint8_t;
}

namespace ingot {

using NodeId = int;
using ingot_device::Code;  // See runtime/shipped/kernels/codes.h.

// kSpread, which only a Reduce takes, sums the squared distances from the mean.
enum class Combine : uint8_t { kReplace, kSum, kProduct, kMax, kMin, kSpread, kArgMax, kArgMin };
std::string_view format_as(Combine combine);

// The operations. An index expression is written in the axis variables of the node's own shape.
// Equal nodes are shared, so each operation defaults its own ==, which then covers every field.
namespace op {

struct Input {
  int position;
  bool operator==(const Input&) const = default;
};
struct Weight {
  std::string name;
  bool operator==(const Weight&) const = default;
};
// A stored tensor that the model writes, as it is when the run begins.
struct State {
  std::string name;
  bool operator==(const State&) const = default;
};
struct Constant {
  Scalar value;
  // By bits: -0 is not 0, and a NaN is itself.
  bool operator==(const Constant& other) const;
};
// Each element is an expression of its index and the sizes.
struct Formula {
  Expr value;
  bool operator==(const Formula&) const = default;
};
// Operands have the node's shape and share one compute type.
struct Elementwise {
  ScalarOp op;
  bool operator==(const Elementwise&) const = default;
};
struct Cast {
  bool saturate = false;
  // If set, the input has this type, of the same width, and its bits are kept rather than its value.
  std::optional<DType> bits_of = {};
  bool operator==(const Cast&) const = default;
};
// Element i is input[index(i)], or zero where `valid` is 0.
struct View {
  Index index;
  Expr valid = 1;
  bool operator==(const View&) const = default;
};
struct Concat {
  size_t axis;
  bool operator==(const Concat&) const = default;
};
// Lowering turns a Concat into these two. A Piece is its input, stored in a buffer that it shares with the others of
// its `whole`: each `run` elements lie together, `stride` apart, from `start` on.
struct Piece {
  int whole;
  Expr start;
  Expr run;
  Expr stride;
  bool operator==(const Piece&) const = default;
};

// That buffer, once the pieces that are its inputs are in it. Whatever else it holds must not be read.
struct Assembly {
  bool operator==(const Assembly&) const = default;
};

// An index that also uses loaded positions: g0 is the element of the first index tensor, in [0, bounds[0]).
// A position out of bounds is reported to the caller, and its element reads as zero or is not written.
struct Lookup {
  Index index;
  std::vector<Expr> bounds;
  bool negative_wraps = false;
  // A position of kAbsent is out of bounds, but is not reported.
  bool may_be_absent = false;
  // What a bad position means, if it is not an index of the model's.
  std::string complaint = {};
  static constexpr int64_t kAbsent = INT64_MIN;
  bool operator==(const Lookup&) const = default;
};
// Inputs: source, then index tensors of the node's shape.
struct Gather : Lookup {
  bool operator==(const Gather&) const = default;
};
// Inputs: destination, values, then index tensors. The lookup is over the axes of the values.
struct Scatter : Lookup {
  Combine combine = Combine::kReplace;
  bool operator==(const Scatter&) const = default;
};
// These three work along the last axis.
struct Reduce {
  Combine combine;
  bool operator==(const Reduce&) const = default;
};
struct Scan {
  Combine combine;
  bool operator==(const Scan&) const = default;
};
// Stable, with NaN as the largest value.
struct ArgSort {
  bool descending;
  bool operator==(const ArgSort&) const = default;
};
// a[..., m, k] and b[..., n, k] give [..., m, n].
struct Matmul {
  bool operator==(const Matmul&) const = default;
};
// a[m, k], b[groups, n, k] and ends[groups] give [m, n]. The rows up to each end take that group's weights, and the
// last group takes all that are left.
struct GroupedMatmul {
  bool operator==(const GroupedMatmul&) const = default;
};
// An operand [..., n, k] that stays packed: (code - zero) * scale. Inputs: bytes [..., n, row], and scales and optional
// zeros [..., n, groups]. Views and concatenations of its rows become those of its inputs; see packed.h.
struct Packed {
  Code code;
  int64_t group;
  int64_t zero = 0;  // Where there are no zeros.
  // What it is multiplied with may be rounded to the same kind of code, where that is faster.
  bool rounds_input = false;
  bool operator==(const Packed&) const = default;
};
// Work along a weight's last axis that is only ever done at compile time.
struct Coding {
  enum Kind : uint8_t {
    kBytes,    // The bytes of wider elements.
    kSplit,    // A byte for each nibble, the low one first.
    kJoin,     // Codes of 4 bits, into the layout of codes.h.
    kOrder,    // The positions that sort keys, stably. With a group, so many must have each key from 0 on.
    kSort,     // Into such an order, which is the second input.
    kBound,    // A power of two that is over twice the largest magnitude.
    kScaled,   // Each row times a vector, which is the second input.
    kCentred,  // Likewise, less its own mean.
    kDot,      // Likewise, summed.
    kScales,   // These three round a float weight. The second also takes the scales, and the third the zeros too.
    kZeros,
    kCodes
  } kind;
  Code code = {};
  int64_t group = 0;
  bool folds() const { return kind >= kBound && kind <= kDot; }
  bool operator==(const Coding&) const = default;
};
// One use of a user's plan, which is opaque. Its own value means nothing: each result is a Result that reads it.
struct External {
  std::string name;
  int site;  // Tells its executor which use this is.
  // Passes may change the inputs' types; they are converted back to these.
  std::vector<DType> operand_types;
  bool operator==(const External&) const = default;
};
struct Result {
  size_t position;
  // Which input of the External this is the written form of, or -1.
  int updates = -1;
  bool operator==(const Result&) const = default;
};

// Work that one fixed kernel does, on operands that lie dense in memory. graph/math has the shapes.
struct Routine {
  enum Kind : uint8_t { kEliminate, kCholesky, kSuppress, kAlignRegions } kind;
  std::vector<double> parameters = {};
  bool operator==(const Routine&) const = default;
};

// One layer's attention in a step of generation; see runtime/shipped/generation/step_format.h. It appends k and v to
// the layer's cache, which nothing else reads, and each query then sees its own sequence up to itself. q, k, v and the
// result are laid out as Attention's, with one batch.
struct PagedAttention {
  enum Operand : uint8_t { kQ, kK, kV, kKeys, kValues, kSlots, kTables, kSinks };  // The last, [heads], is optional.
  double scale;
  int64_t window;  // How many keys a query sees, or 0 for all.
  double cap;      // Scores become cap * tanh(score / cap), unless it is 0.
  Expr has_tiles;
  bool operator==(const PagedAttention&) const = default;
};

// Logits [rows, vocabulary], a step's tables and the last step's results give this step's results.
struct Sample {
  bool operator==(const Sample&) const = default;
};

// Gives the size that `Graph::counts` has at this position its value.
struct Count {
  size_t position;
  bool operator==(const Count&) const = default;
};

// A value that a region changes. It starts as its input, and within the region it is what the last turn left.
struct Carried {
  int region;
  size_t slot;
  bool operator==(const Carried&) const = default;
};

// A copy of its input, which a turn leaves for the next.
struct Next {
  size_t slot;
  bool operator==(const Next&) const = default;
};

// Ends a region. Inputs: `carried` Carried nodes, what a turn leaves in each, and then checks that a turn must make.
struct Close {
  int region;
  size_t carried;
  bool operator==(const Close&) const = default;
};

// What its input, a Close, has left in a slot.
struct Exit {
  size_t slot;
  bool operator==(const Exit&) const = default;
};

// The rest are composites: where no executor claims one, it is decomposed into the above.

// Along the last axis.
struct Softmax {
  bool operator==(const Softmax&) const = default;
};
// q[batch, heads, queries, d], k and v[batch, kv_heads, keys, d] and an optional boolean or additive
// mask[batch, heads, queries, keys] give [batch, queries, heads, d].
struct Attention {
  Expr scale;
  bool causal = false;
  // A query that may see no key gives zeros in scaled_dot_product_attention, but NaN in a plain softmax.
  bool masked_rows_are_zero = true;
  // Two inputs like the mask but for its last axis follow it: each query sees no key outside [first, end). Where the
  // mask does anything to the keys within, ~first stands for first.
  bool has_spans = false;
  // A last input [batch] says which of the batches of k and v each of q's reads.
  bool has_slots = false;
  bool operator==(const Attention&) const = default;
};
// x[n, spatial..., channels] and w[out_channels, window..., channels / groups] give [n, spatial..., out_channels].
struct Conv {
  std::vector<int64_t> stride;
  std::vector<int64_t> padding;
  std::vector<int64_t> dilation;
  int64_t groups = 1;
  // What each axis has at its end beyond `padding`. It may be empty.
  std::vector<int64_t> more_padding = {};
  int64_t end_padding(size_t axis) const { return padding[axis] + (more_padding.empty() ? 0 : more_padding[axis]); }
  bool operator==(const Conv&) const = default;
};

// One layer of a recurrent network. A second direction runs backwards. Inputs: the input's share of the gates
// [time, batch, directions, gates * width], weights [directions, gates * width, width], the first state
// [directions, batch, width], and in that shape an LSTM's first cells or the bias of a GRU's third hidden product.
// It gives [time + 1, batch, directions, width]: the states, and then an LSTM's last cells.
struct Recurrence {
  enum Cell : uint8_t { kTanh, kRelu, kGru, kLstm } cell;
  int64_t gates() const { return cell == kLstm ? 4 : (cell == kGru ? 3 : 1); }
  bool operator==(const Recurrence&) const = default;
};

}  // namespace op

using Op = std::variant<op::Input, op::Weight, op::State, op::Constant, op::Formula, op::Elementwise, op::Cast,
                        op::View, op::Concat, op::Piece, op::Assembly, op::Gather, op::Scatter, op::Reduce, op::Scan,
                        op::ArgSort, op::Matmul, op::External, op::Result, op::Softmax, op::Attention, op::Conv,
                        op::Recurrence, op::Routine, op::Count, op::Carried, op::Next, op::Close, op::Exit,
                        op::PagedAttention, op::Sample, op::GroupedMatmul, op::Packed, op::Coding>;

// Where in the user's model a node came from.
struct Origin {
  // What the model says of the type that its operator works in, for --dtype.
  enum Precision : uint8_t {
    kByUse,
    kOfInput,  // Its parameters take its input's type, as a bias does.
    kFloat,
  };

  std::string name;
  std::string layer;
  Precision precision = kByUse;
  bool is_read_as_float = false;  // The model casts the value to float32, which it already is.
};

struct Node {
  Op op;
  std::vector<NodeId> inputs;
  DType dtype;
  Shape shape;
  Origin origin;
  int region = 0;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&op);
  }
  template <class... T>
  bool is() const {
    return (std::holds_alternative<T>(op) || ...);
  }
  bool applies(ScalarOp wanted) const { return is<op::Elementwise>() && as<op::Elementwise>()->op == wanted; }
};

struct GraphInput {
  std::string name;
  DType dtype;
  Shape shape;
  bool on_host = false;   // An integer argument, which is a size rather than a node.
  bool is_cache = false;  // A paged attention writes it.
};

struct NamedNode {
  std::string name;
  NodeId node;
};

struct StoredTensor {
  Tensor tensor;
  bool is_parameter = false;
  std::vector<std::string> tied_names;
};

// Nodes that run together, any number of times. Those of one region follow each other.
struct Region {
  // kIf and kWhile are decided by the last value that they carry, a flag.
  enum Kind : uint8_t { kRepeat, kIf, kWhile } kind = kRepeat;
  int parent = 0;
  Expr trips = 1;
  Expr step = 0;  // The size that counts a kRepeat's turns from 0.
};

struct CountedSize {
  Expr symbol;
  NodeId node;
  std::optional<Expr> bound;
  std::string source;  // The operator and layer, for messages.
};

struct Check {
  Requirement requirement;
  int region;
};

// A functional tensor program with symbolic sizes. Nodes are in an order in which they can run.
struct Graph {
  std::deque<Node> nodes;
  std::vector<GraphInput> inputs;
  std::vector<NamedNode> outputs;
  std::vector<NamedNode> state_updates;
  std::vector<SizeVariable> sizes;
  std::vector<Requirement> requirements;
  std::map<std::string, StoredTensor> stored;

  // The first stands for all that lies in no other.
  std::vector<Region> regions = {{}};
  // Until `pad_to_bounds`: the sizes that depend on data, and the requirements that mention them.
  std::vector<CountedSize> counts;
  std::vector<Check> checks;
  // After it: i64 scalars for the host. The first are the sizes of `counted_axes`, and the rest only make checks.
  std::vector<NamedNode> reports;
  std::vector<CountedAxis> counted_axes;
  // While a front end builds: how many random tensors the runner has drawn.
  std::optional<NodeId> draws;
  // Given to each node that is added.
  Origin current_origin;
  int current_region = 0;

  const Node& operator[](NodeId id) const { return nodes[id]; }
  NodeId size() const { return static_cast<NodeId>(nodes.size()); }

  // Adds a node as it is, or finds the equal one. build.h simplifies first.
  NodeId add(Op op, std::vector<NodeId> operands, DType dtype, Shape shape);

  // Makes each run check the condition; throws if it can never hold.
  void require_at_run_time(Expr condition, const std::string& reason);

  // The same signature, sizes and stored tensors, with no nodes.
  Graph empty_copy() const;
  bool is_counted(Expr e) const;
  bool encloses(int outer, int inner) const;

  std::vector<NodeId> roots() const;
  std::vector<bool> live_nodes() const;
  // For each node, the live nodes that read it.
  std::vector<std::vector<NodeId>> users() const;

  // By the hash of a node's kind, inputs and type.
  std::unordered_multimap<uint64_t, NodeId> known_nodes;
};

// The variable that stands for a loaded position in a Lookup.
Expr lookup_variable(size_t position, Expr bound);

inline bool is_product(const Node& node) { return node.is<op::Matmul, op::GroupedMatmul>(); }

inline bool has_mask(const Node& attention) {
  return attention.inputs.size() > (attention.as<op::Attention>()->has_slots ? 4 : 3);
}

// Whether the node is a convolution with a fixed window and a group for each of several channels.
bool is_depthwise(const Graph& graph, const Node& node);

std::string describe(const Op& op);
std::string describe_type(DType dtype, const Shape& shape);
std::string print(const Graph& graph);

// Throws InternalError unless every node is well formed.
void verify(const Graph& graph);

}  // namespace ingot
