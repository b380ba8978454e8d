#include <algorithm>

#include "codegen/graph/packed.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

class NodeVerifier {
 public:
  NodeVerifier(const Graph& graph, NodeId id) : graph_(graph), node_(graph[id]), id_(id) {}

  void run() {
    for (const NodeId input : node_.inputs) check(input >= 0 && input < id_, "an input does not come before it");
    for (const Expr& size : node_.shape) check(!size.has_index() && !size.is_real(), "a size is not a plain integer");
    const int region = node_.is<op::Close>() ? node_.as<op::Close>()->region : node_.region;
    for (const NodeId input : node_.inputs)
      check(graph_.encloses(graph_[input].region, region), "it reads from inside another region");
    std::visit(*this, node_.op);
  }

  void operator()(const op::Input& o) const {
    check(o.position >= 0 && std::cmp_less(o.position, graph_.inputs.size()), "there is no such input");
    check(node_.shape == graph_.inputs[o.position].shape, "its shape is not the input's");
  }
  void operator()(const op::Weight&) const { check(static_sizes(node_.shape).has_value(), "its shape is not fixed"); }
  void operator()(const op::State&) const { check(static_sizes(node_.shape).has_value(), "its shape is not fixed"); }
  void operator()(const op::Constant& o) const {
    check(std::holds_alternative<double>(o.value) == is_float(node_.dtype), "its value is of the wrong kind");
  }
  void operator()(const op::Formula& o) const { check_variables(o.value, node_.shape.size(), 0); }

  void operator()(const op::Elementwise& o) const {
    const ScalarOpInfo& about = info(o.op);
    check_arity(about.arity);
    const DType type = compute_type(input(about.arity - 1).dtype);
    for (size_t i = 0; i < about.arity; ++i) {
      check(input(i).shape == node_.shape, "an operand has another shape");
      const bool is_condition = o.op == ScalarOp::where && i == 0;
      check(compute_type(input(i).dtype) == (is_condition ? DType::kBool : type), "its operands differ in type");
    }
    check(about.domain == ScalarOpInfo::kAny || is_float(type) == (about.domain == ScalarOpInfo::kFloat),
          "it is not defined on this type");
    check(compute_type(node_.dtype) == (about.behaviour == ScalarOpInfo::kComparison ? DType::kBool : type),
          "its result has the wrong type");
  }

  void operator()(const op::Cast&) const { check_same_shape(); }
  void operator()(const op::Count&) const { check_same_shape(); }
  void operator()(const op::Carried&) const { check_same_shape(); }
  void operator()(const op::Next&) const { check_same_shape(); }
  void operator()(const op::Routine&) const { check(!node_.inputs.empty(), "it has no operand"); }
  void operator()(const op::Scan&) const { check_same_shape(); }
  void operator()(const op::ArgSort&) const { check_same_shape(); }
  void operator()(const op::Softmax&) const { check_same_shape(); }

  void operator()(const op::View& o) const {
    check_arity(1);
    check(o.index.size() == input(0).shape.size() && node_.dtype == input(0).dtype, "it does not fit its source");
    for (const Expr& position : o.index) check_variables(position, node_.shape.size(), 0);
    check_variables(o.valid, node_.shape.size(), 0);
  }

  void operator()(const op::Concat& o) const {
    check(o.axis < node_.shape.size(), "there is no such axis");
    Expr total = 0;
    for (size_t i = 0; i < node_.inputs.size(); ++i) {
      Shape shape = input(i).shape;
      check(shape.size() == node_.shape.size(), "a part has another rank");
      total = total + std::exchange(shape[o.axis], node_.shape[o.axis]);
      check(shape == node_.shape && compute_type(input(i).dtype) == compute_type(node_.dtype), "a part does not fit");
    }
    check(total == node_.shape[o.axis], "its parts do not add up");
  }

  void operator()(const op::Piece&) const {
    check_same_shape();
    check(node_.dtype == input(0).dtype, "it has another type than its input");
  }

  void operator()(const op::Assembly&) const {
    check(!node_.inputs.empty(), "it has no pieces");
    for (size_t i = 0; i < node_.inputs.size(); ++i) {
      check(input(i).is<op::Piece>() && input(i).dtype == node_.dtype, "an input is not a piece of its type");
      check(input(i).as<op::Piece>()->whole == input(0).as<op::Piece>()->whole, "its pieces are of different wholes");
    }
  }

