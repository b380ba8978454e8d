// The plans given with --kernels. They claim a model's operators at import, and are the executor of what they claim.
#pragma once

#include <deque>

#include "codegen/executors/executor.h"
#include "codegen/frontends/claims.h"
#include "codegen/user_kernels/operators/match.h"
#include "codegen/user_kernels/toolbox/toolbox.h"

namespace ingot {

class UserOperators final : public OperatorClaims, public Executor {
 public:
  // One Graph serves every target, so a plan claims a node only if it can run on them all.
  UserOperators(const std::vector<std::string>& plans, std::vector<Target> targets, Toolbox& toolbox);

  bool implements(const std::string& name) const override;
  std::optional<Claim> offer(const std::string& name, const Call& call) override;
  std::string reason() const override { return reason_; }

  std::string name() const override { return "user_plan"; }
  bool handles(const Node& node) const override { return node.is<op::External, op::Result>(); }
  std::vector<NodeId> needs_in_memory(const Graph& graph, NodeId id) const override;
  void lower(const Lowering& lowering, const Group& group) const override;

  // Puts the plans' choices, and their reasons for declining, in place of this executor's own decisions.
  void record_decisions(Plan& plan) const;
  // One for each plan that claimed nothing.
  std::vector<std::string> warnings() const;

 private:
  Claim claim(Match match, const Call& call);

  std::deque<PlanFile> plans_;
  std::vector<Target> targets_;
  Toolbox& toolbox_;
  std::deque<Match> sites_;
  std::vector<Decision> decisions_;
  std::map<const PlanFile*, std::string> last_reasons_;
  std::string reason_;
};

}  // namespace ingot
