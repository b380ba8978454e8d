// How operators that were written for real tensors take complex ones.
#pragma once

#include "codegen/frontends/pt2/operator_table.h"

namespace ingot {

// The operator itself, unless the call has a complex argument or result. Throws if it then has no form.
Operator form_for(const std::string& name, const Operator& real_form, const Call& call);

}  // namespace ingot
