#include "codegen/emit/spelling.h"

#include <algorithm>

#include "codegen/support/text.h"

namespace ingot {
namespace {

constexpr size_t kWidth = 120;

// A space at which a line may break. Lower ranks lie inside fewer brackets, and follow a comma.
struct Gap {
  size_t position;
  int rank;
};

// Up to the line's comment, whose own space is the last gap and has the rank -1.
std::vector<Gap> gaps_in(std::string_view line) {
  std::vector<Gap> gaps;
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '"') quoted = !quoted;
    if (quoted) {
      i += line[i] == '\\' ? 1 : 0;
    } else if (line.substr(i).starts_with("  //")) {
      gaps.push_back({i, -1});
      break;
    } else if (line[i] == ' ' && i > 0) {
      gaps.push_back({i, 2 * depth + (line[i - 1] == ',' ? 0 : 1)});
    } else {
      depth += static_cast<int>(line[i] == '(' || line[i] == '{') - static_cast<int>(line[i] == ')' || line[i] == '}');
    }
  }
  return gaps;
}

// Appends the text to the last line, and starts new ones at `indent` where it does not fit.
void fill(std::vector<std::string>& lines, std::string_view text, size_t indent) {
  const std::vector<Gap> gaps = gaps_in(text);
  if (gaps.empty() || lines.back().size() + text.size() <= kWidth) {
    lines.back() += text;
    return;
  }
  const int rank = std::ranges::min(gaps, {}, &Gap::rank).rank;
  size_t start = 0;
  const auto add_until = [&](size_t end) {
    const std::string_view item = text.substr(start, end - start);
    const bool is_broken_anyway = indent + item.size() > kWidth && lines.back().size() < kWidth / 3;
    if (start > 0 && lines.back().size() + 1 + item.size() > kWidth && !is_broken_anyway) {
      lines.emplace_back(indent, ' ');
    } else if (start > 0) {
      lines.back() += ' ';
    }
    fill(lines, item, std::min(indent + 2, kWidth / 2));
    start = end + 1;
  };
  for (const Gap& gap : gaps) {
    if (gap.rank == rank) add_until(gap.position);
  }
  add_until(text.size());
}

}  // namespace

std::string braced(const std::vector<std::string>& values) { return "{" + join(values) + "}"; }

std::string cpp_list(const std::vector<Expr>& values) {
  return "{" + join(values, ", ", [](Expr value) { return to_cpp(value, true); }) + "}";
}

std::string type_constant(DType dtype) {
  if (dtype == DType::kBool) return "kBool";
  return "k" + std::string(info(dtype).safetensors_name);
}

std::string wrapped(std::string_view code) {
  std::vector<std::string> lines;
  for (const std::string& line : split(code, '\n')) {
    const size_t indent = line.find_first_not_of(' ');
    if (line.size() <= kWidth || line[indent] == '#' || line[indent] == '/') {
      lines.push_back(line);
      continue;
    }
    std::string_view text = std::string_view(line).substr(indent);
    if (const std::vector<Gap> gaps = gaps_in(text); !gaps.empty() && gaps.back().rank < 0) {
      lines.push_back(std::string(indent, ' ') + std::string(text.substr(gaps.back().position + 2)));
      text = text.substr(0, gaps.back().position);
    }
    lines.emplace_back(indent, ' ');
    fill(lines, text, indent + 4);
  }
  return join(lines, "\n");
}

}  // namespace ingot
