#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "codegen/graph/graph.h"

namespace ingot {

// What --dtype and --keep-f32 ask for.
struct Narrowing {
  DType half;
  // Globs over the names of layers. One that matches a layer also covers those inside it.
  std::vector<std::string> exempt = {};
  // Where entries share state, it has the type that all of them agree on.
  std::set<std::string> wide_states = {};
  std::set<std::string> half_states = {};
};

// What becomes of one float32 node.
struct NodePrecision {
  bool is_half = false;
  // A contraction that multiplies in 16 bits, or a lookup in a table that is stored so.
  bool has_half_operands = false;
  // Why it stays float32, where that is worth telling.
  std::string_view reason = {};
};

// Decides by how each value is made and used; docs/architecture.md has the rules.
std::vector<NodePrecision> choose_precision(const Graph& graph, const Narrowing& narrowing);

// Whether the node only picks or rearranges this operand's elements, so that rounding before or after is the same.
bool only_moves(const Node& node, size_t operand);

// Whether the node lies in a layer that one of the globs names.
bool is_named(const Node& node, const std::vector<std::string>& globs);

}  // namespace ingot
