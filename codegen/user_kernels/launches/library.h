// A plan as a library of its own.
#pragma once

#include "codegen/support/tensor.h"
#include "codegen/user_kernels/plan_file/scope.h"
#include "codegen/user_kernels/toolbox/toolbox.h"

namespace ingot {

// The tensors that [weights] names, under the plan's names for them.
NamedTensors read_plan_weights(const PlanFile& file);

// Adds the library's sizes and the buffers at its boundary to `plan`. It opens no file and runs no compiler.
Scope declare_library(const PlanFile& file, const NamedTensors& weights, Plan& plan);

Plan lower_library(const PlanFile& file, const NamedTensors& weights, const Target& target, Toolbox& toolbox);

}  // namespace ingot
