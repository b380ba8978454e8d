// Prints docs/operators.md.
#include "codegen/frontends/onnx/operator_table.h"
#include "codegen/frontends/pt2/operator_table.h"
#include "codegen/support/text.h"

namespace {

constexpr const char* kIntroduction = R"(# Operators

Ingot lowers these {} ATen operators. Each name covers its overloads, its in-place form (`add_`), its `out=` form and,
for a view, its copying form (`view_copy`). `item`, `cond`, `while_loop`, `scan`, `map` and `vmap` work too. A call
with an argument that Ingot does not handle is refused; [models.md](models.md) lists the refusals and the limits.

This page is generated: `tools/bazel run //tests/frontends/operator_docs > docs/operators.md`.

| Family | Operators |
|---|---|
)";

}  // namespace

int main() {
  const auto& operators = ingot::OperatorTable::instance().entries();
  std::map<std::string_view, std::vector<std::string>> by_family;
  for (const auto& [name, entry] : operators) by_family[entry.family].push_back("`" + name + "`");
  fmt::print(kIntroduction, operators.size());
  for (const auto& [family, names] : by_family) fmt::print("| {} | {} |\n", family, ingot::join(names));
  std::map<std::string, std::vector<std::string>> by_domain;
  for (const auto& [name, lowering] : ingot::onnx::OperatorTable::instance().entries()) {
    const size_t dot = name.rfind('.');
    by_domain[dot == std::string::npos ? "ai.onnx" : name.substr(0, dot)].push_back("`" + name.substr(dot + 1) + "`");
  }
  fmt::print("\n## ONNX\n\n| Domain | Operators |\n|---|---|\n");
  for (const auto& [domain, names] : by_domain) fmt::print("| {} | {} |\n", domain, ingot::join(names));
}
