#include "codegen/frontends/pt2/operators/common.h"

#include "codegen/frontends/pt2/alias.h"

namespace ingot {

Value operand(const Call& call, size_t position) { return call.as_tensor(call.at(position), call.result_dtype()); }

Value wide_operand(const Call& call, size_t position) { return to_compute_type(operand(call, position)); }

Value with_part_replaced(Value x, const std::function<Value(Value)>& part, Value values) {
  const Alias whole(x);
  whole.view(part(x), part).write(values);
  return whole.read();
}

}  // namespace ingot
