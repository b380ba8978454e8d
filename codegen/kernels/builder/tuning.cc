#include "codegen/kernels/builder/tuning.h"

#include <algorithm>

#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

constexpr std::string_view kFirstLine = "ingot tuning 1";

// Also drops a byte order mark, a carriage return and a comment.
std::string words_of(const std::string& line) {
  std::string plain = replace_all(line.substr(0, line.find('#')), "\xef\xbb\xbf", "");
  std::ranges::replace_if(plain, [](char c) { return c == '\t' || c == '\r'; }, ' ');
  std::vector<std::string> words = split(plain, ' ');
  std::erase(words, "");
  return join(words, " ");
}

}  // namespace

Tuning Tuning::parse(std::string_view text, const std::string& what) {
  Tuning tuning;
  bool started = false;
  int number = 0;
  for (const std::string& raw : split(text, '\n')) {
    const std::string line = words_of(raw);
    ++number;
    if (line.empty()) continue;
    if (!std::exchange(started, true)) {
      require(line == kFirstLine, "{}:{}: expected \"{}\"; this is not a tuning file, or is from a later Ingot", what,
              number, kFirstLine);
      continue;
    }
    const std::vector<std::string> sides = split(line, ':');
    require(sides.size() == 2 && !words_of(sides[1]).empty(), "{}:{}: expected \"problem: configuration\"", what,
            number);
    tuning.measured[words_of(sides[0])] = words_of(sides[1]);
  }
  require(started, "{} is empty", what);
  return tuning;
}

std::string Tuning::text() const {
  std::string text = std::string(kFirstLine) + "\n";
  for (const auto& [problem, configuration] : measured) text += fmt::format("{}: {}\n", problem, configuration);
  return text;
}

size_t Tuning::choose(const std::string& problem, const std::vector<std::string>& candidates) {
  if (std::ranges::count(choices, problem, &Choice::problem) == 0) choices.push_back({problem, candidates});
  const auto found =
      measured.contains(problem) ? std::ranges::find(candidates, measured.at(problem)) : candidates.end();
  return found != candidates.end() ? static_cast<size_t>(found - candidates.begin()) : 0;
}

}  // namespace ingot
