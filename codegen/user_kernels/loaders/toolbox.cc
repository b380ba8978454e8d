#include "codegen/user_kernels/loaders/toolbox.h"

#include <algorithm>

#include "codegen/support/error.h"
#include "codegen/support/hash.h"
#include "codegen/support/includes.h"
#include "codegen/support/text.h"
#include "codegen/toolchain/inputs.h"
#include "device_overrides/hip/rocm.h"

namespace ingot {

const EmbeddedFiles& cuda_on_hip_files();
const EmbeddedFiles& hip_header_files();
const EmbeddedFiles& script_files();

namespace {

namespace fs = std::filesystem;

// Where a compiler may list the files that it read.
constexpr const char* kRuleFile = "output.d";

// The tool is bin/ingot, beside bin/ingot-clang, include/ and lib/clang/. A checkout's launcher names another prefix.
Path tool_folder() { return fs::read_symlink("/proc/self/exe").parent_path(); }
Path prefix() { return environment_variable("INGOT_PREFIX").value_or(tool_folder().parent_path()); }

Path find_helper() {
  const Path helper = environment_variable("INGOT_CLANG").value_or(tool_folder() / "ingot-clang");
  require(find_program(helper).has_value(),
          "reading a kernel's source needs the program ingot-clang, which is not at {}; install it beside ingot or set "
          "INGOT_CLANG, or compile the kernel yourself and give the plan its `binary`",
          helper.string());
  return fs::absolute(*find_program(helper));
}

Path clang_resources() {
  const Path folder = prefix() / "lib/clang/22";
  require(fs::exists(folder / "include/stddef.h"),
          "ingot-clang needs Clang's headers, which are not in {}; set INGOT_PREFIX", folder.string());
  return fs::absolute(folder);
}

void append(Command& command, const Command& more) { command.insert(command.end(), more.begin(), more.end()); }

Unit with_cutlass(Unit unit, const Target& target) {
  if (!is_amd(target) && fs::exists(prefix() / "include/cutlass"))
    unit.includes.push_back(fs::absolute(prefix() / "include"));
  return unit;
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

std::string Toolbox::run_cached(const Command& command, const std::string& input, const Unit& unit,
                                const std::string& version, const Files& files) {
  const std::string request = fmt::format("{}\n{}\n{}\n{}", version, shell_text(command), unit.text,
                                          join(files, "", [](const auto& file) { return content_hash(file.second); }));
  if (const auto known = results_.find(request); known != results_.end()) return known->second;
  std::map<Path, std::string> hashes;
  const bool is_cacheable = hash_includes(unit.text, {}, with_search_variables(unit), hashes);
  std::string material =
      request + join(hashes, "\n", [](const auto& entry) { return entry.first.string() + entry.second; });
  for (const char* variable :
       {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH"}) {
    material += '\n' + environment_variable(variable).value_or("");
  }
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

std::string Toolbox::compile_source(const Unit& own, const Target& target) {
  const Unit unit = with_cutlass(own, target);
  Files files;
  Command command;
  if (is_amd(target)) {
    command = code_object_command(compiler(target).path, target);
    append(command, hip_flags(unit, target, files));
    append(command, {"-w", "-ferror-limit=5", "-o", "output", "kernel.cu"});
  } else {
    command = target.device->compile_command(compiler(target).path, target, "kernel.cu", "output");
    command.emplace_back("--expt-relaxed-constexpr");
  }
  append(command, {"-MD", "-MF", kRuleFile});
  for (const Path& folder : unit.includes) command.push_back("-I" + folder.string());
  append(command, unit.flags);
  return run_cached(command, "kernel.cu", unit, compiler(target).version, files);
}

std::string Toolbox::assemble_ptx(const std::string& ptx, const Target& target) {
  return run_cached(target.device->compile_command(compiler(target).path, target, "kernel.ptx", "output"), "kernel.ptx",
                    {ptx}, compiler(target).version);
}

// HIP's headers are those of the compiler's ROCm, and Ingot's own where it has none.
Command Toolbox::hip_flags(const Unit& unit, const Target& target, Files& files) {
  const std::optional<Path> rocm = find_hip_headers(compiler(target).path);
  for (const auto& [name, text] : cuda_on_hip_files()) files[fmt::format("include/ingot/{}", name)] = text;
  if (!rocm) {
    for (const auto& [name, text] : hip_header_files()) files[fmt::format("include/hip/{}", name)] = text;
    files["include/hip/hip_builtins.cuh"] = target.device->shipped_files().at("hip_builtins.cuh");
  }
  Command flags = {"-isystem", "include"};
  append(flags, hip_header_flags(rocm.value_or("include"), target));
  // Clang's messages still name the user's file, whose lines have not moved.
  for (const auto& [path, text] : unit.replaced) {
    require(path.string().find(';') == std::string::npos, "Clang cannot retarget a file whose path has a semicolon");
    const std::string copy = "retargeted/" + content_hash(text);
    files[copy] = text;
    append(flags, {"-Xclang", "-remap-file", "-Xclang", path.string() + ";" + copy});
  }
  return flags;
}

Command Toolbox::clang_flags(const Unit& unit, const Target& target, Files& files) {
  if (target.device->binary_extension().empty()) {
    for (const auto& [name, text] : target.device->shipped_files()) files[fmt::format("include/{}", name)] = text;
    files["include/scalar_types.h"] = headers_.at("scalar_types.h");
    return {"-xc++", "-DINGOT_READING_KERNELS"};
  }
  if (is_amd(target)) {
    Command flags = hip_language_flags(target);
    flags.emplace_back("-nogpulib");
    append(flags, hip_flags(unit, target, files));
    return flags;
  }
  Path cuda = fs::canonical(compiler(target).path).parent_path().parent_path();
  if (!fs::exists(cuda / "include/cuda.h")) cuda /= "targets/x86_64-linux";
  // Cooperative groups hide clusters from all but nvcc without the macro, and <<<>>> needs the SDK's version.
  return {"-xcuda",
          "--cuda-device-only",
          "--cuda-gpu-arch=" + target.architecture,
          "--cuda-path=" + cuda.string(),
          "-isystem" + (cuda / "include/cccl").string(),
          "-D_CG_CLUSTER_INTRINSICS_AVAILABLE",
          "-nocudalib",
          "-Xclang",
          "-target-sdk-version=12.9"};
}

std::string Toolbox::run_helper(const Command& mode, const Unit& own, const Target& target, const Command& flags) {
  const Path helper = find_helper();
  const Unit unit = with_cutlass(own, target);
  Files files;
  Command command = {helper.string()};
  append(command, mode);
  append(command, {"output", "kernels/kernel.cu", "-std=c++17", "-w", "-ferror-limit=5",
                   "-resource-dir=" + clang_resources().string()});
  for (const Command& more : {clang_flags(unit, target, files), standard_header_flags(), flags}) append(command, more);
  for (const Path& folder : unit.includes) command.push_back("-I" + folder.string());
  const auto changes_meaning = [](const std::string& flag) {
    return flag.starts_with("-std=") || flag.starts_with("-D") || flag.starts_with("-U");
  };
  std::ranges::copy_if(unit.flags, std::back_inserter(command), changes_meaning);

  const bool is_host = target.device->binary_extension().empty();
  const std::string version =
      fmt::format("{} {} {}", fs::file_size(helper), fs::last_write_time(helper).time_since_epoch().count(),
                  is_host ? "" : compiler(target).version);
  return run_cached(command, "kernels/kernel.cu", unit, version, files);
}

std::string Toolbox::list_kernels(const Unit& unit, const Target& target) { return run_helper({}, unit, target, {}); }

// Each piece of PTX may be an error of Clang's, and all of them are to be found.
std::string Toolbox::find_hip_edits(const Unit& cuda, const Target& target) {
  return run_helper({"--retarget"}, cuda, target,
                    {"-DINGOT_RETARGETING", "-include", "ingot/cuda_names.h", "-ferror-limit=50"});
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
