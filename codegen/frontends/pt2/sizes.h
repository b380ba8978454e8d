#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "codegen/frontends/call.h"
#include "codegen/support/json.h"

namespace ingot {

// Turns the export's symbols into the graph's sizes, and its ranges and guards into requirements.
class SizeReader {
 public:
  SizeReader(const Json& program, Graph& graph) : program_(program), graph_(graph) {}

  // Reads a size of an input, and introduces its symbol if that is new. `axis` is -1 for an integer input.
  Expr read_input_size(const Json& size, int input, int axis);

  // An example that is a slice has symbols in its offset and strides. Inputs are dense, so they keep the example's
  // values.
  void read_input_layout(const Json& meta);
  // A serialized SymInt, SymBool or SymFloat.
  Expr read(const Json& size) const;
  TensorType read_type(const Json& meta) const;

  // Takes a lowered result to the export's shape for it, and settles the sizes that were unknown.
  Value fitted(Value x, const TensorType& type);
  // The range that the export found for a number that depends on data.
  Range range_of(Expr unknown) const;
  // From here on, the unknown size has this value.
  void settle(Expr unknown, Expr value);
  // Whether this is only PyTorch's assumption that a size that an operator found is at least 2.
  bool is_assumption(const std::string& assertion) const;
  // What a subgraph settles is forgotten when it ends, since it may be read again.
  void in_scope(const std::function<void()>& body);

  // `input_paths` gives the position of each input under each name that a guard may use for it.
  void add_guards(const std::map<std::string, int>& input_paths, const std::vector<TensorType>& input_types);

 private:
  Expr symbol(const std::string& name) const;

  const Json& program_;
  Graph& graph_;
  std::map<std::string, Expr> symbols_;
  std::map<std::string, Expr> layout_symbols_;
  std::set<std::string> assumed_large_;
};

}  // namespace ingot
