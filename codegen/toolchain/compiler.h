#pragma once

#include <map>
#include <string>
#include <vector>

#include "codegen/support/process.h"
#include "codegen/toolchain/cache.h"

namespace ingot {

// A compiler, with what it says its version is.
struct Compiler {
  Path path;
  std::string version;

  static Compiler at(const Path& path);
  // CXX, else g++, c++ or clang++ from PATH.
  static Compiler for_host();

  // Its path and one line of its version.
  std::string describe() const;
};

// One run of a compiler in a folder, whose paths are all relative to that folder.
struct Compilation {
  Compiler compiler;
  Command command;
  std::string source;
  std::string output;
  // What the command reads besides the source and the headers that it includes.
  std::vector<std::string> other_inputs = {};
  // What goes before a flag that is for the compiler's preprocessor.
  std::string preprocessor_prefix = {};
};

// Runs the compilations that are not in the cache, in parallel, and leaves every output in `folder`.
// Returns how many had to be compiled.
size_t compile_all(const std::vector<Compilation>& compilations, const Path& folder, const CodeCache& cache,
                   const std::string& label);

}  // namespace ingot
