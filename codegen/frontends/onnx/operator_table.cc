#include "codegen/frontends/onnx/operator_table.h"

#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot::onnx {

void OperatorTable::add(std::string_view names, const std::function<Value(const Site&)>& lower) {
  add_typed(names, [lower](const Site& s) { return cast(lower(s), s[0].dtype()); });
}

void OperatorTable::add_typed(std::string_view names, const std::function<Value(const Site&)>& lower) {
  add_items(names, [lower](const Site& s) { return Items{{lower(s)}}; });
}

void OperatorTable::add_multiple(std::string_view names, const std::function<Values(const Site&)>& lower) {
  add_items(names, [lower](const Site& s) { return as_items(lower(s)); });
}

void OperatorTable::add_items(std::string_view names, const Lowering& lower) {
  for (const std::string& name : split(names, ' '))
    ensure(entries_.emplace(name, lower).second, "{} is in the operator table twice", name);
}

const OperatorTable& OperatorTable::instance() {
  static const OperatorTable table = [] {
    OperatorTable all;
    for (const auto add_family :
         {add_elementwise_operators, add_shape_operators, add_indexing_operators, add_sequence_operators,
          add_reduction_operators, add_norm_operators, add_product_operators, add_window_operators,
          add_resize_operators, add_attention_operators, add_recurrent_operators, add_control_operators,
          add_quantising_operators, add_signal_operators, add_fused_operators})
      add_family(all);
    return all;
  }();
  return table;
}

}  // namespace ingot::onnx
