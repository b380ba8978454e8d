#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "codegen/frontends/claims.h"
#include "codegen/frontends/pt2/alias.h"
#include "codegen/frontends/pt2/operator_table.h"
#include "codegen/frontends/pt2/sizes.h"

namespace ingot {

// Everything that stops a model from compiling: each reason, and the layers where it arose.
using Refusals = std::map<std::string, std::vector<std::string>>;

// Lowers the nodes of one exported graph: the model's own, or one inside a wrapper.
class BodyReader {
 public:
  // The result of a refused node is Unknown, and so is all that is computed from it.
  struct Unknown {};
  // A result that only training needs, which is refused if it is ever used.
  struct Omitted {
    std::string operation;
  };
  using Binding = std::variant<Unknown, Omitted, Alias, Expr>;

  BodyReader(const Json& body, Graph& graph, SizeReader& sizes, Refusals& refusals, OperatorClaims* claims)
      : body_(body), graph_(graph), sizes_(sizes), refusals_(refusals), claims_(claims) {}

  void bind(const std::string& name, const Binding& value) { bindings_.insert_or_assign(name, value); }
  void read_nodes();
  // The present value of a serialized argument.
  Argument argument(const Json& serialized) const;

 private:
  void read_node(const Json& node);
  // Whether one of the user's plans took the node.
  bool read_claimed(const Json& node);
  void read_functionalized(const Json& node, const std::string& name, const std::string& overload);
  void read_wrapper(const Json& node);
  void read_size_node(const Json& node);
  void read_operator(const Json& node, const std::string& name, const std::string& overload);
  void read_item(const Json& node);
  void bind_result(const Json& serialized, const Values& values, size_t& next);
  void bind_results(const Json& serialized_list, const Values& values);

  // body_control.cc
  bool read_control(const Json& node, const std::string& name);
  Values read_subgraph(const Json& argument, const Values& operands) const;
  Values operands_in(const Json& serialized) const;
  Values read_scan(const Json& node, const Values& initial, const Values& slices, const Values& others) const;
  void read_batching(const Json& node, const std::string& name);

  std::string widen_to_storage(Call& call, const std::string& argument) const;
  Call make_call(const Json& node, const std::string& overload) const;
  const Binding& binding(const std::string& name) const;
  Expr symbolic(const Json& serialized) const;
  std::optional<TensorType> recorded_type(const std::string& name) const;

  const Json& body_;
  Graph& graph_;
  SizeReader& sizes_;
  Refusals& refusals_;
  OperatorClaims* claims_;
  Origin::Precision precision_ = Origin::kByUse;
  std::map<std::string, Binding> bindings_;
  // For each view, the tensor whose storage it shares.
  std::map<std::string, std::string> bases_;

  // A vmap that has begun. Its body is built for one step, and then widened to them all.
  struct Batching {
    Expr step;
    Expr count;
    bool draws_apart;
    std::optional<NodeId> draws;
    std::vector<Alias> slices = {};
  };
  std::vector<Batching> batchings_;
};

// The names in a serialized argument or result: one for a tensor or a size, several for a list, "" for anything else.
std::vector<std::string> names_in(const Json& serialized);

// The export writes a union as an object with one key.
std::pair<const std::string&, const Json&> kind_and_value(const Json& serialized, std::string_view what);

}  // namespace ingot
