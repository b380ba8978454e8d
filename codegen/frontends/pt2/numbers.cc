#include "codegen/frontends/pt2/numbers.h"

#include <algorithm>
#include <map>

#include "codegen/graph/math/elementwise.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {

namespace {

std::optional<ScalarOp> operation_named(std::string name) {
  using enum ScalarOp;
  static const std::map<std::string, ScalarOp> kRenamed = {
      {"truediv", div}, {"floordiv", floor_divide}, {"mod", remainder},
      {"max", maximum}, {"min", minimum},           {"int", trunc},
      {"eq", equal},    {"ne", not_equal},          {"lt", less},
      {"gt", less},     {"le", less_equal},         {"ge", less_equal}};
  name = replace_all(replace_all(name, "_sym_", ""), "sym_", "");
  if (kRenamed.contains(name)) return kRenamed.at(name);
  const auto* found = std::ranges::find(kScalarOps, name, &ScalarOpInfo::name);
  if (found == std::end(kScalarOps) || found->domain == ScalarOpInfo::kInteger) return std::nullopt;
  return static_cast<ScalarOp>(found - std::begin(kScalarOps));
}

}  // namespace

bool is_number_function(const std::string& name) { return operation_named(name).has_value(); }

Value apply_number_function(const std::string& name, const Call& call) {
  Values operands;
  for (const Call::Named& given : call.arguments) operands.push_back(call.as_tensor(given.value, DType::kF64));
  if (name == "sym_float" || name == "pos") return operands.at(0);
  if (name == "gt" || name == "ge") std::ranges::reverse(operands);
  const std::optional<ScalarOp> operation = operation_named(name);
  if (!operation || info(*operation).arity != operands.size())
    fail("this operation on a float that depends on data is not supported; use a tensor");
  return apply(*operation, operands);
}

}  // namespace ingot
