#include "codegen/shape/parse.h"

#include <cctype>
#include <charconv>
#include <cstdlib>
#include <initializer_list>
#include <memory>

#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

constexpr int kDeepestNesting = 200;
constexpr size_t kLongestText = 100'000;

bool is_name_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

Expr parse_number(std::string_view text) {
  const char* begin = std::to_address(text.begin());
  const char* end = begin + text.size();
  int64_t integer = 0;
  if (const auto result = std::from_chars(begin, end, integer); result.ptr == end) {
    require(result.ec == std::errc(), "{} is not a 64-bit number", excerpt(text));
    return integer;
  }
  double real = 0;
  require(std::from_chars(begin, end, real).ptr == end, "{} is not a number", excerpt(text));
  // from_chars gives nothing for a number that overflows, where Python has infinity.
  return Expr::real(std::strtod(std::string(text).c_str(), nullptr));
}

class Parser {
 public:
  Parser(std::string_view text, const NameResolver& resolve) : rest_(text), resolve_(resolve) {}

  Expr parse_all() {
    const Expr result = conditional();
    require(peek() == '\0' && rest_.empty(), "unexpected '{}'", excerpt(rest_));
    return result;
  }

 private:
  using Operators = std::initializer_list<std::pair<std::string_view, const char*>>;

  char peek() {
    while (!rest_.empty() && std::isspace(static_cast<unsigned char>(rest_[0])) != 0) rest_.remove_prefix(1);
    return rest_.empty() ? '\0' : rest_[0];
  }

  bool accept(std::string_view token) {
    peek();
    if (!rest_.starts_with(token)) return false;
    if ((token == "|" && rest_.starts_with("||")) || (token == "&" && rest_.starts_with("&&"))) return false;
    if (is_name_character(token[0]) && rest_.size() > token.size() && is_name_character(rest_[token.size()])) {
      return false;
    }
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) { require(accept(token), "expected '{}' before '{}'", token, excerpt(rest_)); }

  const char* accept_operator(Operators operators) {
    for (const auto& [token, function] : operators) {
      if (accept(token)) return function;
    }
    return nullptr;
  }

  Expr chain(Expr (Parser::*operand)(), Operators operators) {
    Expr left = (this->*operand)();
    while (const char* function = accept_operator(operators)) {
      left = apply_size_function(function, {left, (this->*operand)()});
    }
    return left;
  }

  Expr nested(Expr (Parser::*rule)()) {
    require(++depth_ <= kDeepestNesting, "it nests more than {} levels deep", kDeepestNesting);
    const Expr result = (this->*rule)();
    --depth_;
    return result;
  }

  Expr conditional() {
    const Expr if_true = disjunction();
    if (!accept("if")) return if_true;
    const Expr condition = disjunction();
    expect("else");
    return apply_size_function("Where", {condition, if_true, nested(&Parser::conditional)});
  }

  Expr disjunction() { return chain(&Parser::conjunction, {{"or", "Or"}, {"||", "Or"}}); }
  Expr conjunction() { return chain(&Parser::inversion, {{"and", "And"}, {"&&", "And"}}); }
  Expr inversion() { return accept("not") ? apply_size_function("Not", {nested(&Parser::inversion)}) : comparison(); }

  // Python chains comparisons: a < b <= c.
  Expr comparison() {
    Expr left = bits_or();
    std::optional<Expr> all;
    while (const char* function =
               accept_operator({{"==", "Eq"}, {"!=", "Ne"}, {"<=", "Le"}, {">=", "Ge"}, {"<", "Lt"}, {">", "Gt"}})) {
      const Expr right = bits_or();
      all = both(all.value_or(1), apply_size_function(function, {left, right}));
      left = right;
    }
    return all.value_or(left);
  }

  Expr bits_or() { return chain(&Parser::bits_xor, {{"|", "or_"}}); }
  Expr bits_xor() { return chain(&Parser::bits_and, {{"^", "xor"}}); }
  Expr bits_and() { return chain(&Parser::shift, {{"&", "and_"}}); }
  Expr shift() { return chain(&Parser::sum, {{"<<", "lshift"}, {">>", "rshift"}}); }
  Expr sum() { return chain(&Parser::product, {{"+", "add"}, {"-", "sub"}}); }
  Expr product() { return chain(&Parser::unary, {{"*", "mul"}, {"//", "floordiv"}, {"/", "truediv"}, {"%", "mod"}}); }

