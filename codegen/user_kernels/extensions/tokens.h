// C++ as it is written: no macro is expanded, and no header is needed.
#pragma once

#include <string_view>
#include <vector>

namespace ingot {

// A view of the source. Punctuation comes a character at a time, except for "::" and "<<<".
struct Token {
  std::string_view text;
  int line = 0;
  int conditions = 0;  // How many #if enclose it.
};

struct Directive {
  std::string_view text;
  int line = 0;
  std::vector<Token> tokens;  // After the #.

  bool is(std::string_view name) const { return !tokens.empty() && tokens[0].text == name; }
};

struct Tokens {
  // Where an #if's first branch opens or closes a bracket, the others are left out, so that brackets still match.
  std::vector<Token> code;
  std::vector<Directive> directives;
};

Tokens tokenize(std::string_view source);

bool is_word(std::string_view token);

}  // namespace ingot
