#include "codegen/kernels/builder/tuning.h"

#include <algorithm>

#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

constexpr std::string_view kFirstLine = "ingot tuning 1";

// Also drops a byte order mark and a comment.
std::string words_of(const std::string& line) {
  std::string plain = replace_all(line.substr(0, line.find('#')), "\xef\xbb\xbf", "");
  std::ranges::replace(plain, '\t', ' ');
  std::vector<std::string> words = split(plain, ' ');
  std::erase(words, "");
  return join(words, " ");
}

}  // namespace

Tuning Tuning::parse(std::string_view text, const std::string& what) {
  Tuning tuning;
  bool started = false;
  int number = 0;
  for (const std::string& raw : split(replace_all(replace_all(std::string(text), "\r\n", "\n"), "\r", "\n"), '\n')) {
    std::string line = words_of(raw);
    ++number;
    if (line.empty()) continue;
    const bool is_first = !std::exchange(started, true) || line.starts_with("ingot tuning");
    require(!is_first || line == kFirstLine,
            "{}:{}: expected \"{}\"; this is not a tuning file, or is from a later Ingot", what, number, kFirstLine);
    // Where files were joined, the last line of one may run into the first of the next.
    if (line.ends_with(kFirstLine)) line.resize(line.size() - kFirstLine.size());
    if (line.empty()) continue;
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
  if (found == candidates.end()) return 0;
  followed.insert(problem);
  return static_cast<size_t>(found - candidates.begin());
}

std::vector<std::string> Tuning::warnings(const std::string& what) const {
  std::vector<std::string> all;
  for (const auto& [problem, candidates] : choices) {
    if (!measured.contains(problem) || followed.contains(problem)) continue;
    all.push_back(fmt::format("{}: '{}' is no configuration of \"{}\" here, so the cost model chose {}", what,
                              excerpt(measured.at(problem)), problem, candidates.at(0)));
  }
  if (all.empty() && followed.empty()) {
    all.push_back(
        fmt::format("{} has no effect: it names none of this model's problems, which depend on --target and "
                    "--dtype; `ingot inspect --candidates` lists them",
                    what));
  }
  return all;
}

}  // namespace ingot
