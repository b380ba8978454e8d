// A TOML document whose every value knows its line, so that any later stage can point at it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/support/error.h"

namespace ingot {

// An error that already names its place in the plan.
class PlanError : public UserError {
 public:
  using UserError::UserError;
};

struct Setting {
  enum class Kind : uint8_t { kText, kInteger, kReal, kFlag, kList, kTable };

  Kind kind = Kind::kTable;
  std::string key;                // An item of a list has the list's.
  std::string value;              // Numbers and flags are spelt as expressions spell them.
  std::vector<Setting> children;  // In the order in which they were written.
  std::shared_ptr<const std::string> file;
  int line = 1;

  bool is_table() const { return kind == Kind::kTable; }
  bool is_list() const { return kind == Kind::kList; }

  // These refuse a value of another kind.
  const std::string& text() const;
  const std::string& expression() const;
  bool flag() const;
  const std::vector<Setting>& entries() const;
  // A lone value counts as a list of one.
  std::vector<const Setting*> items() const;

  // Null unless this is a table with that key.
  const Setting* find(std::string_view name) const;
  const Setting& at(std::string_view name) const;
  bool flag(std::string_view name) const { return find(name) != nullptr && at(name).flag(); }
  // Empty where the key is missing.
  std::vector<const Setting*> items(std::string_view name) const;
  const std::vector<Setting>& entries(std::string_view name) const;

  // `names` are separated by spaces.
  void allow_keys(std::string_view names) const;

  std::string place() const { return fmt::format("{}:{}", file != nullptr ? *file : "", line); }

  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) const {
    throw PlanError(place() + ": " + fmt::format(message, std::forward<Args>(args)...));
  }

  template <class... Args>
  void expect(bool condition, fmt::format_string<Args...> message, Args&&... args) const {
    if (!condition) refuse(message, std::forward<Args>(args)...);
  }

  // Runs `action`, and gives this line to any error that has none.
  template <class Action>
  auto blame(Action action) const {
    try {
      return action();
    } catch (const PlanError&) {
      throw;
    } catch (const UserError& error) {
      refuse("{}", error.what());
    }
  }
};

// `file` names the bytes in errors.
Setting parse_settings(std::string_view bytes, const std::string& file);

// "; did you mean 'grid'?" if a choice is close to the word, else the list of choices.
std::string suggestion(std::string_view word, const std::vector<std::string>& choices);

}  // namespace ingot
