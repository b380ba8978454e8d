#include "codegen/toolchain/compiler.h"

#include <cstdlib>

#include "codegen/support/error.h"
#include "codegen/support/parallel.h"
#include "codegen/support/text.h"
#include "codegen/toolchain/inputs.h"

namespace ingot {
namespace {

// The folder is about to be removed, and the message must point at something.
Path keep_sources(const Path& folder) {
  std::error_code ignored;
  std::string name = (std::filesystem::temp_directory_path(ignored) / "ingot-failed-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr) return folder;
  Path kept = name;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (entry.path().extension() == ".safetensors") continue;
    std::filesystem::copy(entry.path(), kept / entry.path().filename(), std::filesystem::copy_options::recursive,
                          ignored);
  }
  return kept;
}

bool has_preprocessor(const Compilation& job) {
  const Path extension = Path(job.source).extension();
  return extension == ".cu" || extension == ".hip" || extension == ".cpp";
}

// Returns the Make rule that lists what the compiler read.
std::string compile(const Compilation& job, const Path& folder) {
  const std::string rule_file = job.output + ".d";
  Command command = job.command;
  if (has_preprocessor(job)) {
    for (const std::string flag : {"-MD", "-MF", rule_file.c_str()}) command.push_back(job.preprocessor_prefix + flag);
  }
  const ProcessResult result = run_process(command, folder);
  const Path output = folder / job.output;
  if (!result.succeeded || !std::filesystem::exists(output) || std::filesystem::is_empty(output)) {
    const Path kept = keep_sources(folder);
    fail("compiling {} failed\n  command: cd {} && {}\n{}{}", (kept / job.source).string(), shell_text({kept.string()}),
         shell_text(job.command), result.output, result.succeeded ? "the compiler wrote no " + job.output : "");
  }
  if (!std::filesystem::exists(folder / rule_file)) return "";
  std::string rule = read_file(folder / rule_file);
  std::filesystem::remove(folder / rule_file);
  return rule;
}

}  // namespace

Compiler Compiler::at(const Path& path) {
  const ProcessResult result = run_process({path.string(), "--version"});
  require(result.succeeded, "{} --version failed:\n{}", path.string(), result.output);
  return {path, result.output};
}

std::string Compiler::describe() const {
  const std::vector<std::string> lines = split(version, '\n');
  std::string release = lines[0];
  for (const std::string& line : lines) {
    if (line.find(", release ") != std::string::npos) release = line;
  }
  return fmt::format("{} ({})", path.string(), release);
}

Compiler Compiler::for_host() {
  if (const auto named = environment_variable("CXX")) {
    const std::optional<Path> found = find_program(*named);
    if (!found) fail("CXX names '{}', which is not a program", *named);
    return at(*found);
  }
  for (const char* name : {"g++", "c++", "clang++"}) {
    if (const auto found = find_program(name)) return at(*found);
  }
  fail("no C++ compiler was found; install g++, set CXX, or pass --no-build");
}

size_t compile_all(const std::vector<Compilation>& compilations, const Path& folder, const CodeCache& cache,
                   const std::string& label) {
  CompilerInputs inputs(folder);
  std::vector<std::pair<const Compilation*, std::string>> missing;
  for (const Compilation& job : compilations) {
    const std::string key = inputs.key_of(job);
    const std::optional<std::string> entry = cache.find(key);
    if (const auto output = entry ? inputs.output_if_current(*entry) : std::nullopt) {
      write_file(folder / job.output, *output);
    } else {
      missing.emplace_back(&job, key);
    }
  }
  Progress progress(label, missing.size());
  parallel_for(missing.size(), [&](size_t i) {
    const auto& [job, key] = missing[i];
    const std::string rule = compile(*job, folder);
    if (const auto entry = inputs.make_entry(rule, Bytes::map(folder / job->output).view())) cache.store(key, *entry);
    progress.advance();
  });
  if (!missing.empty()) cache.prune(cache.limit());
  return missing.size();
}

}  // namespace ingot
