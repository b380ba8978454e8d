#include "codegen/executors/hand_moments.h"

#include <algorithm>

#include "codegen/executors/few_rows.h"
#include "codegen/kernels/gemm/sharing_epilogue.h"

namespace ingot {
namespace {

constexpr int64_t kRun = 32;

// Where the group only works out statistics from one tensor's moments and from weights: that tensor.
std::optional<NodeId> summarised_rows(const Graph& graph, const Group& group, const std::set<NodeId>& reads) {
  constexpr int64_t kWidestRow = 2048;
  const int64_t width = group.width.value_or(0).constant().value_or(0);
  if (group.anchor || group.members != group.row_members || width == 0 || width % kRun != 0 || width > kWidestRow)
    return std::nullopt;
  const std::optional<Moment> first = moment_of(graph, group.members.at(0));
  const auto is_known = [&](NodeId member) {
    const std::optional<Moment> moment = moment_of(graph, member);
    return moment ? moment->rows == first->rows : graph[member].is<op::Elementwise, op::Cast>();
  };
  const auto is_at_hand = [&](NodeId read) { return read == first->rows || graph[read].is<op::Weight>(); };
  const bool fits = first && std::ranges::all_of(group.members, is_known) && std::ranges::all_of(reads, is_at_hand);
  return fits ? std::optional(first->rows) : std::nullopt;
}

class Hander {
 public:
  Hander(Lowering& lowering, const Claims& claims, const Fusion& fusion)
      : lowering_(lowering), graph_(lowering.graph), claims_(claims), fusion_(fusion) {
    for (const NodeId root : graph_.roots()) roots_.insert(root);
    for (size_t position = 0; position < fusion.groups.size(); ++position) {
      const Group& group = fusion.groups[position];
      if (group.anchor) group_of_[*group.anchor] = position;
      for (const NodeId member : group.members) group_of_[member] = position;
      for (const NodeId read : fusion.reads[position]) last_read_[read] = position;
    }
  }

  bool replace(size_t position) {
    const Group& statistics = fusion_.groups[position];
    const std::optional<NodeId> rows = summarised_rows(graph_, statistics, fusion_.reads[position]);
    if (!rows || !group_of_.contains(*rows) || !graph_[*rows].is<op::Matmul, op::Elementwise, op::Cast>()) return false;
    const std::optional<std::set<BufferId>> results = temporaries_of(statistics);
    const size_t giver = group_of_.at(*rows);
    const size_t taker = first_reader(position);
    if (!results || taker == fusion_.groups.size() || !shares_rows(giver, statistics) ||
        !shares_rows(taker, statistics))
      return false;
    const NodeId maker = fusion_.groups[giver].anchor.value_or(0);
    const NodeId reader = fusion_.groups[taker].anchor.value_or(0);
    const Shape& shape = graph_[maker].shape;
    if (compute_type(graph_[*rows].dtype) != DType::kF32 || shape[1] != statistics.width ||
        fusion_.groups[giver].anchor_step != 1 || lowering_.gives_moments.contains(maker) ||
        lowering_.takes_moments.contains(reader) || !is_only_for_epilogue(reader, statistics) ||
        !reads_only_own_row(lowering_, fusion_.groups[taker], *results))
      return false;
    const BufferId buffer = lowering_.plan.add_buffer({graph_[*rows].origin.name + "_moments",
                                                       Role::kTemporary,
                                                       DType::kF32,
                                                       {floor_div(shape[1], kRun), shape[0], 2}});
    HandedMoments handed{*rows, &statistics, buffer};
    std::ranges::copy_if(statistics.members, std::back_inserter(handed.read_later),
                         [&](NodeId member) { return last_read_[member] > taker; });
    for (const NodeId member : statistics.members) {
      if (moment_of(graph_, member)) lowering_.handed_statistics.insert(member);
    }
    lowering_.gives_moments[maker] = lowering_.takes_moments[reader] = handed;
    return true;
  }

 private:
  // Nothing if it stores anything else.
  std::optional<std::set<BufferId>> temporaries_of(const Group& group) const {
    std::set<BufferId> buffers;
    for (const NodeId member : group.members) {
      if (!lowering_.storage.contains(member)) continue;
      const Buffer& buffer = lowering_.plan.buffers[lowering_.storage.at(member)];
      if (buffer.role != Role::kTemporary || roots_.contains(member)) return std::nullopt;
      buffers.insert(lowering_.storage.at(member));
    }
    return buffers;
  }

  size_t first_reader(size_t position) const {
    const auto is_read = [&](const std::set<NodeId>& reads) {
      return std::ranges::any_of(fusion_.groups[position].members, [&](NodeId id) { return reads.contains(id); });
    };
    const auto after = fusion_.reads.begin() + static_cast<ptrdiff_t>(position) + 1;
    return static_cast<size_t>(std::find_if(after, fusion_.reads.end(), is_read) - fusion_.reads.begin());
  }

  // Whether it is a product of the same rows, with a sharing epilogue at every size.
  bool shares_rows(size_t position, const Group& statistics) const {
    const Group& group = fusion_.groups[position];
    const auto claim = claims_.find(group.anchor.value_or(-1));
    if (claim == claims_.end() || !claim->second->shares_epilogue(graph_, claim->first)) return false;
    const Node& product = graph_[claim->first];
    return product.is<op::Matmul>() && product.shape.size() == 2 && product.shape[0] == row_count(graph_, statistics) &&
           group.region == statistics.region && group.count != 0 &&
           streamed_rows(lowering_, claims_, fusion_, position) == 0;
  }

  bool is_only_for_epilogue(NodeId product, const Group& statistics) const {
    return std::ranges::none_of(claims_.at(product)->needs_in_memory(graph_, product),
                                [&](NodeId operand) { return std::ranges::count(statistics.members, operand) > 0; });
  }

  Lowering& lowering_;
  const Graph& graph_;
  const Claims& claims_;
  const Fusion& fusion_;
  std::map<NodeId, size_t> group_of_, last_read_;
  std::set<NodeId> roots_;
};

}  // namespace

std::set<size_t> hand_moments(Lowering& lowering, const Claims& claims, const Fusion& fusion) {
  Hander hander(lowering, claims, fusion);
  std::set<size_t> replaced;
  for (size_t position = 0; position < fusion.groups.size(); ++position) {
    if (hander.replace(position)) replaced.insert(position);
  }
  return replaced;
}

}  // namespace ingot
