#include "codegen/user_kernels/loaders/ttir.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "codegen/support/text.h"
#include "codegen/user_kernels/plan_file/plan_file.h"

namespace ingot {
namespace {

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

std::string between(std::string_view text, std::string_view before, std::string_view any_after) {
  const size_t start = text.find(before);
  if (start == std::string_view::npos) return "";
  text.remove_prefix(start + before.size());
  return std::string(text.substr(0, text.find_first_of(any_after)));
}

// Each %name in the text, without the #1 that picks one of several results.
std::vector<std::string> values_in(std::string_view text) {
  std::vector<std::string> names;
  for (size_t at = 0; (at = text.find('%', at)) != std::string_view::npos; ++at)
    names.push_back(between(text.substr(at), "%", " ,:#()[]"));
  return names;
}

// Such as: %x: !tt.ptr<f16> {tt.divisibility = 16 : i32} loc("x"(#loc))
Parameter parse_argument(const std::string& text) {
  const std::string type = between(text, ": ", " ");
  Parameter parameter;
  if (type.starts_with("!tt.tensordesc") || has(text, "tt.nv_tma_desc")) {
    parameter = tensor_map_parameter();
    const std::string block = between(text, "tensor<", ">,");
    parameter.dtype =
        element_type_named(replace_all(replace_all(block.substr(block.rfind('x') + 1), "si", "i"), "ui", "u"));
    if (!block.empty()) parameter.spelling = fmt::format("tensordesc<{}>", block);
  } else if (type.starts_with("!tt.ptr<")) {
    const std::string element = between(type, "<", ">,");
    const std::optional<Parameter> number = number_named(element);
    // The IR's integers have no sign, and it stores booleans as bytes.
    parameter = pointer_to(number && number->bytes > 1 ? &*number : nullptr, false);
    parameter.spelling = element + "*";
  } else if (const std::optional<Parameter> number = number_named(type)) {
    parameter = *number;
  } else {
    fail("its parameter of type {} is not supported", type);
  }
  parameter.name = between(text, "%", ":");
  const std::string multiple = between(text, "tt.divisibility = ", " ");
  std::from_chars(multiple.data(), multiple.data() + multiple.size(), parameter.multiple_of);
  parameter.has_32_bit_offsets = has(text, "tt.pointer_range = 32");
  require(parameter.multiple_of >= 1 && parameter.multiple_of <= 256, "it assumes a multiple of {}", multiple);
  return parameter;
}

// Follows which parameters each value may point into, as far as the operations that store.
class WriteFinder {
 public:
  explicit WriteFinder(const Signature& signature) {
    for (size_t i = 0; i < signature.size(); ++i) {
      if (signature[i].kind != Parameter::Kind::kNumber) origins_[signature[i].name] = {i};
    }
  }

  void read_line(const std::string& line) {
    const size_t equals = line.starts_with('%') ? line.find(" = ") : std::string::npos;
    const std::string use = equals == std::string::npos ? line : line.substr(equals + 3);
    const std::string operation = use.substr(0, use.find(' '));
    const std::vector<std::string> operands = values_in(use);
    const bool stores = has(operation, "store") || has(operation, "atomic") || has(operation, "descriptor_reduce") ||
                        has(operation, "scatter");
    if (stores && !operands.empty()) {
      is_sure &= !origins_[operands[0]].empty();
      written.insert(origins_[operands[0]].begin(), origins_[operands[0]].end());
    }
    for (const std::string& carried : split(between(use, "iter_args(", ")"), ',')) {
      if (const std::vector<std::string> pair = values_in(carried); pair.size() == 2)
        origins_[pair[0]] = origins_[pair[1]];
    }
    Origins from;
    for (const std::string& operand : operands) from.insert(origins_[operand].begin(), origins_[operand].end());
    if (stores || has(operation, "load") || has(operation, "descriptor_gather")) from.clear();
    // Calls, assembly and pointers that change hands between branches are not followed.
    const bool escapes = operation == "tt.call" || has(operation, "inline_asm") ||
                         has(operation, "extern_elementwise") || operation.starts_with("cf.");
    if (escapes) unsure.insert(from.begin(), from.end());
    if (equals == std::string::npos) return;
    for (const std::string& result : values_in(line.substr(0, equals))) origins_[result] = from;
  }

  std::set<size_t> written;
  std::set<size_t> unsure;
  bool is_sure = true;

 private:
  using Origins = std::set<size_t>;
  std::map<std::string, Origins> origins_;
};

}  // namespace

Signature parse_ttir(std::string_view text) {
  const size_t start = text.find("tt.func public @");
  require(start != std::string_view::npos, "its Triton IR has no kernel");
  std::vector<std::string> lines = split(text.substr(start), '\n');
  const std::string header = trimmed(lines[0].substr(0, lines[0].rfind(" attributes {")));
  Signature signature;
  for (const std::string& argument :
       split_list(split_declarator(header.substr(0, header.rfind(')') + 1)).parameters, true)) {
    signature.push_back(parse_argument(argument));
  }
  WriteFinder finder(signature);
  for (size_t i = 1; i < lines.size() && !has(lines[i], "tt.func "); ++i)
    finder.read_line(trimmed(lines[i].substr(0, lines[i].rfind(" loc("))));
  for (size_t i = 0; i < signature.size(); ++i) {
    using Use = Parameter::Use;
    const bool is_read_only = finder.is_sure && !finder.unsure.contains(i);
    signature[i].use = finder.written.contains(i) ? Use::kWrites : (is_read_only ? Use::kReads : Use::kUnknown);
  }
  return signature;
}

}  // namespace ingot
