#include "codegen/user_kernels/operators/user_operators.h"

#include <algorithm>

#include "codegen/graph/counts.h"
#include "codegen/kernels/builder/kernel_builder.h"
#include "codegen/support/text.h"
#include "codegen/user_kernels/launches/steps.h"

namespace ingot {
namespace {

std::string file_name(const PlanFile& plan) { return Path(*plan.root.file).filename().string(); }

// A reshape has the same bytes as its source, and needs no copy. Any other view does.
NodeId holder_of(const Graph& graph, NodeId id) {
  const auto* seen = graph[id].as<op::View>();
  if (seen == nullptr || seen->valid != 1) return id;
  const Shape& shape = graph[id].shape;
  const NodeId source = graph[id].inputs[0];
  const bool same_order =
      provably_equal(flatten(seen->index, graph[source].shape), flatten(axis_variables(shape), shape));
  return same_order && element_count(shape) == element_count(graph[source].shape) ? source : id;
}

// The plan's tensors that are results of its operator: the outputs, then what it updates.
std::vector<const Declaration*> results_of(const PlanFile& plan) {
  std::vector<const Declaration*> results = plan.in(Section::kOutputs);
  std::ranges::copy(plan.in(Section::kInout), std::back_inserter(results));
  return results;
}

// An output with a `count` is cut to what the kernels wrote there.
Value output_of(Value site, const Scope& scope, size_t position, const TensorType& recorded) {
  const std::vector<const Declaration*> results = results_of(scope.file());
  const Setting* count = results[position]->setting.find("count");
  if (count == nullptr) return add_node(*site.graph, op::Result{position}, {site}, recorded.dtype, recorded.shape);
  const auto whole = [&](size_t at) {
    const Scope::Tensor& tensor = scope.tensors.at(results[at]->name());
    return add_node(*site.graph, op::Result{at}, {site}, tensor.dtype, tensor.shape);
  };
  const Value room = whole(position);
  const auto axis = static_cast<size_t>(std::ranges::find_if(recorded.shape, is_unknown) - recorded.shape.begin());
  const Value size = whole(std::ranges::find(results, scope.file().find(count->text())) - results.begin());
  return slice(room, axis, 0, add_count(size, room.size(axis)));
}

}  // namespace

UserOperators::UserOperators(const std::vector<std::string>& plans, std::vector<Target> targets, Toolbox& toolbox)
    : targets_(std::move(targets)), toolbox_(toolbox) {
  for (const std::string& path : plans) {
    const PlanFile& plan = plans_.emplace_back(read_plan(path));
    plan.root.expect(!plan.implements.empty(), "a plan for --kernels must say which operator it `implements`");
    // Its result is its argument, which a plan has no way to say.
    const bool is_in_place = plan.implements.starts_with("aten::") && plan.implements.ends_with('_');
    plan.root.at("implements")
        .expect(
            !is_in_place,
            "an in-place built-in cannot be replaced; implement the plain one, and export with run_decompositions()");
    plan.root.expect(!results_of(plan).empty(), "the plan has no [outputs] or [inout]");
    for (const Declaration& declared : plan.declarations) {
      declared.setting.expect(declared.section != Section::kWeights && declared.section != Section::kState,
                              "an operator has no weights or state of its own; have the model pass '{}' as an argument",
                              declared.name());
    }
  }
}

bool UserOperators::implements(const std::string& name) const {
  return std::ranges::count(plans_, name, &PlanFile::implements) > 0;
}

std::optional<Claim> UserOperators::offer(const std::string& name, const Call& call) {
  // A custom operator has nothing to fall back on, so what cannot be proved of it is checked on each run.
  const bool is_custom = !name.starts_with("aten::") && !name.starts_with("prims::");
  Decision& decision = decisions_.emplace_back(Decision{call.graph().current_origin.layer, name, "decomposed", {}});
  for (const PlanFile& plan : plans_) {
    if (plan.implements != name) continue;
    std::variant<Match, std::string> result = match_call(plan, call, is_custom);
    for (const Target& target : targets_) {
      if (const std::optional<std::string> reason = why_unavailable(plan, target))
        result = file_name(plan) + ": " + *reason;
    }
    if (auto* match = std::get_if<Match>(&result)) {
      decision.executor = file_name(plan);
      return claim(std::move(*match), call);
    }
    decision.declined.push_back(last_reasons_[&plan] = std::get<std::string>(result));
  }
  reason_ = "declined by " + join(decision.declined, "; ");
  return std::nullopt;
}

Claim UserOperators::claim(Match match, const Call& call) {
  Graph& graph = call.graph();
  const PlanFile& plan = match.scope.file();
  for (const auto& [condition, reason] : match.requirements) graph.require_at_run_time(condition, reason);
  op::External external{plan.implements, static_cast<int>(sites_.size()), {}};
  for (const Value& operand : match.operands) external.operand_types.push_back(operand.dtype());
  const Value site = add_node(graph, external, match.operands, DType::kU8, {});
  Claim claim;
  size_t position = 0;
  const std::vector<const Declaration*> results = results_of(plan);
  for (const Declaration* result : results) {
    if (result->section == Section::kOutputs) {
      if (!plan.is_count(*result))
        claim.results.push_back(output_of(site, match.scope, position, match.results.at(claim.results.size())));
    } else {
      const auto operand =
          static_cast<int>(std::ranges::find(match.operand_names, result->name()) - match.operand_names.begin());
      const Value old = match.operands.at(operand);
      claim.written[result->name()] = add_node(graph, op::Result{position, operand}, {site}, old.dtype(), old.shape());
    }
    ++position;
  }
  sites_.push_back(std::move(match));
  return claim;
}

std::vector<NodeId> UserOperators::needs_in_memory(const Graph& graph, NodeId id) const {
  std::vector<NodeId> holders;
  for (const NodeId operand : graph[id].inputs) holders.push_back(holder_of(graph, operand));
  return holders;
}

void UserOperators::lower(const Lowering& lowering, const Group& group) const {
  const Graph& graph = lowering.graph;
  const NodeId id = group.anchor.value_or(0);
  const auto* external = graph[id].as<op::External>();
  if (external == nullptr) return;
  Plan& plan = lowering.plan;
  const Match& match = sites_.at(external->site);
  const std::string layer = layer_of(graph, group);
  Scope scope = match.scope;
  for (size_t i = 0; i < match.operand_names.size(); ++i) {
    const NodeId operand = graph[id].inputs[i];
    scope.tensors.at(match.operand_names[i]).buffer =
        lowering.storage.at(lowering.storage.contains(operand) ? operand : holder_of(graph, operand));
  }
  std::map<size_t, BufferId> kept;
  for (const auto& [node, buffer] : lowering.storage) {
    if (graph[node].is<op::Result>() && graph[node].inputs[0] == id)
      kept[graph[node].as<op::Result>()->position] = buffer;
  }
  const std::vector<const Declaration*> results = results_of(scope.file());
  for (size_t i = 0; i < results.size(); ++i) {
    Scope::Tensor& tensor = scope.tensors.at(results[i]->name());
    const BufferId buffer = kept.contains(i)
                                ? kept.at(i)
                                : plan.add_buffer({results[i]->name(), Role::kTemporary, tensor.dtype, tensor.shape});
    if (results[i]->section == Section::kInout && buffer != tensor.buffer)
      plan.launches.emplace_back(copy_launch(plan, tensor.buffer, buffer)).layer = layer;
    tensor.buffer = buffer;
  }
  add_steps(scope, layer.empty() ? external->name : layer, toolbox_, plan);
}

void UserOperators::record_decisions(Plan& plan) const {
  std::erase_if(plan.decisions, [&](const Decision& decision) { return decision.executor == name(); });
  plan.decisions.insert(plan.decisions.begin(), decisions_.begin(), decisions_.end());
}

std::vector<std::string> UserOperators::warnings() const {
  std::vector<std::string> warnings;
  for (const PlanFile& plan : plans_) {
    if (std::ranges::any_of(sites_, [&](const Match& site) { return &site.scope.file() == &plan; })) continue;
    const bool was_offered = std::ranges::count(decisions_, plan.implements, &Decision::operation) > 0;
    const std::string reason =
        was_offered ? "an earlier plan took every use" : fmt::format("the model has no {}", plan.implements);
    warnings.push_back(fmt::format("{} is not used: {}", file_name(plan),
                                   last_reasons_.contains(&plan) ? last_reasons_.at(&plan) : reason));
  }
  return warnings;
}

}  // namespace ingot
