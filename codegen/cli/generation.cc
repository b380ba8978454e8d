// The commands that run a language model.
#include <cstdio>

#include "codegen/cli/commands.h"
#include "codegen/support/process.h"
#include "codegen/support/text.h"

namespace ingot {

void generate_command(const GenerateOptions& options) {
  const IngotGeneratorStats stats = generate(options, [](const Json& answer) {
    fmt::print("{}\n", answer.dump(-1, ' ', false, Json::error_handler_t::replace));
    std::fflush(stdout);
  });
  if (!options.stats) return;
  fmt::print(stderr, "{}\n",
             Json{{"pages", stats.pages},
                  {"free_pages", stats.free_pages},
                  {"steps", stats.steps},
                  {"preemptions", stats.preemptions},
                  {"reused_tokens", stats.reused_tokens},
                  {"drafted_tokens", stats.drafted_tokens},
                  {"accepted_drafts", stats.accepted_drafts}}
                 .dump());
}

void python_command(const std::string& name, const std::vector<std::string>& arguments) {
  Command command = {python_for_language_models().string(), "-m", "ingot._" + name};
  command.insert(command.end(), arguments.begin(), arguments.end());
  become_process(command);
}

}  // namespace ingot