  void operator()(const op::Gather& o) const { check_lookup(o, 1, node_.shape); }
  void operator()(const op::Scatter& o) const {
    check(node_.inputs.size() >= 2, "it has too few inputs");
    check(node_.shape == input(0).shape, "its shape is not its destination's");
    check(compute_type(input(1).dtype) == compute_type(node_.dtype), "its values have another type");
    check_lookup(o, 2, input(1).shape);
  }

  void operator()(const op::Reduce&) const {
    check_arity(1);
    const Shape& shape = input(0).shape;
    check(!shape.empty() && node_.shape == Shape(shape.begin(), shape.end() - 1), "it does not drop the last axis");
  }

  void operator()(const op::Matmul&) const {
    check_arity(2);
    const size_t rank = node_.shape.size();
    check(rank >= 2 && input(0).shape.size() == rank && input(1).shape.size() == rank, "its ranks differ");
    Shape a = node_.shape;
    a.back() = input(0).shape.back();
    Shape b = a;
    b[rank - 2] = node_.shape.back();
    check(input(0).shape == a && input(1).shape == b, "its operands do not fit");
    check(input(0).dtype == input(1).dtype, "its operands differ in type");
  }

  void operator()(const op::GroupedMatmul&) const {
    check_arity(3);
    const Shape& b = input(1).shape;
    check(b.size() == 3 && node_.shape.size() == 2 && input(0).shape == Shape{node_.shape[0], b[2]} &&
              node_.shape[1] == b[1] && input(2).shape == Shape{b[0]} && b[0].constant() > 0,
          "its operands do not fit");
    check(input(0).dtype == input(1).dtype && input(2).dtype == DType::kI32, "an operand has another type");
  }

  void operator()(const op::Packed& o) const {
    check((node_.inputs.size() == 2 || node_.inputs.size() == 3) && !node_.shape.empty() && o.group > 0,
          "it is incomplete");
    for (size_t i = 0; i < node_.inputs.size(); ++i) {
      Shape shape = node_.shape;
      shape.back() = i == 0 ? row_bytes(o.code, shape.back()) : ceil_div(shape.back(), o.group);
      check(input(i).shape == shape, "its codes, scales or zeros do not fit");
    }
    check(byte_size(input(0).dtype) == 1 && is_float(input(1).dtype), "a part has another type");
  }

  void operator()(const op::Coding& o) const {
    std::vector<const Node*> inputs;
    for (size_t i = 0; i < node_.inputs.size(); ++i) inputs.push_back(&input(i));
    check(coding_type(o, inputs) == std::pair(node_.dtype, node_.shape), "it does not fit its inputs");
  }

  void operator()(const op::External& o) const {
    check_arity(o.operand_types.size());
    for (size_t i = 0; i < node_.inputs.size(); ++i)
      check(input(i).dtype == o.operand_types[i], "an operand has another type");
  }
  void operator()(const op::Result&) const {
    check(node_.inputs.size() == 1 && input(0).is<op::External>(), "it is not the result of a call");
  }

  void operator()(const op::Attention& o) const {
    check_arity((o.has_spans ? 6 : (has_mask(node_) ? 4 : 3)) + (o.has_slots ? 1 : 0));
    for (size_t i = 0; i < 3; ++i) check(input(i).shape.size() == 4, "an operand is not of rank 4");
    const Shape& q = input(0).shape;
    const Shape& v = input(2).shape;
    check(input(1).shape == Shape{v[0], v[1], v[2], q[3]} && node_.shape == Shape{q[0], q[2], q[1], v[3]},
          "its operands do not fit");
    check(!has_mask(node_) || input(3).shape == Shape{q[0], q[1], q[2], v[2]}, "its mask does not fit");
    check(!o.has_spans || (input(4).shape == without_last(q, 1) && input(5).shape == input(4).shape),
          "its spans do not fit");
    check(o.has_slots ? graph_[node_.inputs.back()].shape == Shape{q[0]} : v[0] == q[0], "its batches do not fit");
  }

