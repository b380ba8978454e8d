#pragma once

#include <clang/Basic/SourceManager.h>
#include <llvm/Support/JSON.h>

#include <map>
#include <set>

namespace ingot {

// Replacements in the user's files. A token that came out of a macro is replaced where it is written.
class SourceEdits {
 public:
  explicit SourceEdits(const clang::SourceManager& sources) : sources_(sources) {}

  // Whether the token is written in a file of the user's, rather than in a system header or by pasting.
  bool is_users(clang::SourceLocation token) const;

  void replace(clang::SourceLocation token, size_t length, std::string text);
  // Overrules any replacement of the token, since one piece of a macro may mean several things.
  void keep(clang::SourceLocation token);
  bool is_replaced(clang::SourceLocation token) const;

  // The file and the line where the user wrote the token, or else the macro call that made it.
  using Line = std::pair<std::string, unsigned>;
  Line line_of(clang::SourceLocation token) const;

  llvm::json::Array to_json() const;

 private:
  // A file that is included twice has two sets of locations, but one path.
  using Place = std::pair<std::string, unsigned>;
  Place place_of(clang::SourceLocation token) const;

  const clang::SourceManager& sources_;
  std::map<Place, std::pair<size_t, std::string>> replacements_;
  std::set<Place> kept_;
};

}  // namespace ingot
