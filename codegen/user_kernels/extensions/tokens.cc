#include "codegen/user_kernels/extensions/tokens.h"

#include <algorithm>
#include <cctype>
#include <string>

namespace ingot {
namespace {

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$'; }

size_t past(std::string_view text, std::string_view end, size_t from) {
  const size_t at = text.find(end, from);
  return at == std::string_view::npos ? text.size() : at + end.size();
}

// Up to the first of `stops` that no backslash precedes.
size_t unescaped(std::string_view text, std::string_view stops) {
  size_t at = 1;
  while (at < text.size() && stops.find(text[at]) == std::string_view::npos) at += text[at] == '\\' ? 2 : 1;
  return std::min(at, text.size());
}

// Of the white space or the comment that the text starts with. The end of a line is neither.
size_t gap_length(std::string_view text) {
  if (text.starts_with("\\\n")) return 2;
  if (text.starts_with("//")) return unescaped(text, "\n");
  if (text.starts_with("/*")) return past(text, "*/", 2);
  return text[0] != '\n' && std::isspace(static_cast<unsigned char>(text[0])) != 0 ? 1 : 0;
}

size_t token_length(std::string_view text) {
  if (text[0] == '"' || text[0] == '\'') {
    const size_t end = unescaped(text, std::string{text[0], '\n'});
    return end < text.size() && text[end] == text[0] ? end + 1 : end;
  }
  if (!is_word_character(text[0])) return text.starts_with("<<<") ? 3 : (text.starts_with("::") ? 2 : 1);
  const bool is_number = !is_word(text);
  size_t end = 1;
  while (end < text.size() && (is_word_character(text[end]) || (is_number && text[end] == '\''))) ++end;
  if (end > 3 || !text.substr(end - 1).starts_with("R\"")) return end;
  const size_t open = past(text, "(", end);
  return past(text, ")" + std::string(text.substr(end + 1, std::max(open, end + 2) - end - 2)) + '"', open);
}

class Conditions {
 public:
  void follow(const Directive& directive) {
    if (directive.is("if") || directive.is("ifdef") || directive.is("ifndef")) open_.push_back({depth_, false});
    if (open_.empty()) return;
    if (directive.is("else") || directive.is("elif")) open_.back().is_left_out |= depth_ != open_.back().depth;
    if (directive.is("endif")) open_.pop_back();
  }

  void add(Token token, std::vector<Token>& code) {
    if (std::ranges::any_of(open_, &Condition::is_left_out)) return;
    depth_ += static_cast<int>(token.text == "{" || token.text == "(") -
              static_cast<int>(token.text == "}" || token.text == ")");
    token.conditions = static_cast<int>(open_.size());
    code.push_back(token);
  }

 private:
  struct Condition {
    int depth;
    bool is_left_out;
  };

  std::vector<Condition> open_;
  int depth_ = 0;
};

}  // namespace

bool is_word(std::string_view token) {
  return !token.empty() && is_word_character(token[0]) && std::isdigit(static_cast<unsigned char>(token[0])) == 0;
}

Tokens tokenize(std::string_view source) {
  Tokens tokens;
  Conditions conditions;
  Directive* directive = nullptr;
  int line = 1;
  while (!source.empty()) {
    const size_t gap = gap_length(source);
    const std::string_view text = source.substr(0, gap > 0 ? gap : token_length(source));
    if (text == "\n") {
      if (directive != nullptr) conditions.follow(*directive);
      directive = nullptr;
    } else if (directive != nullptr) {
      directive->text = {directive->text.data(), directive->text.size() + text.size()};
      if (gap == 0) directive->tokens.push_back({text, line});
    } else if (text == "#") {
      directive = &tokens.directives.emplace_back(Directive{text, line});
    } else if (gap == 0) {
      conditions.add({text, line}, tokens.code);
    }
    line += static_cast<int>(std::ranges::count(text, '\n'));
    source.remove_prefix(text.size());
  }
  return tokens;
}

}  // namespace ingot
