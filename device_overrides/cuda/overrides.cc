#include "device_overrides/cuda/overrides.h"

#include <dlfcn.h>

#include <algorithm>

#include "codegen/support/error.h"
#include "codegen/support/process.h"
#include "codegen/support/text.h"
#include "codegen/user_kernels/binaries/cubin.h"
#include "device_overrides/cuda/user_kernels.h"
#include "device_overrides/gpu/overrides.h"

namespace ingot {

const EmbeddedFiles& cuda_files();

namespace {

struct Architecture {
  const char* name;
  int capability;
  int shared_kib;
  int multiprocessors;
  double terabytes_per_second;
  double teraflops;
};

// The first entry for a capability is the one chosen for a GPU that has it.
constexpr Architecture kArchitectures[] = {
    {"sm_80", 80, 163, 108, 2.04, 312},   {"sm_86", 86, 99, 84, 0.70, 150},    {"sm_87", 87, 163, 16, 0.20, 43},
    {"sm_89", 89, 99, 128, 1.01, 165},    {"sm_90a", 90, 227, 132, 3.35, 989}, {"sm_90", 90, 227, 132, 3.35, 989},
    {"sm_100", 100, 227, 148, 8.0, 2250}, {"sm_120", 120, 99, 170, 1.79, 210},
};

constexpr const char* kPtxArchitecture = "compute_80";

std::optional<int> first_gpu_capability() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (driver == nullptr) return std::nullopt;
  const auto initialize = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  const auto attribute = reinterpret_cast<int (*)(int*, int, int)>(dlsym(driver, "cuDeviceGetAttribute"));
  constexpr int kMajor = 75;
  constexpr int kMinor = 76;
  int major = 0;
  int minor = 0;
  const bool found = initialize != nullptr && attribute != nullptr && initialize(0) == 0 &&
                     attribute(&major, kMajor, 0) == 0 && attribute(&minor, kMinor, 0) == 0;
  return found ? std::optional(major * 10 + minor) : std::nullopt;
}

class CudaOverrides final : public GpuOverrides {
 public:
  std::string name() const override { return "cuda"; }

  Target target(const std::string& architecture) const override {
    if (architecture.empty()) return target(detect().value_or("sm_90a"));
    const auto* known = std::ranges::find(kArchitectures, architecture, &Architecture::name);
    require(known != std::end(kArchitectures), "'{}' is not a CUDA architecture that Ingot knows; use one of {}",
            architecture, join(kArchitectures, ", ", [](const Architecture& a) { return a.name; }));
    const bool hopper_or_later = known->capability >= 90;
    return {.name = "cuda:" + architecture,
            .architecture = architecture,
            .device = this,
            .warp_size = 32,
            .shared_bytes = known->shared_kib * int64_t{1024},
            // sm_80's code also runs on sm_86, sm_89 and sm_120.
            .portable_shared_bytes = int64_t{99} * 1024,
            .reserved_shared_bytes = 1024,
            .multiprocessors = known->multiprocessors,
            .grid_limit = {INT32_MAX, 65535, 65535},
            .has_tensor_maps = hopper_or_later,
            .has_clusters = hopper_or_later,
            .largest_cluster = hopper_or_later ? 16 : 1,
            .portable_cluster = hopper_or_later ? 8 : 1,
            .has_dependent_launch = hopper_or_later,
            .has_wgmma = architecture == "sm_90a",
            .warp_matrices = WarpMatrices::mma_sync,
            .has_tf32 = true,
            .has_async_copies = true,
            .portable_code = architecture == "sm_80" ? std::optional(PortableCode{kPtxArchitecture}) : std::nullopt,
            .bytes_per_microsecond = known->terabytes_per_second * 1e6,
            .flops_per_microsecond = known->teraflops * 1e6};
  }

  std::optional<std::string> detect() const override {
    const int capability = first_gpu_capability().value_or(0);
    const Architecture* best = nullptr;
    for (const Architecture& candidate : kArchitectures) {
      // sm_80 also reaches every later GPU, through its PTX.
      const bool runs = CudaArchitecture{candidate.capability}.runs_on({capability}) ||
                        (candidate.capability == 80 && capability > 80);
      if (runs && (best == nullptr || candidate.capability > best->capability)) best = &candidate;
    }
    return best != nullptr ? std::optional<std::string>(best->name) : std::nullopt;
  }

  const EmbeddedFiles& shipped_files() const override { return cuda_files(); }
  std::string dlpack_device() const override { return "kDLCUDA"; }
  std::string kernel_prelude() const override { return "cuda_prelude.cuh"; }
  std::string server_instance_kind() const override { return "KIND_GPU"; }
  const UserKernelOverrides& user_kernels() const override { return cuda_user_kernels(); }

  std::string image_extension(const Target& target) const override {
    return target.architecture == kPtxArchitecture ? ".ptx" : ".cubin";
  }

  Path find_kernel_compiler(const CompilerChoices& choices) const override {
    for (const auto& [source, named] :
         {std::pair("--nvcc", choices.nvcc), {"CUDACXX", environment_variable("CUDACXX")}}) {
      if (!named) continue;
      if (const auto found = find_program(*named)) return *found;
      fail("{} names '{}', which is not a program", source, *named);
    }
    const std::string home = environment_variable("CUDA_HOME").value_or("");
    for (const std::string& place :
         {home.empty() ? "nvcc" : home + "/bin/nvcc", std::string("nvcc"), std::string("/usr/local/cuda/bin/nvcc")}) {
      if (const auto found = find_program(place)) return *found;
    }
    fail(
        "nvcc was not found by --nvcc, CUDACXX, CUDA_HOME, PATH or in /usr/local/cuda; "
        "install the CUDA toolkit (conda-forge has cuda-nvcc), or use --target host");
  }

  Command compile_command(const Path& compiler, const Target& target, const std::string& source,
                          const std::string& binary) const override {
    return {compiler.string(),
            "-std=c++17",
            target.architecture == kPtxArchitecture ? "-ptx" : "-cubin",
            "-arch=" + target.architecture,
            "-Iinclude",
            "-o",
            binary,
            source};
  }

  // See cuda_builtins.cuh. A user's own flags may include a header that needs all of CUDA's.
  Command generated_kernel_flags() const override {
    if (environment_variable("NVCC_PREPEND_FLAGS") || environment_variable("NVCC_APPEND_FLAGS")) return {};
    return {"-D__CUDA_RUNTIME_H__"};
  }
  // Asked for the headers that it read, nvcc itself would preprocess the file a second time.
  std::string preprocessor_flag_prefix() const override { return "-Xcompiler="; }
};

}  // namespace

const DeviceOpOverrides& cuda_overrides() {
  static const CudaOverrides overrides;
  return overrides;
}

}  // namespace ingot
