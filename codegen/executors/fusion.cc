#include "codegen/executors/fusion.h"

#include <algorithm>

#include "codegen/kernels/rows/row_layout.h"
#include "codegen/kernels/rows/rows.h"

namespace ingot {
namespace {

// A node's read of a realized one. The offset is in the reader's axis variables, and unknown if it depends on data.
struct Read {
  NodeId node;
  std::optional<Expr> offset;
  bool operator==(const Read&) const = default;
};

class ReadFinder {
 public:
  ReadFinder(const Graph& graph, const std::vector<bool>& realized) : graph_(graph), realized_(realized) {}

  void visit_inputs(const Node& node, const std::optional<Index>& index) {
    if (const auto* lookup = node.as<op::Gather>())
      looks_up_each_element |= !lookup->index.empty() && mentions(lookup->index.back(), "g0");
    for (size_t i = 0; i < node.inputs.size(); ++i)
      visit(node.inputs[i], index ? index_of_input(node, i, *index) : std::nullopt);
  }

  void visit(NodeId id, const std::optional<Index>& index) {
    if (!seen_.emplace(id, index).second) return;
    if (!realized_[id]) return visit_inputs(graph_[id], index);
    reads.push_back({id, index ? std::optional(flatten(*index, graph_[id].shape)) : std::nullopt});
    if (graph_[id].is<op::Assembly>()) visit_inputs(graph_[id], std::nullopt);
  }

  std::vector<Read> reads;
  bool looks_up_each_element = false;

 private:
  static std::optional<Index> index_of_input(const Node& node, size_t operand, const Index& index) {
    if (const auto* seen = node.as<op::View>()) {
      Index mapped;
      for (const Expr& position : seen->index) mapped.push_back(substitute(position, at_index(index)));
      return mapped;
    }
    const bool in_place = node.is<op::Elementwise, op::Cast, op::Reduce, op::Piece, op::Carried, op::Next>() ||
                          (node.is<op::Gather>() && operand > 0);
    return in_place ? std::optional(index) : std::nullopt;
  }

  const Graph& graph_;
  const std::vector<bool>& realized_;
  std::set<std::pair<NodeId, std::optional<Index>>> seen_;
};

// Where the node sums a dense matrix of floats down its columns: the offset in that matrix of the elements that it
// adds.
std::optional<Expr> summed_down_columns(const Graph& graph, const Node& node) {
  constexpr int64_t kFewestColumns = 16;
  const auto* reduction = node.as<op::Reduce>();
  if (reduction == nullptr || reduction->combine != Combine::kSum || node.dtype != DType::kF32) return std::nullopt;
  const Node& input = graph[node.inputs[0]];
  const auto* seen = input.as<op::View>();
  const int64_t columns = element_count(node.shape).constant().value_or(0);
  if (seen == nullptr || seen->valid != 1 || columns < kFewestColumns || columns > kWidestUnreducedRow)
    return std::nullopt;
  const Expr offset = axis_variables(input.shape).back() * columns + flatten(axis_variables(node.shape), node.shape);
  return provably_equal(flatten(seen->index, graph[input.inputs[0]].shape), offset) ? std::optional(offset)
                                                                                    : std::nullopt;
}

class Fuser {
 public:
  Fuser(const Graph& graph, const Claims& claims, const Target& target, const std::vector<bool>& realized,
        const std::set<NodeId>& unpaired, bool fuse)
      : graph_(graph),
        claims_(claims),
        target_(target),
        realized_(realized),
        unpaired_(unpaired),
        fuse_(fuse),
        users_(graph.users()) {}

  Fusion run() {
    const std::vector<bool> live = graph_.live_nodes();
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!live[id] || !realized_[id] || graph_[id].is<op::Input, op::Weight, op::State, op::Assembly>()) continue;
      const size_t known = fusion_.groups.size();
      if (graph_[id].is<op::Close, op::Exit>()) {
        place_end_of_region(id);
      } else {
        claims_.contains(id) ? place_anchor(id) : place_generated(id);
      }
      if (fusion_.groups.size() > known) fusion_.groups.back().region = graph_[id].region;
    }
    return std::move(fusion_);
  }

