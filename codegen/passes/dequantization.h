// A value that is spelt out from small integers or 8-bit floats, and factors that many of them share.
#pragma once

#include "codegen/graph/rewrite.h"

namespace ingot {

// (levels - zeros) * scales + offsets, where each list is summed or multiplied out. All have the value's shape.
struct Dequantization {
  NodeId source;  // What `levels` views, in the graph that is being copied.
  Value levels;
  Values zeros = {};
  Values scales = {};
  Values divisors = {};
  Values offsets = {};

  Values factors() const;
};

// Its parts are in the rewriter's target.
std::optional<Dequantization> find_dequantization(const Graph& graph, Rewriter& rewriter, NodeId id);

// The longest runs along the last axis, of one length, within which no factor changes.
int64_t group_of(const Dequantization& parts);

}  // namespace ingot
