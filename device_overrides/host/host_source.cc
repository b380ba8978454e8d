// All of a bundle's host kernels share one translation unit, so each user's source gets a namespace and keeps its
// macros.
#include "device_overrides/host/host_source.h"

#include "codegen/support/error.h"
#include "codegen/support/includes.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

// What follows the directive's name, if the line is that directive.
std::optional<std::string> directive(const std::string& line, std::string_view name) {
  const std::string bare = trimmed(line);
  if (!bare.starts_with('#') || !trimmed(bare.substr(1)).starts_with(name)) return std::nullopt;
  return trimmed(trimmed(bare.substr(1)).substr(name.size()));
}

// No macro can turn `extern __shared__ T name[];` into a pointer, nor keep extern "C" names inside a namespace.
std::string for_host_compiler(const std::string& line) {
  constexpr std::string_view kDynamicShared = "extern __shared__";
  const size_t start = line.find(kDynamicShared);
  const size_t brackets = line.find("[]", start);
  if (brackets == std::string::npos) return replace_all(line, "extern \"C\"", "extern \"C++\"");
  std::string declaration =
      trimmed(line.substr(start + kDynamicShared.size(), brackets - start - kDynamicShared.size()));
  for (const char* attribute : {"__align__(", "alignas("}) {
    const size_t at = declaration.find(attribute);
    if (at == std::string::npos) continue;
    size_t end = declaration.find('(', at);
    for (int depth = 1; depth > 0 && ++end < declaration.size();)
      depth += declaration[end] == '(' ? 1 : (declaration[end] == ')' ? -1 : 0);
    declaration.erase(at, end + 1 - at);
  }
  const size_t name = declaration.find_last_of(" \t*") + 1;
  return fmt::format("{}INGOT_DYNAMIC_SHARED({}, {}){}", line.substr(0, start), declaration.substr(name),
                     trimmed(declaration.substr(0, name)), line.substr(brackets + 2));
}

}  // namespace

HostSource::HostSource(const Unit& unit, const Target& target) : prelude_(target.device->kernel_prelude()) {
  for (const std::string& flag : unit.flags) {
    const size_t equals = flag.find('=');
    if (flag.starts_with("-D"))
      add(fmt::format("#define {} {}", flag.substr(2, equals - 2),
                      equals == std::string::npos ? "1" : flag.substr(equals + 1)),
          {}, unit, 0);
  }
  add(unit.text, {}, unit, 0);
}

void HostSource::add(std::string_view text, const Path& file, const Unit& unit, int depth) {
  constexpr int kDeepestInclude = 32;
  constexpr size_t kLargestSource = 1 << 24;
  require(depth <= kDeepestInclude && body_.size() <= kLargestSource, "{} includes itself; give it #pragma once",
          file.string());
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  int number = 0;
  const auto mark_line = [&] {
    body_ += file.empty() ? "" : fmt::format("#line {} {}\n", number + 1, to_string_literal(file.filename().string()));
  };
  mark_line();
  for (const std::string& line : split(replace_all(std::string(text), "\r\n", "\n"), '\n')) {
    ++number;
    if (const auto macro = directive(line, "define")) macros_.insert(macro->substr(0, macro->find_first_of(" \t(\\")));
    const bool is_once = directive(line, "pragma") == "once";
    if (is_once) included_once_.insert(file);
    const std::vector<std::string> names = included_names(line);
    body_ += (names.empty() && !is_once ? for_host_compiler(line) : "") + "\n";
    if (names.empty()) continue;
    const std::optional<Path> local = find_include(names[0], file.parent_path(), unit.includes);
    // host_cuda.h stands in for CUDA's headers.
    if (!local && !names[0].starts_with("cuda")) system_headers_.insert(names[0]);
    if (!local || included_once_.contains(*local)) continue;
    add(read_file(*local), *local, unit, depth + 1);
    mark_line();
  }
}

std::string HostSource::text(const std::string& space, const std::string& ending) const {
  std::string text;
  for (const std::string& header : system_headers_)
    text += fmt::format("#if __has_include(<{0}>)\n#include <{0}>\n#endif\n", header);
  text += fmt::format("#include \"../include/{}\"\n#include \"../include/host_cuda.h\"\n\n", prelude_);
  for (const std::string& macro : macros_) text += fmt::format("#pragma push_macro(\"{}\")\n", macro);
  text += fmt::format("namespace {{\nnamespace ingot_cuda::{} {{\n{}{}\n}}\n}}\n", space, body_, ending);
  for (const std::string& macro : macros_) text += fmt::format("#pragma pop_macro(\"{}\")\n", macro);
  return text;
}

}  // namespace ingot