 private:
  // A node that is about to be placed. A reduction ranges over its input.
  struct Candidate {
    NodeId id;
    std::optional<Expr> width;
    Expr count;
    Expr position;
    std::vector<Read> reads;
    bool looks_up_each_element = false;
  };

  void record(NodeId id, size_t group, const std::vector<Read>& reads) {
    fusion_.reads.resize(fusion_.groups.size());
    group_of_[id] = group;
    for (const Read& read : reads) {
      if (!is_in(read.node, group)) fusion_.reads[group].insert(read.node);
    }
  }

  bool is_in(NodeId id, size_t group) const { return group_of_.contains(id) && group_of_.at(id) == group; }

  void place_anchor(NodeId id) {
    const Node& node = graph_[id];
    ReadFinder finder(graph_, realized_);
    for (size_t i = 1; i < node.inputs.size(); ++i) finder.visit(node.inputs[i], std::nullopt);
    if (!node.inputs.empty()) {
      if (std::ranges::count(finder.reads, node.inputs[0], &Read::node) > 0) fusion_.reads_own_destination.insert(id);
      finder.visit(node.inputs[0], std::nullopt);
    }
    fusion_.groups.push_back({.anchor = id, .count = element_count(node.shape)});
    record(id, fusion_.groups.size() - 1, finder.reads);
  }

  // What is carried is not read again here: a turn may write over it.
  void place_end_of_region(NodeId id) {
    const Node& node = graph_[id];
    if (node.is<op::Exit>()) return record(id, group_of_.at(node.inputs[0]), {});
    std::vector<Read> reads;
    for (size_t i = node.as<op::Close>()->carried; i < node.inputs.size(); ++i) reads.push_back({node.inputs[i], {}});
    fusion_.groups.push_back({.anchor = id, .count = 1});
    record(id, fusion_.groups.size() - 1, reads);
  }

  void place_generated(NodeId id) {
    const Node& node = graph_[id];
    const bool reduces = node.is<op::Reduce>();
    const Shape& space = reduces ? graph_[node.inputs[0]].shape : node.shape;
    ReadFinder finder(graph_, realized_);
    finder.visit_inputs(node, axis_variables(space));
    const Candidate candidate{id,
                              reduces ? std::optional(space.back()) : std::nullopt,
                              element_count(space),
                              flatten(axis_variables(space), space),
                              finder.reads,
                              finder.looks_up_each_element};

    // Joining only the last group that it reads, or a later one, can never make a cycle.
    std::optional<size_t> last_read;
    for (const Read& read : candidate.reads) {
      if (group_of_.contains(read.node)) last_read = std::max(last_read.value_or(0), group_of_.at(read.node));
    }
    std::vector<Group>& groups = fusion_.groups;
    if (fuse_ && last_read && try_to_join(candidate, *last_read)) return;
    if (fuse_ && !reduces && try_to_delay_a_product(candidate)) return;
    if (fuse_ && reduces && last_reduction_ && repeats_reads(candidate) && try_to_join(candidate, groups.size() - 1))
      return;
    const bool is_lone_reader = reduces && users_[node.inputs[0]].size() == 1;
    if (const std::optional<Expr> offset = fuse_ && is_lone_reader ? summed_down_columns(graph_, node) : std::nullopt) {
      const Candidate sum{id, element_count(node.shape), candidate.count, *offset, candidate.reads};
      if (place_column_sum(sum, last_read)) return;
    }
    const bool after_plain_map = !groups.empty() && !groups.back().anchor && groups.back().row_members.empty();
    if (fuse_ && after_plain_map && !reduces && try_to_join(candidate, groups.size() - 1)) return;
    if (fuse_ && reduces && meets_last_group(candidate) && try_to_join(candidate, groups.size() - 1)) return;
    groups.push_back({.count = candidate.count});
    add_member(candidate, groups.size() - 1, reduces);
    if (reduces) last_reduction_ = candidate;
  }

