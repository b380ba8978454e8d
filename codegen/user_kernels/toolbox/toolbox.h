// The programs that turn a user's kernels into binaries and signatures. Their results are cached.
#pragma once

#include <functional>
#include <map>

#include "codegen/support/embedded.h"
#include "codegen/toolchain/compiler.h"
#include "device_overrides/overrides.h"

namespace ingot {

// A translation unit, and how to compile it.
struct Unit {
  std::string text;
  std::vector<Path> includes;
  Command flags;
  // What the compiler reads in place of some of the user's files.
  std::map<Path, std::string> replaced = {};
};

// One run of a program on a unit.
struct Invocation {
  Command arguments;
  // What the program finds in its folder.
  std::map<std::string, std::string> files = {};
  // Whatever else decides the result, such as a compiler's version.
  std::string version = {};
};

class Toolbox {
 public:
  static constexpr const char* kSourceFile = "kernel.cu";

  // `headers` are the runtime's, which kernels for the host target include.
  Toolbox(CompilerChoices compilers, const EmbeddedFiles& headers)
      : compilers_(std::move(compilers)), headers_(headers) {}

  const Compiler& compiler(const Target& target);
  std::string_view runtime_header(std::string_view name) const { return headers_.at(name); }

  // Runs a command in a folder that holds the unit as `input`, unless the cache has what it would leave in "output".
  std::string run_cached(const Invocation& invocation, const std::string& input, const Unit& unit);
  // Likewise for a compiler that reads kSourceFile. It is also given the unit's folders and flags.
  std::string compile(Invocation command, const Unit& unit);
  // Gives the JSON that ingot-clang writes. `clang` has the flags that say how to read the unit.
  std::string run_helper(const Command& mode, Invocation clang, const Unit& unit);
  // A folder like an entry of Triton's cache, for a request that compile_triton.py reads.
  Path compile_triton(const std::string& request);

  // A kernel is loaded once for each launch and target, and each warning is kept once.
  void warn(const std::string& warning);
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  CompilerChoices compilers_;
  const EmbeddedFiles& headers_;
  std::optional<Compiler> compiler_;
  std::vector<std::string> warnings_;
  std::map<std::string, std::string> results_;
  std::map<std::string, ScratchDirectory> triton_results_;
};

// The folder that the tool is installed in, which holds include/ and lib/.
Path tool_prefix();

void append(Command& command, const Command& more);

// Where `#include "name"` in a file in `folder` leads, among the user's files.
std::optional<Path> find_include(const std::string& name, const Path& folder, const std::vector<Path>& includes);

}  // namespace ingot
