#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "codegen/graph/moments.h"
#include "codegen/kernels/builder/generated_launches.h"
#include "codegen/kernels/builder/tuning.h"
#include "codegen/plan/plan.h"

namespace ingot {

// The nodes that one kernel computes. Members read each other only in place, so their values pass in registers.
// Any other node that they need is either in memory or computed on the spot.
struct Group {
  // The node whose executor makes the kernel. Without one, the kernel is wholly generated.
  std::optional<NodeId> anchor;
  // In order, without the anchor.
  std::vector<NodeId> members;
  // The elements of each member, other than those with one element per row or column.
  Expr count;
  // Set where the elements form rows of this length, which members reduce or sum the columns of.
  std::optional<Expr> width;
  std::vector<NodeId> row_members;
  // How many neighbouring elements of the anchor make one of a member: 2 for a gated activation.
  int anchor_step = 1;
  // Sums over all the rows, and what is computed from them.
  std::vector<NodeId> column_members = {};
  int region = 0;
};

Expr row_count(const Graph& graph, const Group& group);
// The members with `count` elements.
std::vector<NodeId> element_members(const Group& group);
std::vector<NodeId> column_sums_of(const Graph& graph, const Group& group);

// Where each node that is in memory lives.
using Storage = std::map<NodeId, BufferId>;

// One product's epilogue leaves the moments of these rows in a buffer, and another's makes the statistics from them.
struct HandedMoments {
  NodeId rows;
  const Group* statistics;
  BufferId buffer;
  std::vector<NodeId> read_later = {};  // Those of the statistics that the second product must store.
};

// A scatter whose values are some of a product's columns, and which that product's epilogue does.
struct FoldedScatter {
  // Its columns start and end on multiples of this, so it takes all of a thread's pack or none.
  static constexpr int kLanes = 8;

  NodeId scatter;
  NodeId source;  // The product, or a member of its epilogue.
  Expr first_column;
  Axes row_axes, column_axes;  // Of the values.
};

// What every kernel generator works from and adds to.
struct Lowering {
  const Graph& graph;
  const Storage& storage;
  Plan& plan;
  Tuning& tuning;
  GeneratedLaunches& launches;
  // The 16-bit values that no reader sees rounded. Every other one is rounded for all its readers.
  std::set<NodeId> unrounded = {};
  // By the product.
  std::map<NodeId, HandedMoments> gives_moments = {}, takes_moments = {};
  std::set<NodeId> handed_statistics = {};  // The moments among those groups' members.
  std::map<NodeId, std::vector<FoldedScatter>> takes_scatters = {};

  int64_t example(Expr size) const { return example_value(size, graph.sizes); }
};

int64_t count_stored_element_members(const Lowering& lowering, const Group& group);

// A node as a strided window on the node that holds its elements.
struct StridedSource {
  NodeId node;
  Strided layout;
};
// A node that is not a strided view is its own source.
StridedSource strided_source(const Graph& graph, NodeId id);
StridedSource dense_source(const Graph& graph, NodeId id);
// The node that has these elements dense and in order: the one that a reshape views, or else itself.
NodeId dense_holder(const Graph& graph, NodeId id);

}  // namespace ingot
