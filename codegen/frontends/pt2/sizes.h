#pragma once

#include <map>
#include <string>

#include "codegen/frontends/pt2/call.h"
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

  // `input_paths` gives the position of each input under each name that a guard may use for it.
  void add_guards(const std::map<std::string, int>& input_paths, const std::vector<TensorType>& input_types);

 private:
  Expr symbol(const std::string& name) const;

  const Json& program_;
  Graph& graph_;
  std::map<std::string, Expr> symbols_;
  std::map<std::string, Expr> layout_symbols_;
};

// Whether two sizes are equal once every symbol is at least `least`.
bool equal_from(Expr a, Expr b, int64_t least, const std::vector<SizeVariable>& sizes);

}  // namespace ingot
