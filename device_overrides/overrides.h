#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "codegen/support/embedded.h"
#include "codegen/support/process.h"

namespace ingot {

class DeviceOpOverrides;

// The instructions with which one warp multiplies small matrices.
enum class WarpMatrices : uint8_t { none, mma_sync, mfma };

// A second form of a target's kernels, which the driver compiles for newer GPUs.
struct PortableCode {
  std::string architecture;
  std::string extension;
};

// What the generator may assume of the hardware.
struct Target {
  std::string name;  // "cuda:sm_90a"
  std::string architecture;
  const DeviceOpOverrides* device = nullptr;
  int warp_size = 32;
  int64_t shared_bytes = 0;  // The most that one block may have.
  int multiprocessors = 1;   // Of a typical part. It sizes grids and never decides correctness.
  std::array<int64_t, 3> grid_limit = {};
  bool has_tensor_maps = false;
  bool has_clusters = false;
  bool has_dependent_launch = false;
  bool has_wgmma = false;
  WarpMatrices warp_matrices = WarpMatrices::none;
  std::optional<PortableCode> portable_code = {};
  // A typical part's peaks for memory and for 16-bit matrix products, for profiles; 0 where there is none.
  double bytes_per_microsecond = 0;
  double flops_per_microsecond = 0;
};

// Compilers named on the command line.
struct CompilerChoices {
  std::optional<std::string> nvcc;
};

// Everything that differs between kinds of device. The emitter and the toolchain know devices only through this.
// The device's guards, kernel driver and tensor map helpers are shipped C++ that implements runtime/shipped/device.h.
class DeviceOpOverrides {
 public:
  virtual ~DeviceOpOverrides() = default;

  virtual std::string name() const = 0;
  // `architecture` is what follows the colon in a target's name, and may be empty.
  virtual Target target(const std::string& architecture) const = 0;
  // The architecture of this machine's first such device.
  virtual std::optional<std::string> detect() const = 0;

  // The files that go in a bundle's include/. Those ending in .cpp are part of the runtime.
  virtual const EmbeddedFiles& shipped_files() const = 0;
  virtual std::string dlpack_device() const = 0;
  // The header that gives kernels INGOT_KERNEL, shuffles, atomics and the like.
  virtual std::string kernel_prelude() const = 0;

  // Empty where kernel sources are compiled as part of NAME.cpp.
  virtual std::string binary_extension() const = 0;
  // The line of NAME.cpp that brings in a kernel's file, and the `image, image_end` that then refer to it.
  virtual std::string include_kernel(const std::string& symbol, const std::string& file) const = 0;
  virtual std::string kernel_image(const std::string& symbol, const std::string& entry) const = 0;

  // Throws with advice if there is none.
  virtual Path find_kernel_compiler(const CompilerChoices& choices) const = 0;
  // Run in the bundle's folder.
  virtual Command compile_command(const Path& compiler, const Target& target, const std::string& source,
                                  const std::string& binary) const = 0;
};

}  // namespace ingot
