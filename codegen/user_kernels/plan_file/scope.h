// What the names in a plan stand for, in one library or at one use of an operator.
#pragma once

#include <map>
#include <set>

#include "codegen/plan/plan.h"
#include "codegen/user_kernels/plan_file/plan_file.h"

namespace ingot {

class Scope {
 public:
  struct Tensor {
    DType dtype;
    Shape shape;  // As the plan sees it; its buffer may have other axes.
    BufferId buffer = -1;
    bool is_writable = false;
    bool is_absent = false;
  };
  struct Number {
    // Nothing where only a kernel can see the value.
    std::optional<Expr> value;
    std::optional<DType> dtype;
    BufferId host_input = -1;
  };

  explicit Scope(const PlanFile& file) : file_(&file) {}

  std::map<std::string, Tensor> tensors;
  std::map<std::string, Number> numbers;
  std::map<std::string, DType> types;
  // Conditions that each run checks.
  std::vector<Expr> assumptions;

  const PlanFile& file() const { return *file_; }
  // Whether the text is a name that nothing has taken, and so can become a size.
  bool is_new_name(const std::string& text) const;

  // Errors name the line of `where`.
  Expr evaluate(const std::string& text, const Setting& where) const;
  Expr integer(const std::string& text, const Setting& where) const;
  Expr evaluate(const Setting& setting) const { return evaluate(setting.expression(), setting); }
  Expr integer(const Setting& setting) const { return integer(setting.expression(), setting); }
  int64_t fixed(const Setting& setting, int64_t least, int64_t most) const;
  // 1 where each of the table's `when` holds, else 0.
  Expr condition(const Setting& table) const;
  Expr truth(const Setting& condition) const;
  bool divides(int64_t divisor, Expr value) const;

  DType dtype_of(const Declaration& declared) const;
  Shape shape_of(const Declaration& declared) const;
  // Replaces each {NAME} by a type as `type_names` or else CUDA spells it, and each {expression} by its value.
  std::string interpolate(const Setting& setting, const std::map<DType, std::string>& type_names) const;

 private:
  Expr resolve(const std::string& name) const;
  Expr resolve_let(const Setting& definition) const;

  const PlanFile* file_;
  mutable std::map<std::string, Expr> lets_;
  mutable std::set<std::string> unfinished_lets_;
};

std::vector<Expr> dense_strides(const Shape& shape);
// The value of an expression that is a fixed number.
std::optional<double> fixed_value(Expr value);

}  // namespace ingot
