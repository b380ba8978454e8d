#include "device_overrides/hip/source_commands.h"

#include "codegen/support/error.h"
#include "codegen/support/hash.h"
#include "device_overrides/hip/rocm.h"

namespace ingot {

const EmbeddedFiles& cuda_on_hip_files();
const EmbeddedFiles& hip_header_files();

namespace {

// HIP's headers are those of the compiler's ROCm, and Ingot's own where it has none.
Invocation with_headers(Command arguments, const Unit& unit, const Target& target, const Compiler& compiler) {
  const std::optional<Path> rocm = find_hip_headers(compiler.path);
  std::map<std::string, std::string> files;
  for (const auto& [name, text] : cuda_on_hip_files()) files[fmt::format("include/ingot/{}", name)] = text;
  if (!rocm) {
    for (const auto& [name, text] : hip_header_files()) files[fmt::format("include/hip/{}", name)] = text;
    files["include/hip/hip_builtins.cuh"] = target.device->shipped_files().at("hip_builtins.cuh");
  }
  append(arguments, {"-isystem", "include"});
  append(arguments, hip_header_flags(rocm.value_or("include"), target));
  // Clang's messages still name the user's file, whose lines have not moved.
  for (const auto& [path, text] : unit.replaced) {
    require(path.string().find(';') == std::string::npos, "Clang cannot retarget a file whose path has a semicolon");
    const std::string copy = "retargeted/" + content_hash(text);
    files[copy] = text;
    append(arguments, {"-Xclang", "-remap-file", "-Xclang", path.string() + ";" + copy});
  }
  return {arguments, files, compiler.version};
}

}  // namespace

Invocation hip_reading_flags(const Unit& unit, const Target& target, Toolbox& toolbox) {
  Command flags = hip_language_flags(target);
  flags.emplace_back("-nogpulib");
  return with_headers(flags, unit, target, toolbox.compiler(target));
}

Invocation hip_compile_command(const Unit& unit, const Target& target, Toolbox& toolbox) {
  const Compiler& compiler = toolbox.compiler(target);
  Invocation command = with_headers(code_object_command(compiler.path, target), unit, target, compiler);
  append(command.arguments, {"-w", "-ferror-limit=5", "-o", "output", Toolbox::kSourceFile});
  return command;
}

}  // namespace ingot
