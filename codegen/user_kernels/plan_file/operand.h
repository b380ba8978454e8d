// One entry of a launch's `args`, before it is checked against the kernel's parameter.
#pragma once

#include "codegen/user_kernels/plan_file/scope.h"

namespace ingot {

struct Operand {
  enum class Kind : uint8_t { kNumber, kHostInput, kBuffer, kNull, kStruct, kTensorMap };

  Kind kind = Kind::kNumber;
  const Setting* setting = nullptr;
  std::string name;
  Expr value = 0;              // A number, or how many elements into its buffer a pointer or a map starts.
  std::optional<DType> dtype;  // A plain number has none.
  BufferId buffer = -1;
  bool is_writable = false;
  std::optional<Access> access;  // Where the plan overrides what the parameter says.

  // Of a tensor map, from the outermost axis in.
  Shape shape;
  std::vector<Expr> strides;
  std::vector<int> box;
  int swizzle_bytes = 0;
  bool fill_with_nan = false;

  std::vector<Operand> fields;
  bool fields_are_named = false;

  // For errors: "'x', a tensor of f32".
  std::string description() const;
};

Operand read_operand(const Setting& setting, const Scope& scope);

}  // namespace ingot