  // A product that nothing has read yet can wait for the other operands of its epilogue.
  bool try_to_delay_a_product(const Candidate& candidate) {
    for (const Read& read : candidate.reads) {
      if (!group_of_.contains(read.node)) continue;
      const size_t position = group_of_.at(read.node);
      const auto reads_it = [&](const std::set<NodeId>& reads) {
        return std::ranges::any_of(reads, [&](NodeId id) { return is_in(id, position); });
      };
      const auto at = static_cast<ptrdiff_t>(position);
      if (!fusion_.groups[position].anchor || std::any_of(fusion_.reads.begin() + at, fusion_.reads.end(), reads_it) ||
          !try_to_join(candidate, position))
        continue;
      std::rotate(fusion_.groups.begin() + at, fusion_.groups.begin() + at + 1, fusion_.groups.end());
      std::rotate(fusion_.reads.begin() + at, fusion_.reads.begin() + at + 1, fusion_.reads.end());
      for (auto& [id, group] : group_of_)
        group = group == position ? fusion_.groups.size() - 1 : group - (group > position ? 1 : 0);
      return true;
    }
    return false;
  }

  // Whether the last kernel started as a reduction of some of the same elements, in the same order.
  bool repeats_reads(const Candidate& reduction) const {
    const auto is_shared = [&](const Read& read) {
      return read.offset && element_count(graph_[read.node].shape) != 1 &&
             std::ranges::count(last_reduction_->reads, read) > 0;
    };
    return is_in(last_reduction_->id, fusion_.groups.size() - 1) && std::ranges::any_of(reduction.reads, is_shared);
  }

  // Whether later elementwise work needs both this reduction of dense rows and an element of the last kernel, which
  // would have to be stored if the reduction came between them.
  bool meets_last_group(const Candidate& reduction) const {
    constexpr unsigned kReduction = 1;
    constexpr unsigned kGroup = 2;
    const auto is_dense = [&](const Read& read) { return read.offset == reduction.position; };
    if (fusion_.groups.empty() || std::ranges::none_of(reduction.reads, is_dense)) return false;
    const Group& last = fusion_.groups.back();
    if (last.anchor || last.count != reduction.count || last.region != graph_[reduction.id].region) return false;
    std::vector<unsigned> needs(graph_.size());
    for (const NodeId member : element_members(last)) needs[member] = kGroup;
    needs[reduction.id] = kReduction;
    for (NodeId id = last.members.front(); id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      if (!node.is<op::Elementwise, op::Cast, op::View>()) continue;
      for (const NodeId input : node.inputs) needs[id] |= needs[input];
      if (needs[id] == (kReduction | kGroup) && element_count(node.shape) == last.count) return true;
    }
    return false;
  }

  // It joins a kernel that has the same elements at hand anyway. Alone, only a large one repays a second launch.
  bool place_column_sum(const Candidate& sum, std::optional<size_t> last_read) {
    constexpr int64_t kLargeMatrix = 1 << 20;
    std::vector<Group>& groups = fusion_.groups;
    for (size_t position = groups.size(); position-- > last_read.value_or(0);) {
      const auto is_at_hand = [&](const Read& read) {
        return is_in(read.node, position) || fusion_.reads[position].contains(read.node);
      };
      if (std::ranges::none_of(sum.reads, is_at_hand) || !can_take_column_sum(sum, position)) continue;
      add_column_member(sum, position);
      return true;
    }
    if (example_value(sum.count, graph_.sizes) < kLargeMatrix) return false;
    groups.push_back({.count = sum.count});
    add_column_member(sum, groups.size() - 1);
    return true;
  }

  bool can_take_column_sum(const Candidate& sum, size_t position) const {
    constexpr size_t kMostColumnSums = 2;
    const Group& group = fusion_.groups[position];
    if (group.anchor || group.region != graph_[sum.id].region || sum.count == 0 || group.count != sum.count ||
        group.width.value_or(*sum.width) != *sum.width)
      return false;
    if (column_sums_of(graph_, group).size() == kMostColumnSums) return false;
    return (group.row_members.empty() || can_reduce_both_ways(group)) && reads_in_place(sum, position, false, 1);
  }

