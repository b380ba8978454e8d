// Proves that a launch's operands fit a kernel's parameters.
#pragma once

#include "codegen/user_kernels/plan_file/operand.h"
#include "codegen/user_kernels/plan_file/signature.h"

namespace ingot {

// A condition on the sizes. It is refused at generation if it cannot hold, and otherwise checked on each run.
struct Obligation {
  Expr condition;
  const Setting* where;
  std::string complaint;
};

struct CheckedArguments {
  std::vector<LaunchArgument> arguments;
  std::vector<std::pair<BufferId, int>> alignments;
  std::vector<Obligation> obligations;
};

// `kernel` names the kernel in errors. A mismatch throws, and names the line, the parameter and both types.
CheckedArguments check_arguments(const Setting& launch, const std::string& kernel, const Signature& signature,
                                 const std::vector<Operand>& operands, const Plan& plan);

}  // namespace ingot