  void operator()(const op::PagedAttention& o) const {
    using Paged = op::PagedAttention;
    check(node_.inputs.size() == Paged::kSinks || node_.inputs.size() == Paged::kSinks + 1, "it has the wrong inputs");
    for (size_t i = Paged::kQ; i <= Paged::kValues; ++i)
      check(
          input(i).shape.size() == 4 && input(i).dtype == (i < Paged::kKeys ? node_.dtype : input(Paged::kKeys).dtype),
          "an operand has another rank or type");
    const Shape& q = input(Paged::kQ).shape;
    const Shape& v = input(Paged::kV).shape;
    check(input(Paged::kK).shape == Shape{1, v[1], q[2], q[3]} && node_.shape == Shape{1, v[2], q[1], v[3]} &&
              input(Paged::kSlots).shape == Shape{q[2]},
          "its operands do not fit");
    for (const auto& [cache, size] : {std::pair(Paged::kKeys, q[3]), {Paged::kValues, v[3]}}) {
      const auto* given = input(cache).as<op::Input>();
      check(given != nullptr && graph_.inputs.at(given->position).is_cache && input(cache).shape[1] == v[1] &&
                input(cache).shape[3] == size,
            "its cache does not fit");
    }
    check(o.scale > 0 && o.window >= 0 && o.cap >= 0, "its scale, window or cap is out of range");
  }

  void operator()(const op::Sample&) const {
    check_arity(3);
    check(input(0).shape.size() == 2 && node_.shape.size() == 2 && node_.shape[0] == input(0).shape[0],
          "it has no result for each row of logits");
  }

  void operator()(const op::Close& o) const {
    check(node_.inputs.size() >= 2 * o.carried, "it has too few inputs");
    for (size_t i = 0; i < o.carried; ++i) {
      const Node& next = input(o.carried + i);
      check(input(i).is<op::Carried>() && next.is<op::Next, op::Scatter, op::Carried>() &&
                next.shape == input(i).shape && next.dtype == input(i).dtype,
            "a turn does not leave what it was given");
    }
  }

  void operator()(const op::Exit& o) const {
    check(node_.inputs.size() == 1 && input(0).is<op::Close>() && o.slot < input(0).as<op::Close>()->carried,
          "it is not the result of a region");
  }

  void operator()(const op::Recurrence& o) const {
    check_arity(4);
    const Shape& own = node_.shape;
    check(own.size() == 4 && input(0).shape == Shape{own[0] - 1, own[1], own[2], own[3] * o.gates()} &&
              input(1).shape == Shape{own[2], own[3] * o.gates(), own[3]} &&
              input(2).shape == Shape{own[2], own[1], own[3]} && input(3).shape == input(2).shape,
          "its operands do not fit");
  }

  void operator()(const op::Conv& o) const {
    check_arity(2);
    const size_t rank = o.stride.size() + 2;
    check(node_.shape.size() == rank && input(0).shape.size() == rank && input(1).shape.size() == rank,
          "its ranks differ");
    check(input(0).shape.back() == input(1).shape.back() * o.groups, "its channels do not match");
  }

 private:
  const Node& input(size_t i) const { return graph_[node_.inputs[i]]; }

  void check(bool condition, const char* complaint) const {
    if (!condition) bug("node %{} ({}, from '{}'): {}", id_, describe(node_.op), node_.origin.name, complaint);
  }

  void check_arity(size_t count) const { check(node_.inputs.size() == count, "it has the wrong number of inputs"); }

  void check_same_shape() const {
    check_arity(1);
    check(input(0).shape == node_.shape, "its shape is not its input's");
  }

  void check_variables(Expr e, size_t axes, size_t lookups) const {
    for_each_variable(e, [&](const Atom& atom) {
      const bool known = atom.kind == AtomKind::kSize
                             ? std::ranges::count(graph_.sizes, atom.name, &SizeVariable::name) > 0
                             : std::stoul(atom.name.substr(1)) < (atom.name[0] == 'g' ? lookups : axes);
      check(known, "it uses a variable that is not in scope");
    });
  }

  void check_lookup(const op::Lookup& lookup, size_t first_index, const Shape& space) const {
    check_arity(first_index + lookup.bounds.size());
    check(lookup.index.size() == input(0).shape.size(), "its index has the wrong rank");
    for (const Expr& position : lookup.index) check_variables(position, space.size(), lookup.bounds.size());
    for (size_t i = first_index; i < node_.inputs.size(); ++i) {
      check(input(i).shape == space && !is_float(input(i).dtype), "an index tensor does not fit");
    }
  }

  const Graph& graph_;
  const Node& node_;
  NodeId id_;
};

}  // namespace

void verify(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) NodeVerifier(graph, id).run();
  for (const NodeId root : graph.roots()) ensure(root >= 0 && root < graph.size(), "a result is not a node");
}

}  // namespace ingot
