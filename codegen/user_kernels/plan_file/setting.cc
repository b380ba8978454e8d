#include "codegen/user_kernels/plan_file/setting.h"

#include <algorithm>
#include <numeric>

#include "codegen/support/text.h"

namespace ingot {
namespace {

// Changes, insertions, removals and swaps of neighbours each count as one.
size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [](char x, char y) {
    return std::tolower(static_cast<unsigned char>(x)) == std::tolower(static_cast<unsigned char>(y));
  };
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      cost[i][j] =
          std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (same(a[i - 1], b[j - 1]) ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}

}  // namespace

std::string suggestion(std::string_view word, const std::vector<std::string>& choices) {
  constexpr size_t kLongestCompared = 64;
  constexpr size_t kMostListed = 24;
  const std::string* best = nullptr;
  size_t best_distance = word.size() / 3 + 1;
  for (const std::string& choice : choices) {
    const bool abbreviates =
        std::min(word.size(), choice.size()) >= 3 && (choice.starts_with(word) || word.starts_with(choice));
    size_t distance =
        edit_distance(word.substr(0, kLongestCompared), std::string_view(choice).substr(0, kLongestCompared));
    if (abbreviates) distance = std::min(distance, word.size() / 3);
    if (distance >= best_distance) continue;
    best = &choice;
    best_distance = distance;
  }
  if (best != nullptr) return fmt::format("; did you mean '{}'?", *best);
  return choices.empty() || choices.size() > kMostListed ? "" : "; the choices are " + join(choices);
}

const std::string& Setting::text() const {
  expect(kind == Kind::kText, "'{}' must be a string in quotes", key);
  return value;
}

const std::string& Setting::expression() const {
  expect(!is_list() && !is_table(), "'{}' must be a number or an expression in quotes", key);
  return value;
}

bool Setting::flag() const {
  expect(kind == Kind::kFlag, "'{}' must be true or false", key);
  return value == "true";
}

const std::vector<Setting>& Setting::entries() const {
  expect(is_table(), "'{}' must be a table", key);
  return children;
}

std::vector<const Setting*> Setting::items() const {
  if (!is_list()) return {this};
  std::vector<const Setting*> all;
  all.reserve(children.size());
  for (const Setting& item : children) all.push_back(&item);
  return all;
}

const Setting* Setting::find(std::string_view name) const {
  const auto found = std::ranges::find(children, name, &Setting::key);
  return is_table() && found != children.end() ? &*found : nullptr;
}

const Setting& Setting::at(std::string_view name) const {
  const Setting* found = find(name);
  if (found == nullptr) refuse("{} needs the key '{}'", key.empty() ? "the plan" : "'" + key + "'", name);
  return *found;
}

std::vector<const Setting*> Setting::items(std::string_view name) const {
  return find(name) != nullptr ? at(name).items() : std::vector<const Setting*>{};
}

const std::vector<Setting>& Setting::entries(std::string_view name) const {
  static const std::vector<Setting> none;
  return find(name) != nullptr ? at(name).entries() : none;
}

void Setting::allow_keys(std::string_view names) const {
  const std::vector<std::string> known = split(names, ' ');
  for (const Setting& entry : entries()) {
    if (std::ranges::count(known, entry.key) > 0) continue;
    entry.refuse("unknown key '{}'{}{}", excerpt(to_comment(entry.key)), key.empty() ? "" : " in '" + key + "'",
                 suggestion(entry.key, known));
  }
}

}  // namespace ingot
