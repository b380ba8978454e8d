#include "device_overrides/hip/overrides.h"

#include <algorithm>

#include "codegen/support/error.h"
#include "codegen/support/text.h"
#include "device_overrides/gpu/overrides.h"
#include "device_overrides/hip/rocm.h"
#include "device_overrides/hip/user_kernels.h"
#include "hip_driver.h"

namespace ingot {

const EmbeddedFiles& hip_files();

namespace {

struct Architecture {
  const char* name;
  int wavefront;
  int lds_kib;
  WarpMatrices matrices;
  int compute_units;
  double terabytes_per_second;
  double teraflops;
};

// The typical parts are the MI210, MI300X, MI355X and Radeon RX 7900 XTX.
constexpr Architecture kArchitectures[] = {
    {"gfx90a", 64, 64, WarpMatrices::mfma, 104, 1.6, 181},
    {"gfx942", 64, 64, WarpMatrices::mfma, 304, 5.3, 1307},
    {"gfx950", 64, 160, WarpMatrices::mfma, 256, 8.0, 2500},
    {"gfx1100", 32, 64, WarpMatrices::none, 96, 0.96, 123},
};

const Architecture* find_architecture(const std::string& name) {
  const auto* known = std::ranges::find(kArchitectures, name, &Architecture::name);
  return known != std::end(kArchitectures) ? known : nullptr;
}

class HipOverrides final : public GpuOverrides {
 public:
  std::string name() const override { return "hip"; }

  Target target(const std::string& architecture) const override {
    if (architecture.empty()) return target(detect().value_or("gfx942"));
    const Architecture* known = find_architecture(architecture);
    if (known == nullptr) {
      fail("'{}' is not an AMD architecture that Ingot knows; use one of {}", architecture,
           join(kArchitectures, ", ", [](const Architecture& a) { return a.name; }));
    }
    return {.name = "hip:" + architecture,
            .architecture = architecture,
            .device = this,
            .warp_size = known->wavefront,
            .shared_bytes = known->lds_kib * int64_t{1024},
            .portable_shared_bytes = int64_t{64} * 1024,
            .multiprocessors = known->compute_units,
            .grid_limit = {INT32_MAX, 65535, 65535},
            .warp_matrices = known->matrices,
            .bytes_per_microsecond = known->terabytes_per_second * 1e6,
            .flops_per_microsecond = known->teraflops * 1e6};
  }

  std::optional<std::string> detect() const override {
    try {
      const std::string architecture = ingot_runtime::hip::describe_gpu(0).architecture;
      return find_architecture(architecture) != nullptr ? std::optional(architecture) : std::nullopt;
    } catch (const ingot_runtime::Failure&) {
      return std::nullopt;
    }
  }

  const EmbeddedFiles& shipped_files() const override { return hip_files(); }
  std::string dlpack_device() const override { return "kDLROCM"; }
  std::string kernel_prelude() const override { return "hip_prelude.cuh"; }
  const UserKernelOverrides& user_kernels() const override { return hip_user_kernels(); }
  std::string image_extension(const Target& /*target*/) const override { return ".hsaco"; }

  Path find_kernel_compiler(const CompilerChoices& /*choices*/) const override { return find_hip_compiler(); }

  // Generated kernels include nothing of HIP or of the host, so they compile quickly and alike everywhere.
  Command compile_command(const Path& compiler, const Target& target, const std::string& source,
                          const std::string& binary) const override {
    Command command = code_object_command(compiler, target);
    command.insert(command.end(), {"-nogpuinc", "-ffreestanding", "-nostdlibinc", "-Iinclude", "-o", binary, source});
    return command;
  }
};

}  // namespace

const DeviceOpOverrides& hip_overrides() {
  static const HipOverrides overrides;
  return overrides;
}

}  // namespace ingot