  Expr unary() {
    if (accept("-9223372036854775808")) return INT64_MIN;
    if (accept("-")) return -nested(&Parser::unary);
    const Expr base = primary();
    return accept("**") ? apply_size_function("pow", {base, nested(&Parser::unary)}) : base;
  }

  Expr primary() {
    if (accept("(")) {
      const Expr inner = nested(&Parser::conditional);
      expect(")");
      return inner;
    }
    if (std::isdigit(static_cast<unsigned char>(peek())) != 0) return number();
    const std::string name = path();
    if (name == "True" || name == "true") return 1;
    if (name == "False" || name == "false") return 0;
    return accept("(") ? function_call(name) : resolve_(name);
  }

  Expr number() {
    size_t length = 0;
    while (length < rest_.size()) {
      const char c = rest_[length];
      const bool exponent_sign = (c == '-' || c == '+') && (rest_[length - 1] == 'e' || rest_[length - 1] == 'E');
      if (!is_name_character(c) && c != '.' && !exponent_sign) break;
      ++length;
    }
    return parse_number(take(length));
  }

  std::string_view take(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view quoted() {
    const char quote = peek();
    const size_t end = rest_.find(quote, 1);
    require((quote == '\'' || quote == '"') && end != std::string_view::npos, "expected a string before '{}'",
            excerpt(rest_));
    return take(end + 1).substr(1, end - 1);
  }

  std::string path() {
    require(is_name_character(peek()), "expected a number or a name before '{}'", excerpt(rest_));
    std::string name;
    while (!rest_.empty()) {
      if (is_name_character(rest_[0]) || rest_[0] == '.') {
        name += take(1);
      } else if (rest_.starts_with("()")) {
        name += take(2);
      } else if (rest_.starts_with("['") || rest_.starts_with("[\"")) {
        take(1);
        name += fmt::format("['{}']", quoted());
        expect("]");
      } else if (rest_[0] == '[' && rest_.find(']') != std::string_view::npos) {
        name += take(rest_.find(']') + 1);
      } else {
        break;
      }
    }
    return name;
  }

  Expr function_call(const std::string& name) {
    if (name == "Symbol" || (name == "Float" && peek() == '\'')) {
      const std::string_view text = quoted();
      // Keyword arguments follow: assumptions, which the recorded range overrides, or a precision.
      take(rest_.find(')'));
      expect(")");
      return name == "Symbol" ? resolve_(std::string(text)) : apply_size_function("float", {parse_number(text)});
    }
    std::vector<Expr> arguments = {nested(&Parser::conditional)};
    while (accept(",")) arguments.push_back(nested(&Parser::conditional));
    expect(")");
    return apply_size_function(name, arguments);
  }

  std::string_view rest_;
  const NameResolver& resolve_;
  int depth_ = 0;
};

}  // namespace

SizeRanges parse_size_ranges(const std::vector<std::string>& texts) {
  SizeRanges ranges;
  for (const std::string& text : texts) {
    const size_t equals = text.rfind('=');
    const std::vector<std::string> ends = split(text.substr(equals + 1), ':');
    const auto number = [](const std::string& digits) {
      int64_t value = -1;
      const char* end = digits.data() + digits.size();
      return std::from_chars(digits.data(), end, value).ptr == end ? value : -1;
    };
    const Range range{number(ends.front()), number(ends.back())};
    require(equals != std::string::npos && ends.size() <= 2 && 0 <= range.low && range.low <= range.high &&
                range.high < Range::kUnbounded,
            "--size takes NAME=MIN:MAX or NAME=N, and not '{}'", text);
    require(ranges.emplace(text.substr(0, equals), range).second, "--size names '{}' twice", text.substr(0, equals));
  }
  return ranges;
}

Expr parse_expr(std::string_view text, const NameResolver& resolve) {
  require(text.size() <= kLongestText, "an expression is longer than {} characters", kLongestText);
  try {
    return Parser(text, resolve).parse_all();
  } catch (const UserError& error) {
    fail("cannot read the expression \"{}\": {}", excerpt(text), error.what());
  }
}

}  // namespace ingot
