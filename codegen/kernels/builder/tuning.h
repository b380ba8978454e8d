#pragma once

#include <map>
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

  // The text of a tuning file; `what` names it in errors.
  static Tuning parse(std::string_view text, const std::string& what);
  std::string text() const;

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
