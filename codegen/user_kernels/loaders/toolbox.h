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

inline bool is_amd(const Target& target) { return target.device->name() == "hip"; }

class Toolbox {
 public:
  // `headers` are the runtime's, which kernels for the host target include.
  Toolbox(CompilerChoices compilers, const EmbeddedFiles& headers)
      : compilers_(std::move(compilers)), headers_(headers) {}

  // A cubin, or for an AMD target a code object.
  std::string compile_source(const Unit& unit, const Target& target);
  std::string assemble_ptx(const std::string& ptx, const Target& target);
  // These two give the JSON that ingot-clang writes.
  std::string list_kernels(const Unit& unit, const Target& target);
  std::string find_hip_edits(const Unit& cuda, const Target& target);
  // A folder like an entry of Triton's cache, for a request that compile_triton.py reads.
  Path compile_triton(const std::string& request);

  // A kernel is loaded once for each launch and target, and each warning is kept once.
  void warn(const std::string& warning);
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  // Files that a command finds in its folder.
  using Files = std::map<std::string, std::string>;

  const Compiler& compiler(const Target& target);
  Command clang_flags(const Unit& unit, const Target& target, Files& files);
  Command hip_flags(const Unit& unit, const Target& target, Files& files);
  std::string run_helper(const Command& mode, const Unit& unit, const Target& target, const Command& flags);
  // Runs `command` in a folder that holds `input`, unless the cache has what it would leave in the file "output".
  std::string run_cached(const Command& command, const std::string& input, const Unit& unit, const std::string& version,
                         const Files& files = {});

  CompilerChoices compilers_;
  const EmbeddedFiles& headers_;
  std::optional<Compiler> compiler_;
  std::vector<std::string> warnings_;
  std::map<std::string, std::string> results_;
  std::map<std::string, ScratchDirectory> triton_results_;
};

// Where `#include "name"` in a file in `folder` leads, among the user's files.
std::optional<Path> find_include(const std::string& name, const Path& folder, const std::vector<Path>& includes);

}  // namespace ingot
