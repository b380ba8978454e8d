#include "codegen/support/process.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

std::string read_until_closed(int descriptor) {
  std::string text;
  std::array<char, 4096> block{};
  for (;;) {
    const ssize_t count = read(descriptor, block.data(), block.size());
    if (count > 0) text.append(block.data(), static_cast<size_t>(count));
    if (count == 0 || (count < 0 && errno != EINTR)) return text;
  }
}

bool is_executable(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

std::vector<char*> words_of(const Command& command) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  return words;
}

// The child's standard output and standard error both go to `output`. It is negative if there is no child.
pid_t start(const Path& program, const Command& command, const Path& directory, int output) {
  const std::vector<char*> words = words_of(command);
  const pid_t child = fork();
  if (child != 0) return child;
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  if (directory.empty() || chdir(directory.c_str()) == 0) execv(program.c_str(), words.data());
  _exit(127);
}

ProcessResult wait_for(pid_t child, const std::string& name, std::string output) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (WIFSIGNALED(status)) output += fmt::format("{} was killed by signal {}\n", name, WTERMSIG(status));
  return {WIFEXITED(status) && WEXITSTATUS(status) == 0, std::move(output)};
}

}  // namespace

ProcessResult run_process(const Command& command, const Path& directory) {
  const std::optional<Path> program = find_program(command.at(0));
  if (!program) return {false, command[0] + ": no such program\n"};
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot start {}: {}", command[0], std::strerror(errno));
  const pid_t child = start(*program, command, directory, ends[1]);
  const int fork_error = errno;
  close(ends[1]);
  std::string output = read_until_closed(ends[0]);
  close(ends[0]);
  require(child > 0, "cannot start {}: {}", command[0], std::strerror(fork_error));
  return wait_for(child, command[0], std::move(output));
}

ProcessResult run_process_aloud(const Command& command) {
  const pid_t child = start(command.at(0), command, {}, STDERR_FILENO);
  if (child < 0) fail("cannot start {}: {}", command[0], std::strerror(errno));
  return wait_for(child, command[0], "");
}

void become_process(const Command& command) {
  execv(command.at(0).c_str(), words_of(command).data());
  fail("cannot start {}: {}", command[0], std::strerror(errno));
}

Path python_for_language_models() {
  const std::string name =
      environment_variable("INGOT_PYTHON").value_or(environment_variable("INGOT_OWN_PYTHON").value_or("python3"));
  const std::optional<Path> python = find_program(name);
  if (!python) fail("this needs Python with transformers, but '{}' is not a program; set INGOT_PYTHON", name);
  return *python;
}

std::string shell_text(const Command& command) {
  return join(command, " ", [](const std::string& word) {
    const bool plain = !word.empty() && word.find_first_of(" \t\n'\"\\$&|;<>()*?[]{}`#~!") == std::string::npos;
    return plain ? word : "'" + replace_all(word, "'", "'\\''") + "'";
  });
}

std::optional<Path> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    return is_executable(name) ? std::optional(std::filesystem::absolute(name)) : std::nullopt;
  }
  for (const std::string& folder : split(environment_variable("PATH").value_or("/usr/bin:/bin"), ':')) {
    if (is_executable(Path(folder) / name)) return std::filesystem::absolute(Path(folder) / name);
  }
  return std::nullopt;
}

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace ingot
