#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

namespace ingot {

// Choices between kernel configurations: those that were measured, and those that a compilation had to make.
struct Tuning {
  struct Choice {
    std::string problem;
    std::vector<std::string> candidates;  // In the cost model's order.
  };

  std::map<std::string, std::string> measured;
  std::vector<Choice> choices;
  std::set<std::string> followed;  // The problems whose measured configuration was chosen.

  // The text of a tuning file; `what` names it in errors.
  static Tuning parse(std::string_view text, const std::string& what);
  std::string text() const;
  // Once a model is lowered: what of the file had no effect, though it seems meant to.
  std::vector<std::string> warnings(const std::string& what) const;

  // The position of the measured candidate, or else 0.
  size_t choose(const std::string& problem, const std::vector<std::string>& candidates);

  template <class Config>
  const Config& choose(const std::string& problem, const std::vector<Config>& configs) {
    std::vector<std::string> names;
    names.reserve(configs.size());
    for (const Config& config : configs) names.push_back(config.name());
    return configs.at(choose(problem, names));
  }
};

}  // namespace ingot
