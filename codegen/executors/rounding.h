#pragma once

#include <set>

#include "codegen/executors/fusion.h"

namespace ingot {

// A 16-bit value is rounded whether it is stored or fused, as in PyTorch. These are the exceptions, which stay float
// for all their readers: a step inside one operator, and what a contraction's epilogue keeps to itself on the way to a
// 16-bit result, whose last bit depends on the order of summation anyway.
std::set<NodeId> find_unrounded(const Graph& graph, const Fusion& fusion, const Storage& storage);

}  // namespace ingot
