#pragma once

#include "codegen/frontends/claims.h"
#include "codegen/frontends/onnx/site.h"

namespace ingot::onnx {

// For each kind of node and reason, the nodes that it stops.
using Refusals = std::map<std::string, std::vector<std::string>>;

// Lowers the nodes of one graph: the model's, a branch's or a loop's, or a function's.
class Scope {
 public:
  struct Shared {
    const Model& file;
    Importing& model;
    OperatorClaims* claims;
    Refusals refusals = {};
    int64_t operations = 0;
  };

  explicit Scope(Shared& shared) : shared_(shared), opsets_(shared.file.opsets) {}

  // Inputs that have no initializer take the arguments in order. Nothing is returned if a node was refused.
  std::optional<Items> run(const Body& body, const Items& arguments);

 private:
  Scope nested() const;
  Item find(const std::string& name) const;
  void read(const Operation& operation);
  Items lower(const Operation& operation, const std::string& type);
  Items call_function(const Function& function, const Site& site) const;
  Items call_plan(const std::string& name, const Site& site) const;

  Shared& shared_;
  Opsets opsets_;
  const Scope* outer_ = nullptr;
  int depth_ = 0;
  Attributes of_caller_;
  // What a refused node would have made has no item.
  std::map<std::string, std::optional<Item>> names_;
};

}  // namespace ingot::onnx
