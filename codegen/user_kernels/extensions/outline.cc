#include "codegen/user_kernels/extensions/outline.h"

#include <algorithm>
#include <cctype>

namespace ingot {
namespace {

using Kind = Outlined::Kind;

bool is_any(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, text) > 0;
}

bool looks_like_macro(std::string_view word) {
  return is_word(word) && std::ranges::none_of(word, [](unsigned char c) { return std::islower(c) != 0; });
}

// Its brackets are no function's parameters.
bool is_attribute(std::string_view word) {
  return (word.starts_with("__") && word.ends_with("__")) || is_any(word, {"alignas", "decltype", "sizeof"}) ||
         word.find("LAUNCH_BOUNDS") != std::string_view::npos;
}

class Outliner {
 public:
  Outliner(std::span<const Token> tokens, int depth) : tokens_(tokens), depth_(depth) {}

  std::vector<Outlined> run() {
    std::vector<Outlined> all;
    for (size_t at = 0; at < tokens_.size();) {
      const size_t next = past_scope_mark(at);
      at = next > at ? next : at + all.emplace_back(declaration(at)).tokens.size();
    }
    return all;
  }

 private:
  std::string_view text(size_t at) const { return at < tokens_.size() ? tokens_[at].text : ""; }

  size_t past_brackets(size_t at) const {
    for (int open = 0; at < tokens_.size();) {
      open += static_cast<int>(is_any(text(at), {"(", "[", "{"})) - static_cast<int>(is_any(text(at), {")", "]", "}"}));
      ++at;
      if (open == 0) break;
    }
    return at;
  }

  size_t past_angles(size_t at) const {
    for (int open = 0; at < tokens_.size() && text(at) != ";";) {
      open += static_cast<int>(text(at) == "<") - static_cast<int>(text(at) == ">");
      at = past_brackets(at);
      if (open == 0) break;
    }
    return at;
  }

  // What opens or closes a namespace or an extern block, or labels members.
  size_t past_scope_mark(size_t at) const {
    if (is_any(text(at), {"}", ";"})) return at + 1;
    if (is_any(text(at), {"public", "private", "protected"})) return at + 2;
    if (text(at) == "extern" && text(at + 2) == "{") return at + 3;
    size_t end = text(at) == "inline" ? at + 1 : at;
    if (text(end) != "namespace") return at;
    while (is_word(text(end)) || text(end) == "::") ++end;
    return text(end) == "{" ? end + 1 : at;
  }

  // A macro on a line of its own stands for whole declarations, and needs no semicolon.
  size_t past_lone_macro(size_t at) const {
    if (!looks_like_macro(text(at)) || is_attribute(text(at)) || text(at + 1) != "(") return at;
    const size_t end = past_brackets(at + 1);
    const bool goes_on = end < tokens_.size() && (tokens_[end].line == tokens_[end - 1].line || !is_word(text(end)));
    return goes_on && text(end) != "}" ? at : end;
  }

  Outlined declaration(size_t first) const {
    if (const size_t end = past_lone_macro(first); end > first) return {.tokens = tokens_.subspan(first, end - first)};
    size_t at = first;
    while (text(at) == "template" && text(at + 1) == "<") at = past_angles(at + 1);
    const size_t lead = text(at) == "typedef" ? at + 1 : at;
    Outlined found{.kind = is_any(text(lead), {"struct", "class", "union"}) ? Kind::kClass : Kind::kOther};
    const bool may_be_function = !is_any(text(at), {"typedef", "using", "enum", "static_assert"});
    bool is_named = false;
    while (at < tokens_.size() && !is_any(text(at), {";", "}"})) {
      const std::string_view word = text(at);
      const bool opens_parameters = word == "(" && !is_attribute(text(at - 1));
      if (!is_named && may_be_function && (word == "operator" || opens_parameters)) found.kind = Kind::kFunction;
      is_named |=
          found.kind == Kind::kFunction || is_any(word, {"=", "{", ":"}) || (word == "[" && text(at + 1) != "[");
      if (word == "operator") found.name = {};
      if (!is_named && is_word(word) && !is_attribute(word) && word != "final") found.name = word;
      const size_t next = !is_named && word == "<" ? past_angles(at) : past_brackets(at);
      // In a constructor, braces that initialise a member are followed by more.
      const bool is_body = word == "{" && found.kind != Kind::kOther && !is_any(text(next), {",", "{"});
      if (is_body && found.head.empty()) found.head = tokens_.subspan(first, at - first);
      if (is_body && found.kind == Kind::kClass && next > at + 1 && depth_ < kDeepestClass)
        found.members = Outliner(tokens_.subspan(at + 1, next - at - 2), depth_ + 1).run();
      at = next;
      if (is_body && found.kind == Kind::kFunction) break;
    }
    found.tokens = tokens_.subspan(first, std::max(text(at) == ";" ? at + 1 : at, first + 1) - first);
    if (found.head.empty()) found.head = found.tokens;
    return found;
  }

  static constexpr int kDeepestClass = 32;

  std::span<const Token> tokens_;
  int depth_;
};

}  // namespace

std::vector<Outlined> outline(std::span<const Token> tokens) { return Outliner(tokens, 0).run(); }

}  // namespace ingot
