#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/kernels/builder/group.h"

namespace ingot {

// A way to run one kind of node. Executors are asked in priority order, and the first that accepts takes the node.
// A composite that none takes is decomposed, and what is left after them all goes to the fuser.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual std::string name() const = 0;
  virtual bool handles(const Node& node) const = 0;
  // Whether the node's operands are of the kind that it is for. If not, it is passed over with no reason given.
  virtual bool suits(const Graph& /*graph*/, const Node& /*node*/) const { return true; }
  // Why it cannot take a node that it handles; nothing if it can.
  virtual std::optional<std::string> check(const Graph& /*graph*/, NodeId /*id*/, const Target& /*target*/) const {
    return std::nullopt;
  }

  // The nodes that must be in memory first. Other operands may be computed inside the kernel.
  virtual std::vector<NodeId> needs_in_memory(const Graph& /*graph*/, NodeId /*id*/) const { return {}; }
  // The most neighbouring results that one element of fused elementwise work may use; 0 if none can be fused.
  virtual int epilogue_reach(const Node& /*node*/) const { return 0; }
  // Whether it finishes the node with a sharing_epilogue.
  virtual bool shares_epilogue(const Graph& /*graph*/, NodeId /*id*/) const { return false; }
  // Whether few_rows.h may take its products of very few rows.
  virtual bool leaves_few_rows() const { return false; }

  virtual void lower(const Lowering& lowering, const Group& group) const = 0;
};

using Executors = std::vector<const Executor*>;

// With `tf32`, products of f32 may round their operands to 10 bits.
Executors hopper_executors(bool tf32);
Executors warp_executors(bool tf32);
Executors portable_executors();

}  // namespace ingot
