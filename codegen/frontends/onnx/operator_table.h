#pragma once

#include "codegen/frontends/onnx/site.h"

namespace ingot::onnx {

// Operators by type, with the domain and a dot in front unless it is the default one. Names are separated by spaces.
class OperatorTable {
 public:
  using Lowering = std::function<Items(const Site&)>;

  // The result is converted to the first input's type.
  void add(std::string_view names, const std::function<Value(const Site&)>& lower);
  void add_typed(std::string_view names, const std::function<Value(const Site&)>& lower);
  // A result that is left out, or left empty, is refused if the node asks for it.
  void add_multiple(std::string_view names, const std::function<Values(const Site&)>& lower);
  void add_items(std::string_view names, const Lowering& lower);

  const std::map<std::string, Lowering>& entries() const { return entries_; }
  static const OperatorTable& instance();

 private:
  std::map<std::string, Lowering> entries_;
};

void add_elementwise_operators(OperatorTable& table);
void add_shape_operators(OperatorTable& table);
void add_indexing_operators(OperatorTable& table);
void add_sequence_operators(OperatorTable& table);
void add_reduction_operators(OperatorTable& table);
void add_norm_operators(OperatorTable& table);
void add_product_operators(OperatorTable& table);
void add_window_operators(OperatorTable& table);
void add_resize_operators(OperatorTable& table);
void add_attention_operators(OperatorTable& table);
void add_recurrent_operators(OperatorTable& table);
void add_control_operators(OperatorTable& table);
void add_quantising_operators(OperatorTable& table);
void add_signal_operators(OperatorTable& table);
void add_fused_operators(OperatorTable& table);

}  // namespace ingot::onnx
