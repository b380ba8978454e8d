#include "device_overrides/host/overrides.h"

#include <algorithm>

#include "codegen/support/error.h"
#include "device_overrides/host/user_kernels.h"

namespace ingot {

const EmbeddedFiles& host_files();

namespace {

struct Architecture {
  const char* name;
  int warp_size;
  WarpMatrices warp_matrices;
};

constexpr Architecture kArchitectures[] = {{"", 32, WarpMatrices::none},
                                           {"wave64", 64, WarpMatrices::none},
                                           {"mma", 32, WarpMatrices::mma_sync},
                                           {"mfma", 64, WarpMatrices::mfma}};

// Each architecture has a prelude of its own, and so is a device of its own.
class HostOverrides final : public DeviceOpOverrides {
 public:
  explicit HostOverrides(const Architecture& architecture) : architecture_(architecture.name) {}

  std::string name() const override { return "host"; }

  Target target(const std::string& architecture) const override {
    static const std::vector<HostOverrides> devices(std::begin(kArchitectures), std::end(kArchitectures));
    const auto* known = std::ranges::find(kArchitectures, architecture, &Architecture::name);
    require(known != std::end(kArchitectures), "the host targets are host, host:wave64, host:mma and host:mfma");
    // The facts are those of the GPUs that each stands for.
    const bool has_clusters = known->warp_size == 32;
    const bool is_mma = known->warp_matrices == WarpMatrices::mma_sync;
    return {.name = architecture.empty() ? "host" : "host:" + architecture,
            .architecture = architecture,
            .device = &devices[known - kArchitectures],
            .warp_size = known->warp_size,
            .shared_bytes = int64_t{227} * 1024,
            .portable_shared_bytes = int64_t{1024} * (known->warp_size == 32 ? 99 : 64),
            .multiprocessors = 4,
            .grid_limit = {INT32_MAX, 65535, 65535},
            .has_clusters = has_clusters,
            .largest_cluster = has_clusters ? 16 : 1,
            .portable_cluster = has_clusters ? 8 : 1,
            .runs_blocks_in_turn = true,
            .warp_matrices = known->warp_matrices,
            .has_tf32 = is_mma,
            .has_async_copies = is_mma};
  }

  std::optional<std::string> detect() const override { return std::nullopt; }
  std::vector<Prerequisite> prerequisites(const CompilerChoices& /*choices*/) const override { return {}; }
  const EmbeddedFiles& shipped_files() const override { return host_files(); }
  std::string dlpack_device() const override { return "kDLCPU"; }
  std::string kernel_prelude() const override {
    return architecture_.empty() ? "host_prelude.h" : fmt::format("host_prelude_{}.h", architecture_);
  }
  const UserKernelOverrides& user_kernels() const override { return host_user_kernels(); }

  std::string image_path(const std::string& source, const Target& /*target*/) const override { return source; }
  Command library_flags() const override { return {}; }
  std::string include_kernel(const std::string& /*symbol*/, const std::string& file) const override {
    return fmt::format("#include \"{}\"", file);
  }
  std::string kernel_image(const std::string& /*symbol*/, const std::string& entry) const override {
    return fmt::format("&ingot_device::kHostEntry<ingot_device::{}>, nullptr", entry);
  }

  Path find_kernel_compiler(const CompilerChoices&) const override {
    bug("host kernels are compiled with their library");
  }
  Command compile_command(const Path&, const Target&, const std::string&, const std::string&) const override {
    bug("host kernels are compiled with their library");
  }

 private:
  std::string architecture_;
};

}  // namespace

const DeviceOpOverrides& host_overrides() {
  static const HostOverrides overrides(kArchitectures[0]);
  return overrides;
}

}  // namespace ingot
