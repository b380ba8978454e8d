#include "codegen/user_kernels/toolbox/toolbox.h"

#include <algorithm>

#include "codegen/support/error.h"
#include "codegen/support/hash.h"
#include "codegen/support/includes.h"
#include "codegen/support/text.h"
#include "codegen/toolchain/inputs.h"

namespace ingot {

const EmbeddedFiles& script_files();

namespace {

namespace fs = std::filesystem;

// Where a compiler may list the files that it read.
constexpr const char* kRuleFile = "output.d";

Path tool_folder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

Path find_helper() {
  const Path helper = environment_variable("INGOT_CLANG").value_or(tool_folder() / "ingot-clang");
  require(find_program(helper).has_value(),
          "reading a kernel's source needs the program ingot-clang, which is not at {}; install it beside ingot or set "
          "INGOT_CLANG, or compile the kernel yourself and give the plan its `binary`",
          helper.string());
  return fs::absolute(*find_program(helper));
}

Path clang_resources() {
  const Path folder = tool_prefix() / "lib/clang/22";
  require(fs::exists(folder / "include/stddef.h"),
          "ingot-clang needs Clang's headers, which are not in {}; set INGOT_PREFIX", folder.string());
  return fs::absolute(folder);
}

Unit with_search_variables(Unit unit) {
  for (const char* variable : {"CPATH", "CPLUS_INCLUDE_PATH"}) {
    for (const std::string& folder : split(environment_variable(variable).value_or(""), ':')) {
      if (!folder.empty()) unit.includes.emplace_back(folder);
    }
  }
  return unit;
}

// An #include that names a macro hides what the unit depends on.
bool has_computed_include(std::string_view text) {
  return std::ranges::any_of(split(text, '\n'), [](const std::string& line) {
    const std::string bare = replace_all(replace_all(line, " ", ""), "\t", "");
    return bare.starts_with("#include") && bare.find_first_of("<\"") == std::string::npos;
  });
}

// Returns whether the hashes cover all that the text includes, other than the compiler's own headers.
bool hash_includes(std::string_view text, const Path& folder, const Unit& unit, std::map<Path, std::string>& hashes) {
  bool is_whole = !has_computed_include(text);
  for (const std::string& name : included_names(text)) {
    const std::optional<Path> file = find_include(name, folder, unit.includes);
    if (!file || hashes.contains(*file)) continue;
    const std::string content = read_file(*file);
    hashes[*file] = content_hash(content);
    is_whole &= hash_includes(content, file->parent_path(), unit, hashes);
  }
  return is_whole;
}

// A compiler from conda keeps the C and C++ headers under its own prefix.
Command standard_header_flags() {
  const std::optional<Path> compiler = find_program(environment_variable("CXX").value_or("g++"));
  const Path root = compiler ? fs::absolute(*compiler).parent_path().parent_path() : Path();
  const Path sysroot = root / "x86_64-conda-linux-gnu/sysroot";
  if (!compiler || !fs::exists(sysroot)) return {};
  return {"--gcc-toolchain=" + root.string(), "--sysroot=" + sysroot.string()};
}

}  // namespace

// The tool is bin/ingot, beside bin/ingot-clang, include/ and lib/clang/. A checkout's launcher names another prefix.
Path tool_prefix() { return environment_variable("INGOT_PREFIX").value_or(tool_folder().parent_path()); }

void append(Command& command, const Command& more) { command.insert(command.end(), more.begin(), more.end()); }

std::optional<Path> find_include(const std::string& name, const Path& folder, const std::vector<Path>& includes) {
  std::error_code ignored;
  if ((!folder.empty() || Path(name).is_absolute()) && fs::is_regular_file(folder / name, ignored))
    return fs::canonical(folder / name);
  for (const Path& base : includes) {
    if (fs::is_regular_file(base / name, ignored)) return fs::canonical(base / name);
  }
  return std::nullopt;
}

const Compiler& Toolbox::compiler(const Target& target) {
  if (!compiler_) compiler_ = Compiler::at(fs::absolute(target.device->find_kernel_compiler(compilers_)));
  return *compiler_;
}

std::string Toolbox::run_cached(const Invocation& invocation, const std::string& input, const Unit& unit) {
  const auto& [command, files, version] = invocation;
  const std::string request = fmt::format("{}\n{}\n{}\n{}", version, shell_text(command), unit.text,
                                          join(files, "", [](const auto& file) { return content_hash(file.second); }));
  if (const auto known = results_.find(request); known != results_.end()) return known->second;
  std::map<Path, std::string> hashes;
  const bool is_cacheable = hash_includes(unit.text, {}, with_search_variables(unit), hashes);
  const std::string material =
      request + join(hashes, "\n", [](const auto& entry) { return entry.first.string() + entry.second; });
  const CodeCache cache;
  const std::string key = content_hash(material + kRuleFile);
  const ScratchDirectory scratch;
  write_file(scratch.path() / input, unit.text);
  for (const auto& [name, text] : files) write_file(scratch.path() / name, text);
  CompilerInputs inputs(scratch.path());
  const std::optional<std::string> cached = is_cacheable ? cache.find(key) : std::nullopt;
  if (const auto current = cached ? inputs.output_if_current(*cached) : std::nullopt)
    return results_[request] = *current;

  const ProcessResult result = run_process(command, scratch.path());
  require(result.succeeded && fs::exists(scratch.path() / "output"), "{} failed:\n{}",
          Path(command[0]).filename().string(), result.output);
  const std::string output = read_file(scratch.path() / "output");
  const std::string rule = fs::exists(scratch.path() / kRuleFile) ? read_file(scratch.path() / kRuleFile) : "";
  if (const auto entry = is_cacheable ? inputs.make_entry(rule, output) : std::nullopt) cache.store(key, *entry);
  cache.prune(cache.limit());
  return results_[request] = output;
}

std::string Toolbox::compile(Invocation command, const Unit& unit) {
  append(command.arguments, {"-MD", "-MF", kRuleFile});
  for (const Path& folder : unit.includes) command.arguments.push_back("-I" + folder.string());
  append(command.arguments, unit.flags);
  return run_cached(command, kSourceFile, unit);
}

std::string Toolbox::run_helper(const Command& mode, Invocation clang, const Unit& unit) {
  const Path helper = find_helper();
  Command command = {helper.string()};
  append(command, mode);
  append(command, {"output", "kernels/kernel.cu", "-std=c++17", "-w", "-ferror-limit=5",
                   "-resource-dir=" + clang_resources().string()});
  append(command, clang.arguments);
  append(command, standard_header_flags());
  for (const Path& folder : unit.includes) command.push_back("-I" + folder.string());
  const auto changes_meaning = [](const std::string& flag) {
    return flag.starts_with("-std=") || flag.starts_with("-D") || flag.starts_with("-U");
  };
  std::ranges::copy_if(unit.flags, std::back_inserter(command), changes_meaning);

  const std::string version = fmt::format("{} {} {}", fs::file_size(helper),
                                          fs::last_write_time(helper).time_since_epoch().count(), clang.version);
  return run_cached({command, std::move(clang.files), version}, "kernels/kernel.cu", unit);
}

void Toolbox::warn(const std::string& warning) {
  if (std::ranges::count(warnings_, warning) == 0) warnings_.push_back(warning);
}

// Triton keeps a cache of its own, which knows all that a function depends on.
Path Toolbox::compile_triton(const std::string& request) {
  const auto [entry, is_new] = triton_results_.try_emplace(request);
  const Path folder = entry->second.path();
  if (!is_new) return folder / "entry";
  const std::string name = environment_variable("INGOT_PYTHON").value_or("python3");
  const std::optional<Path> python = find_program(name);
  if (!python)
    fail("a Triton kernel needs Python with Triton installed, but '{}' is not a program; set INGOT_PYTHON", name);
  write_file(folder / "compile_triton.py", script_files().at("compile_triton.py"));
  write_file(folder / "request.json", request);
  const ProcessResult result =
      run_process({python->string(), (folder / "compile_triton.py").string(), folder.string()});
  require(result.succeeded, "{}", result.output.substr(0, result.output.find_last_not_of('\n') + 1));
  return folder / "entry";
}

}  // namespace ingot
