#pragma once

// Branches and loops. Each function calls its body to build the nodes of a region.

#include <functional>

#include "codegen/graph/build.h"

namespace ingot {

// A body takes what the last turn left, and gives what it leaves, in the same types and shapes.
Values repeat(Graph& graph, Expr trips, const Values& initial,
              const std::function<Values(Expr step, const Values&)>& body);

// The last of the values is a boolean scalar, which says whether to take another turn.
Values repeat_while(const Values& initial, const std::function<Values(const Values&)>& body);

Values choose(Value condition, const std::function<Values()>& if_true, const std::function<Values()>& if_false);

// Builds nodes only to see their types and shapes. Nothing of them is kept.
Values probe(Graph& graph, const std::function<Values()>& body);

// A size that stands for each position below `count` in turn.
Expr add_step(Graph& graph, Expr count);

// x[step], and x with that replaced, for a step that is known to lie within the first axis.
Value at_step(Value x, Expr step);
Value with_step(Value x, Expr step, Value slice);

// The value at every step at once, along a new first axis.
Value over_steps(Value x, Expr step, Expr count);

// 64 random bits for each element. Each call draws afresh, in each turn and each run.
Value random_bits(Graph& graph, const Shape& shape);
// Makes the generator state, if anything has been drawn.
void keep_generator(Graph& graph);

}  // namespace ingot
