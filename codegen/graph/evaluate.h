// Evaluates data movement and elementwise nodes of fixed size on the CPU: all that is ever done to weights.
#pragma once

#include <functional>
#include <vector>

#include "codegen/graph/graph.h"

namespace ingot {

Scalar convert_scalar(Scalar value, DType dtype, bool saturate = false);
// One element, in the type's compute type so that nothing is rounded.
Tensor scalar_tensor(Scalar value, DType dtype);
Scalar first_element(const Tensor& tensor);

Tensor evaluate_cast(const Tensor& x, DType dtype, bool saturate = false);
// Whether a finite element lies beyond the range of a float type.
bool overflows(const Tensor& x, DType dtype);
Tensor evaluate_elementwise(ScalarOp op, const std::vector<Tensor>& operands, DType dtype);

// A dense copy of the elements at start + index . strides, or the bytes themselves if they are dense already.
Tensor evaluate_strided(const Bytes& storage, DType dtype, const std::vector<int64_t>& shape,
                        const std::vector<int64_t>& strides, int64_t start);

// Whether `evaluate` can compute the node from its inputs.
bool can_evaluate(const Node& node);

// `stored` gives the tensor of each Weight node. Safe to call from several threads.
class Evaluator {
 public:
  using StoredTensors = std::function<Tensor(const std::string&)>;

  // `on_overflow` hears of each cast whose values do not fit their new type.
  Evaluator(const Graph& graph, StoredTensors stored, std::function<void(NodeId)> on_overflow = {});
  Tensor evaluate(NodeId id) const;

 private:
  Tensor evaluate(NodeId id, std::map<NodeId, Tensor>& shared) const;
  Tensor compute(NodeId id, const std::vector<Tensor>& inputs) const;

  const Graph& graph_;
  StoredTensors stored_;
  std::function<void(NodeId)> on_overflow_;
  std::vector<std::vector<NodeId>> users_;
  // Worked out up front, since expressions cannot be built on other threads.
  std::map<NodeId, Expr> view_offsets_;
  std::map<NodeId, Strided> view_strides_;
  std::map<NodeId, Linear> view_rows_;
};

}  // namespace ingot