  bool can_reduce_both_ways(const Group& group) const {
    return can_also_sum_columns(example_value(row_count(graph_, group), graph_.sizes),
                                group.width.value_or(1).range().high, target_);
  }

  void add_column_member(const Candidate& candidate, size_t position) {
    fusion_.groups[position].column_members.push_back(candidate.id);
    add_member(candidate, position, false);
  }

  // Whether it is elementwise work on column sums, for the kernel that finishes them.
  bool follows_column_sums(const Candidate& candidate, size_t position) const {
    const Group& group = fusion_.groups[position];
    if (candidate.width || candidate.count != group.width) return false;
    bool reads_one = false;
    for (const Read& read : candidate.reads) {
      if (!is_in(read.node, position)) continue;
      if (!is_column_member(read.node, group) || !read.offset || !provably_equal(*read.offset, candidate.position))
        return false;
      reads_one = true;
    }
    return reads_one;
  }

  static bool is_column_member(NodeId id, const Group& group) {
    return std::ranges::count(group.column_members, id) > 0;
  }

  void add_member(const Candidate& candidate, size_t position, bool per_row) {
    Group& group = fusion_.groups[position];
    group.members.push_back(candidate.id);
    if (per_row) group.row_members.push_back(candidate.id);
    if (candidate.width) group.width = candidate.width;
    record(candidate.id, position, candidate.reads);
  }

  bool reads_in_place(const Candidate& candidate, size_t position, bool per_row, int anchor_step) const {
    const Group& group = fusion_.groups[position];
    return std::ranges::all_of(candidate.reads, [&](const Read& read) {
      if (!is_in(read.node, position)) return true;
      if (!read.offset || is_column_member(read.node, group)) return false;
      const Expr own = candidate.position;
      const bool holds_pairs =
          group.anchor && anchor_step == 1 && claims_.at(*group.anchor)->epilogue_reach(graph_[*group.anchor]) >= 2;
      if (holds_pairs && provably_equal(*read.offset, neighbour_of(own))) return true;
      if (read.node == group.anchor) {
        return provably_equal(*read.offset, own * anchor_step) ||
               provably_equal(*read.offset, own * anchor_step + anchor_step - 1);
      }
      const bool of_row = std::ranges::count(group.row_members, read.node) > 0;
      if (per_row || !of_row) return of_row == per_row && provably_equal(*read.offset, own);
      return provably_equal(*read.offset, floor_div(own, group.width.value_or(1)));
    });
  }

  bool try_to_join(const Candidate& candidate, size_t position) {
    // A kernel with a block for each row would leave the GPU idle on a few very long rows.
    constexpr int64_t kWidestJoinedRow = 1 << 18;
    constexpr size_t kMostMembers = 32;
    Group& group = fusion_.groups[position];
    if (group.members.size() >= kMostMembers || candidate.count == 0 || group.region != graph_[candidate.id].region)
      return false;
    if (group.anchor && !claims_.contains(*group.anchor)) return false;
    if (group.anchor) return !candidate.width && try_as_epilogue(candidate, position, *group.anchor);
    if (candidate.width && group.width.value_or(*candidate.width) != *candidate.width) return false;
    if (candidate.width && !group.width && example_value(*candidate.width, graph_.sizes) > kWidestJoinedRow)
      return false;
    if (follows_column_sums(candidate, position)) {
      add_column_member(candidate, position);
      return true;
    }
    if (candidate.width && !group.column_members.empty() && !can_reduce_both_ways(group)) return false;
    const bool per_row =
        !group.row_members.empty() && !candidate.width && candidate.count * *group.width == group.count;
    if ((!per_row && candidate.count != group.count) || !reads_in_place(candidate, position, per_row, 1)) return false;
    add_member(candidate, position, per_row || candidate.width);
    return true;
  }

