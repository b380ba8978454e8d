#include <functional>

#include "codegen/cli/commands.h"
#include "codegen/support/error.h"
#include "codegen/toolchain/compiler.h"
#include "device_overrides/registry.h"

namespace ingot {
namespace {

void report(const std::string& subject, const std::function<std::string()>& look) {
  try {
    fmt::print("found    {:20} {}\n", subject, look());
  } catch (const UserError& error) {
    fmt::print("missing  {:20} {}\n", subject, error.what());
  }
}

}  // namespace

void doctor_command(const std::optional<std::string>& nvcc) {
  report("C++ compiler", [] { return Compiler::for_host().describe(); });
  for (const DeviceOpOverrides* device : all_devices()) {
    for (const Prerequisite& needed : device->prerequisites({nvcc})) report(needed.subject, needed.find);
  }
  report("code cache", [] {
    const Path directory = CodeCache::default_directory();
    const ScratchDirectory writable(directory);
    return directory.string();
  });
  fmt::print("The default target is {}.\n", default_target().name);
}

}  // namespace ingot
