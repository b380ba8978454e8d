// A kernel that only finds the statistics of a product's rows, for another product's epilogue, need not be launched.
#pragma once

#include "codegen/executors/fusion.h"

namespace ingot {

// Has such products give and take the rows' moments, and returns the positions of the groups that they replace.
std::set<size_t> hand_moments(Lowering& lowering, const Claims& claims, const Fusion& fusion);

}  // namespace ingot
