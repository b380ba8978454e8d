// Exporters compute sizes as small tensors. This works out their elements while importing, as expressions.
#pragma once

#include <map>
#include <optional>

#include "codegen/graph/build.h"

namespace ingot::onnx {

using Elements = std::vector<Expr>;

class KnownElements {
 public:
  // In row-major order. Nothing if the tensor is large, or depends on data.
  const std::optional<Elements>& of(Value x);
  // The tensor itself, or its formula if it has one known element.
  Value simplified(Value x);

 private:
  std::optional<Elements> work_out(Value x);
  std::optional<Expr> element(Value x, const Index& at);
  std::optional<Expr> element_of_input(Value x, size_t input, const Index& at);
  std::optional<Expr> reduced(Value x, Index at);
  std::optional<Expr> gathered(Value x, const Index& at);

  std::map<NodeId, std::optional<Elements>> known_;
};

}  // namespace ingot::onnx
