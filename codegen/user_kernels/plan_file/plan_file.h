// A plan.toml as it is written. Its expressions are still text, since their names get values only when it is used.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/support/files.h"
#include "codegen/user_kernels/plan_file/setting.h"

namespace ingot {

inline constexpr int kPlanFormatVersion = 1;

enum class Section : uint8_t { kInputs, kInout, kScalars, kOutputs, kWeights, kState, kTemporaries };

// A tensor or a scalar, such as x = "f32[rows, cols]".
struct Declaration {
  Section section;
  Setting setting;   // A string, or a table whose `type` is that string.
  std::string type;  // An element type, or a name from [types]. Empty for a list of integers or a fixed value.
  std::optional<std::vector<std::string>> shape;
  // The first axis was written *rows, and stands for any number of an operator's leading axes.
  bool folds = false;

  std::vector<std::string> axes() const { return shape.value_or(std::vector<std::string>{}); }
  const std::string& name() const { return setting.key; }
  bool is_tensor() const { return section != Section::kScalars; }
};

struct PlanFile {
  Path folder;  // Paths in the plan are relative to this.
  Setting root;
  std::string implements;                 // "demo::axpy", or empty.
  std::string overload;                   // Empty where any will do.
  std::vector<Declaration> declarations;  // By section, then as written.

  std::vector<const Declaration*> in(Section section) const;
  const Declaration* find(std::string_view name) const;
  // Whether an output holds another's real size, and so is not a result of the operator.
  bool is_count(const Declaration& output) const;
  // The table of the kernel that a launch names.
  const Setting& kernel_of(const Setting& launch) const;
  // Refuses a path that does not exist.
  Path existing_path(const Setting& setting) const;
};

// Checks the keys, names and types, and opens no file. `path` names the bytes in errors.
PlanFile parse_plan(std::string_view bytes, const Path& path);
PlanFile read_plan(const Path& path);

bool is_identifier(std::string_view text);
// Splits at the commas that are outside all brackets, and trims the parts. With `angles`, < and > are brackets too.
std::vector<std::string> split_list(std::string_view text, bool angles = false);

}  // namespace ingot
