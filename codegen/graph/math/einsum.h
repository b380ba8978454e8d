// Contractions over labelled axes. Each pair of operands becomes one matrix product.
#pragma once

#include <string>
#include <vector>

#include "codegen/graph/build.h"

namespace ingot {

using Labels = std::vector<int>;

// A tensor with a label for each axis.
struct Labelled {
  Value value;
  Labels labels;

  bool has(int label) const;
  size_t axis(int label) const;
};

Labels joined(std::initializer_list<Labels> groups);
Labels numbered(int first, size_t count);

// The product of the operands, summed over every label that the output lacks.
Value contract(const std::vector<Labelled>& operands, const Labels& output);
Value einsum(const std::string& equation, const Values& operands);
// How many labels the equation's first operand has.
size_t distinct_axes(const std::string& equation, size_t rank);
// Sums over the paired axes.
Value tensordot(Value a, Value b, const Axes& of_a, const Axes& of_b);

}  // namespace ingot
