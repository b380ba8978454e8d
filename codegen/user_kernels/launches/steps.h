#pragma once

#include "codegen/user_kernels/plan_file/scope.h"
#include "codegen/user_kernels/toolbox/toolbox.h"

namespace ingot {

// Checks the plan's [[launch]] entries and adds them to `plan`, with the temporaries and scratch memory they use.
// The scope's other tensors have their buffers already. `layer` names the launches; if empty, their lines do.
void add_steps(Scope scope, const std::string& layer, Toolbox& toolbox, Plan& plan);

// Launches of Ingot's own kernels, which every target has.
Launch fill_launch(Plan& plan, BufferId buffer, Expr value);
Launch copy_launch(Plan& plan, BufferId from, BufferId to);

// Why the plan cannot run on the target; nothing if it has every kernel in a form for it.
std::optional<std::string> why_unavailable(const PlanFile& file, const Target& target);

}  // namespace ingot
