#include "codegen/support/text.h"

#include <algorithm>
#include <array>
#include <cctype>

namespace ingot {
namespace {

bool is_printable_ascii(char c) { return c >= ' ' && c <= '~'; }

}  // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0;;) {
    const size_t end = text.find(separator, start);
    parts.emplace_back(text.substr(start, end - start));
    if (end == std::string_view::npos) return parts;
    start = end + 1;
  }
}

std::string trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  return first == std::string_view::npos ? ""
                                         : std::string(text.substr(first, text.find_last_not_of(kSpace) - first + 1));
}

std::string replace_all(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string to_identifier(std::string_view name) {
  constexpr size_t kLongest = 96;
  std::string identifier;
  for (const char c : name.substr(0, kLongest)) {
    if (is_printable_ascii(c) && std::isalnum(c)) {
      identifier += c;
    } else if (!identifier.empty() && identifier.back() != '_') {
      identifier += '_';
    }
  }
  if (identifier.ends_with('_')) identifier.pop_back();
  return identifier.empty() || std::isdigit(identifier[0]) ? "m" + identifier : identifier;
}

std::string to_string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '?') literal += '\\';
    literal += is_printable_ascii(c) ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return literal + '"';
}

std::string to_comment(std::string_view text) {
  std::string comment(text);
  std::ranges::replace_if(comment, [](char c) { return !is_printable_ascii(c) || c == '\\' || c == '?'; }, '_');
  return replace_all(comment, "*/", "* /");
}

std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 200;
  if (text.size() <= kLongest) return std::string(text);
  size_t end = kLongest;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;  // Not inside a character.
  return std::string(text.substr(0, end)) + "...";
}

std::string human_bytes(int64_t bytes) {
  constexpr std::array kUnits = {"kB", "MB", "GB", "TB"};
  if (bytes < 1000) return fmt::format("{} B", bytes);
  double scaled = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; scaled >= 1000 && unit + 1 < kUnits.size(); ++unit) scaled /= 1000;
  return fmt::format("{:.1f} {}", scaled, kUnits[unit]);
}

void CodeWriter::close(std::string_view suffix) {
  --depth_;
  line("}}{}", suffix);
}

void CodeWriter::lines(std::string_view block) {
  if (block.empty()) return;
  if (block.ends_with('\n')) block.remove_suffix(1);
  for (const std::string& one : split(block, '\n')) {
    if (!one.empty()) text_.append(2 * depth_, ' ');
    text_ += one + '\n';
  }
}

}  // namespace ingot
