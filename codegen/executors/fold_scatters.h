// A write to a key and value cache needs no launch, if the product that makes its values stores them there.
#pragma once

#include "codegen/executors/fusion.h"

namespace ingot {

// Fills in the lowering's `takes_scatters`. Adds to `replaced` the groups that then need no kernel.
void fold_scatters(Lowering& lowering, const Claims& claims, const Fusion& fusion, std::set<size_t>& replaced);

}  // namespace ingot
