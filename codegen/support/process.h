#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/support/files.h"

namespace ingot {

using Command = std::vector<std::string>;

struct ProcessResult {
  bool succeeded = false;
  std::string output;  // Standard output and standard error together.
};

// Runs a program with no shell in between, in `directory` if one is given.
ProcessResult run_process(const Command& command, const Path& directory = {});

// These two take a program's full path. What the first prints goes straight to standard error.
ProcessResult run_process_aloud(const Command& command);
[[noreturn]] void become_process(const Command& command);

// INGOT_PYTHON, or else the one that a checkout's script or the wheel's offers.
Path python_for_language_models();

// The command as it would be typed into a shell.
std::string shell_text(const Command& command);

// Resolves a path, or a bare name through PATH, to an executable file.
std::optional<Path> find_program(const std::string& name);

// The variable's value, unless it is unset or empty.
std::optional<std::string> environment_variable(const char* name);

}  // namespace ingot
