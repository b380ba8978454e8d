#pragma once

#include <functional>
#include <map>
#include <string>

#include "codegen/frontends/call.h"

namespace ingot {

// Whether a result shares an argument's memory: the first one's, unless it says otherwise.
enum class Aliasing : uint8_t {
  kNever,
  kAlways,
  kIfViewable,    // reshape and its kin
  kIfUnchanged,   // to, contiguous and the like, which return their argument when there is nothing to do
  kEachTensor,    // Each result views the tensor at its place in the list.
  kIfOnlyTensor,  // A list of one, if the result only rearranges it: einsum.
};

struct Operator {
  std::function<Values(const Call&)> lower;
  Aliasing aliasing = Aliasing::kNever;
  std::string_view family;
};

// ATen's operators by name, without overload. "add_" and "view_copy" follow from "add" and "view".
// Those of the prims namespace, which decompositions leave, are named like "prims.sum".
// A result that a lowering leaves out, or leaves empty, is refused if the model uses it.
// A result is converted to its recorded type afterwards, so a lowering may leave it in a wider one.
class OperatorTable {
 public:
  // `names` are separated by spaces.
  void add(std::string_view names, const std::function<Value(const Call&)>& lower,
           Aliasing aliasing = Aliasing::kNever);
  void add_multiple(std::string_view names, const std::function<Values(const Call&)>& lower,
                    Aliasing aliasing = Aliasing::kNever);

  const std::map<std::string, Operator>& entries() const { return entries_; }

  static const OperatorTable& instance();

 private:
  std::map<std::string, Operator> entries_;
  std::string_view family_;
};

// Its lowerings take complex tensors as they are.
inline constexpr const char* kComplexFamily = "Complex numbers and Fourier transforms";

// The type that an elementwise operator computes in, whatever `out=` or an in-place form then stores.
DType natural_type(const std::string& name, const Call& call);

void add_creation_operators(OperatorTable& table);
void add_elementwise_operators(OperatorTable& table);
void add_special_operators(OperatorTable& table);
void add_activation_operators(OperatorTable& table);
void add_view_operators(OperatorTable& table);
void add_strided_operators(OperatorTable& table);
void add_assembly_operators(OperatorTable& table);
void add_indexing_operators(OperatorTable& table);
void add_embedding_operators(OperatorTable& table);
void add_reduction_operators(OperatorTable& table);
void add_ordering_operators(OperatorTable& table);
void add_norm_operators(OperatorTable& table);
void add_loss_operators(OperatorTable& table);
void add_contraction_operators(OperatorTable& table);
void add_einsum_operators(OperatorTable& table);
void add_attention_operators(OperatorTable& table);
void add_convolution_operators(OperatorTable& table);
void add_pooling_operators(OperatorTable& table);
void add_resampling_operators(OperatorTable& table);
void add_gradient_operators(OperatorTable& table);
void add_compaction_operators(OperatorTable& table);
void add_recurrent_operators(OperatorTable& table);
void add_fourier_operators(OperatorTable& table);
void add_solver_operators(OperatorTable& table);
void add_random_operators(OperatorTable& table);
void add_detection_operators(OperatorTable& table);
void add_quantising_operators(OperatorTable& table);

}  // namespace ingot
