#pragma once

#include <set>
#include <string>
#include <string_view>

#include "codegen/user_kernels/toolbox/toolbox.h"

namespace ingot {

// A CUDA source as the host compiler can take it: in a namespace of its own, with its local headers written in.
class HostSource {
 public:
  HostSource(const Unit& unit, const Target& target);
  // `ending` follows the user's code, inside its namespace.
  std::string text(const std::string& space, const std::string& ending) const;

 private:
  void add(std::string_view text, const Path& file, const Unit& unit, int depth);

  std::string prelude_;
  std::string body_;
  std::set<std::string> system_headers_;
  std::set<std::string> macros_;
  std::set<Path> included_once_;
};

}  // namespace ingot
