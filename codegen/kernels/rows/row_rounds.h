#pragma once

#include <optional>
#include <vector>

#include "codegen/kernels/builder/group.h"

namespace ingot {

// A node at an index in the variables `row` and `column`.
struct RowElement {
  NodeId node;
  Index index;
};

// What a thread accumulates over its part of a row. The last two are reducers of joint_reduce.h.
struct Partial {
  enum Kind : uint8_t { kPlain, kExpSum, kSpread };

  Kind kind;
  NodeId reduction;
  RowElement element;
};

// A reduction's result: its partial's own, or what the partial gives about a shift.
struct Total {
  NodeId reduction;
  size_t partial;
  std::optional<RowElement> shift = {};
};

// One pass over a row, and one exchange between its threads.
struct Round {
  std::vector<Partial> partials;
  std::vector<Total> totals;
};

// The group's reductions along rows, in order. If `joint`, those that need not wait for each other share a round, and
// so do a maximum and its sum of exponentials, and a mean and its variance.
std::vector<Round> plan_rounds(const Graph& graph, const Group& group, bool joint);

}  // namespace ingot
