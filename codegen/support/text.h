#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ingot {

template <class Items, class Print>
std::string join(const Items& items, std::string_view separator, Print print) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!std::exchange(first, false)) text += separator;
    text += print(item);
  }
  return text;
}

template <class Items>
std::string join(const Items& items, std::string_view separator = ", ") {
  return join(items, separator, [](const auto& item) { return fmt::format("{}", item); });
}

std::vector<std::string> split(std::string_view text, char separator);
std::string trimmed(std::string_view text);
std::string replace_all(std::string text, std::string_view from, std::string_view to);

// Names from a model are untrusted; these three keep them as text in generated code.
std::string to_identifier(std::string_view name);
std::string to_string_literal(std::string_view text);
std::string to_comment(std::string_view text);

// For a message that quotes what may be huge: its start, and "..." for the rest.
std::string excerpt(std::string_view text);

std::string human_bytes(int64_t bytes);

// Builds indented source text line by line.
class CodeWriter {
 public:
  template <class... Args>
  void line(fmt::format_string<Args...> pattern, Args&&... args) {
    lines(fmt::format(pattern, std::forward<Args>(args)...));
  }

  // Writes "header {" and indents what follows.
  template <class... Args>
  void open(fmt::format_string<Args...> header, Args&&... args) {
    const std::string text = fmt::format(header, std::forward<Args>(args)...);
    lines(text.empty() ? "{" : text + " {");
    ++depth_;
  }

  void close(std::string_view suffix = "");
  void lines(std::string_view block);
  void blank() { text_ += '\n'; }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace ingot
