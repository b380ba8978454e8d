// Whether a plan fits one use of its operator.
#pragma once

#include <variant>

#include "codegen/frontends/call.h"
#include "codegen/user_kernels/plan_file/scope.h"

namespace ingot {

struct Match {
  // Its tensors have their types and shapes, but no buffers yet.
  Scope scope;
  // The tensor arguments that are present, and the plan's names for them.
  Values operands;
  std::vector<std::string> operand_names;
  // As the model sees them, with no count among them.
  std::vector<TensorType> results;
  // What must hold of the sizes but could not be proved.
  std::vector<Requirement> requirements;
};

// The match, or why there is none. With `may_check_later`, a condition that holds at the exported sizes is enough.
std::variant<Match, std::string> match_call(const PlanFile& file, const Call& call, bool may_check_later);

}  // namespace ingot