  // An epilogue has too few threads to hide the wait for many loads of single elements.
  bool has_scattered_reads(const Candidate& candidate) const {
    constexpr int64_t kManyElements = 1 << 22;
    const Shape& shape = graph_[candidate.id].shape;
    const auto is_transposed = [&](const Read& read) {
      const auto along = read.offset ? linear_in(*read.offset, axis_name(shape.size() - 1)) : std::nullopt;
      return along && along->slope.range().low > 8 && element_count(graph_[read.node].shape) == candidate.count;
    };
    return example_value(candidate.count, graph_.sizes) >= kManyElements &&
           (candidate.looks_up_each_element || std::ranges::any_of(candidate.reads, is_transposed));
  }

  bool try_as_epilogue(const Candidate& candidate, size_t position, NodeId anchor) {
    Group& group = fusion_.groups[position];
    const int reach = claims_.at(anchor)->epilogue_reach(graph_[anchor]);
    const bool pairs =
        reach >= 2 && group.members.empty() && !unpaired_.contains(anchor) && candidate.count * 2 == group.count;
    if (reach == 0 || (!pairs && candidate.count != group.count) || has_scattered_reads(candidate)) return false;
    const int step = pairs ? 2 : group.anchor_step;
    if (!reads_in_place(candidate, position, false, step)) return false;
    group.anchor_step = step;
    group.count = candidate.count;
    add_member(candidate, position, false);
    return true;
  }

  const Graph& graph_;
  const Claims& claims_;
  const Target& target_;
  const std::vector<bool>& realized_;
  const std::set<NodeId>& unpaired_;
  bool fuse_;
  std::vector<std::vector<NodeId>> users_;
  std::optional<Candidate> last_reduction_;
  Fusion fusion_;
  std::map<NodeId, size_t> group_of_;
};

// What would be stored only for a kernel that sums its columns, and is cheaper to compute there again.
std::set<NodeId> stored_only_for_column_sums(const Graph& graph, const Fusion& fusion) {
  std::set<NodeId> nodes;
  std::set<NodeId> read_by_others;
  for (size_t position = 0; position < fusion.groups.size(); ++position) {
    const Group& group = fusion.groups[position];
    const bool only_sums = !group.members.empty() && group.members == group.column_members;
    (only_sums ? nodes : read_by_others).insert(fusion.reads[position].begin(), fusion.reads[position].end());
  }
  std::erase_if(nodes, [&](NodeId id) { return read_by_others.contains(id) || !graph[id].is<op::Elementwise>(); });
  return nodes;
}

Fusion fuse_realized(const Graph& graph, const Claims& claims, const Target& target, const std::vector<bool>& realized,
                     bool fuse) {
  // An epilogue over pairs cannot also store its anchor, which shows only once every reader is placed.
  for (std::set<NodeId> unpaired;;) {
    Fusion fusion = Fuser(graph, claims, target, realized, unpaired, fuse).run();
    const std::vector<NodeId> roots = graph.roots();
    std::set<NodeId> stored(roots.begin(), roots.end());
    for (const std::set<NodeId>& reads : fusion.reads) stored.insert(reads.begin(), reads.end());
    const size_t known = unpaired.size();
    for (const Group& group : fusion.groups) {
      if (group.anchor && group.anchor_step > 1 && stored.contains(*group.anchor)) unpaired.insert(*group.anchor);
    }
    if (unpaired.size() == known) return fusion;
  }
}

}  // namespace

Fusion fuse_into_groups(const Graph& graph, const Claims& claims, const Target& target, bool fuse) {
  Fusion fusion = fuse_realized(graph, claims, target, choose_realized(graph, claims, fuse, {}), fuse);
  const std::set<NodeId> recomputed = stored_only_for_column_sums(graph, fusion);
  if (recomputed.empty()) return fusion;
  return fuse_realized(graph, claims, target, choose_realized(graph, claims, fuse, recomputed), fuse);
}

}  // namespace ingot
