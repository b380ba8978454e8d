#include "device_overrides/cuda/user_kernels.h"

#include <algorithm>

#include "codegen/support/error.h"
#include "codegen/support/text.h"
#include "codegen/user_kernels/binaries/images.h"
#include "device_overrides/user_kernels.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

Invocation nvcc_command(const std::string& input, const Target& target, Toolbox& toolbox) {
  const Compiler& nvcc = toolbox.compiler(target);
  return {target.device->compile_command(nvcc.path, target, input, "output"), {}, nvcc.version};
}

Invocation clang_flags(const Target& target, const Compiler& nvcc) {
  Path cuda = fs::canonical(nvcc.path).parent_path().parent_path();
  if (!fs::exists(cuda / "include/cuda.h")) cuda /= "targets/x86_64-linux";
  // Cooperative groups hide clusters from all but nvcc without the macro, and <<<>>> needs the SDK's version.
  return {{"-xcuda", "--cuda-device-only", "--cuda-gpu-arch=" + target.architecture, "--cuda-path=" + cuda.string(),
           "-isystem" + (cuda / "include/cccl").string(), "-D_CG_CLUSTER_INTRINSICS_AVAILABLE", "-nocudalib", "-Xclang",
           "-target-sdk-version=12.9"},
          {},
          nvcc.version};
}

class CudaBinaries final : public UserBinaries {
 public:
  BinaryFormat format() const override {
    return {.description = "code for an NVIDIA GPU",
            .extensions = {".cubin", ".fatbin", ".ptx"},
            .triton_backend = "cuda",
            .triton_options = "nvidia.compiler.CUDAOptions"};
  }

  bool recognises(std::string_view bytes) const override { return is_cubin(bytes) || is_fatbin(bytes); }

  std::string best_architecture(std::string_view bytes) const override {
    const auto rank = [](const Image& image) { return std::pair(!image.is_ptx, image.architecture.capability); };
    return std::ranges::max(parse_images(bytes), {}, rank).architecture.name();
  }

  std::string binary_for(std::string_view bytes, const Target& target, Toolbox& toolbox) const override {
    const std::vector<Image> images = parse_images(bytes);
    const Image* best = best_image(images, CudaArchitecture::named(target.architecture));
    if (best == nullptr) {
      fail("it has code for {}, which does not run on {}",
           join(images, ", ", [](const Image& image) { return image.name(); }), target.name);
    }
    if (!best->is_ptx) return best->bytes;
    Target assembled = target;
    if (best->architecture.exact) assembled.architecture = best->architecture.name();
    return toolbox.run_cached(nvcc_command("kernel.ptx", assembled, toolbox), "kernel.ptx", {best->bytes});
  }

  std::vector<BinaryKernel> kernels_in(std::string_view binary) const override { return parse_cubin(binary).kernels; }

  std::variant<int, std::string> triton_architecture(const Target& target) const override {
    return CudaArchitecture::named(target.architecture).capability;
  }
};

class CudaUserKernels final : public UserKernelOverrides {
 public:
  SourceFormat source_format() const override { return {.language = "CUDA C++", .extensions = {".cu", ".cuh"}}; }

  UserSource read_source(Unit unit, const Path& /*file*/, const std::string& ending, const Target& target,
                         Toolbox& toolbox) const override {
    unit.text += ending;
    if (fs::exists(tool_prefix() / "include/cutlass")) unit.includes.push_back(fs::absolute(tool_prefix() / "include"));
    const auto build = [unit, &target, &toolbox](const std::string& /*function*/, const std::string& /*types*/) {
      Invocation command = nvcc_command(Toolbox::kSourceFile, target, toolbox);
      command.arguments.emplace_back("--expt-relaxed-constexpr");
      return KernelCode{.binary = toolbox.compile(command, unit)};
    };
    return {toolbox.run_helper({}, clang_flags(target, toolbox.compiler(target)), unit), build};
  }

  const UserBinaries* binaries() const override { return &binaries_; }

 private:
  CudaBinaries binaries_ = {};
};

}  // namespace

const UserKernelOverrides& cuda_user_kernels() {
  static const CudaUserKernels overrides;
  return overrides;
}

}  // namespace ingot
