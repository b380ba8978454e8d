#include "device_overrides/gpu/overrides.h"

#include "codegen/support/error.h"
#include "codegen/toolchain/compiler.h"

namespace ingot {

std::vector<Prerequisite> GpuOverrides::prerequisites(const CompilerChoices& choices) const {
  const auto find_gpu = [this] {
    const std::optional<std::string> architecture = detect();
    if (!architecture) fail("no driver or no supported GPU; bundles still compile, and --target host runs here");
    return *architecture;
  };
  return {{name() + " compiler", [this, choices] { return Compiler::at(find_kernel_compiler(choices)).describe(); }},
          {name() + " GPU", find_gpu}};
}

std::string GpuOverrides::image_path(const std::string& source, const Target& target) const {
  return Path(source).replace_extension(target.architecture + image_extension(target)).string();
}

std::string GpuOverrides::include_kernel(const std::string& symbol, const std::string& file) const {
  return fmt::format("INGOT_EMBED({}, \"{}\");", symbol, file);
}

std::string GpuOverrides::kernel_image(const std::string& symbol, const std::string& /*entry*/) const {
  return fmt::format("{0}, {0}_end", symbol);
}

// What is left in NAME.cpp runs once for each shape, and is not worth optimising.
Command GpuOverrides::library_flags() const { return {"-O0"}; }

}  // namespace ingot
