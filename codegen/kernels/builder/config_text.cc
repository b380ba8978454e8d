#include "codegen/kernels/builder/config_text.h"

#include "codegen/support/text.h"

namespace ingot {

std::string config_struct(DType element, const std::vector<std::pair<std::string, std::variant<int, bool>>>& constants,
                          const std::vector<std::pair<std::string, DType>>& more_types) {
  CodeWriter out;
  out.open("struct Config");
  out.line("using Element = {};", info(element).kernel_type);
  for (const auto& [name, type] : more_types) out.line("using {} = {};", name, info(type).kernel_type);
  for (const auto& [name, value] : constants) {
    std::visit(
        [&](auto number) {
          out.line("static constexpr {} {} = {};", value.index() == 0 ? "int" : "bool", name, number);
        },
        value);
  }
  out.close(";");
  return out.text();
}

std::string wgmma_widths(const std::set<int>& widths) {
  CodeWriter out;
  for (const int width : widths) out.line("INGOT_WGMMA_{}", width);
  return out.text();
}

std::string local_config(DType element, const std::vector<std::pair<std::string, int>>& constants,
                         std::string_view name) {
  CodeWriter out;
  out.open("struct {}", name);
  out.line("using Element = {};", info(element).kernel_type);
  out.open("enum : int");
  for (const auto& [constant, value] : constants) out.line("{} = {},", constant, value);
  out.close(";");
  out.close(";");
  return out.text();
}

}  // namespace ingot
