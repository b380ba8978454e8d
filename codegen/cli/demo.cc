#include "codegen/driver/demo.h"

#include "codegen/cli/commands.h"
#include "codegen/cli/describe.h"
#include "codegen/driver/manifest.h"
#include "device_overrides/registry.h"

namespace ingot {
namespace {

void show_bundle(const Path& folder) {
  fmt::print("\n{}\nfiles\n", describe_bundle(read_manifest(folder)));
  for (const char* file : {"demo.h", "demo.cpp", "libdemo.so", "weights.safetensors"}) {
    fmt::print("  {:20} {}\n", file, human_bytes(static_cast<int64_t>(std::filesystem::file_size(folder / file))));
  }
  fmt::print("  and kernels/, include/, BUILD, CMakeLists.txt, bundle.json\n\n");
}

}  // namespace

void demo_command(const std::optional<std::string>& output) {
  const ScratchDirectory scratch;
  const Target gpu = default_target();
  Path bundle = output ? Path(*output) : scratch.path() / "gpu";
  fmt::print("Compiling a two-layer transformer for {} in f16.\n", gpu.name);
  std::fflush(stdout);
  compile_demo({.targets = {gpu.name}, .dtype = "f16"}, bundle);
  show_bundle(bundle);

  const bool has_gpu = gpu.device->detect().has_value();
  fmt::print("{}\n", has_gpu ? "Running it on the GPU."
                             : "There is no GPU here, so the model runs on the host target instead, in f32.");
  std::fflush(stdout);
  if (!has_gpu) {
    bundle = scratch.path() / "host";
    compile_demo({.targets = {"host"}}, bundle);
  }
  fmt::print("The result matches PyTorch's: relative error {:.1e}.\n", check_demo(bundle, has_gpu ? 5e-3 : 1e-5));
}

}  // namespace ingot
