#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "codegen/support/embedded.h"
#include "codegen/support/process.h"
#include "device_overrides/target.h"

namespace ingot {

class UserKernelOverrides;

// Compilers named on the command line.
struct CompilerChoices {
  std::optional<std::string> nvcc;
};

// Something that a machine needs for a device. `find` describes it, or throws with advice.
struct Prerequisite {
  std::string subject;
  std::function<std::string()> find;
};

// Everything that differs between kinds of device. The generator knows devices only through this and their Targets.
// The device's guards, kernel driver and tensor map helpers are shipped C++ that implements runtime/shipped/device.h.
class DeviceOpOverrides {
 public:
  virtual ~DeviceOpOverrides() = default;

  virtual std::string name() const = 0;
  // `architecture` is what follows the colon in a target's name, and may be empty.
  virtual Target target(const std::string& architecture) const = 0;
  // The architecture of this machine's first such device.
  virtual std::optional<std::string> detect() const = 0;
  // What it needs beside a C++ compiler.
  virtual std::vector<Prerequisite> prerequisites(const CompilerChoices& choices) const = 0;

  // The files that go in a bundle's include/. Those ending in .cpp are part of the runtime.
  virtual const EmbeddedFiles& shipped_files() const = 0;
  virtual std::string dlpack_device() const = 0;
  // The kind of instance that Triton Inference Server runs its bundles in.
  virtual std::string server_instance_kind() const { return "KIND_CPU"; }
  // The header that gives kernels INGOT_KERNEL, shuffles, atomics and the like.
  virtual std::string kernel_prelude() const = 0;

  // The file that NAME.cpp brings in for a kernel's source: what is compiled from it, or else the source itself.
  virtual std::string image_path(const std::string& source, const Target& target) const = 0;
  // The line of NAME.cpp that brings in that file, and the `image, image_end` that then refer to it.
  virtual std::string include_kernel(const std::string& symbol, const std::string& file) const = 0;
  virtual std::string kernel_image(const std::string& symbol, const std::string& entry) const = 0;
  // What the C++ compiler is given for NAME.cpp, after the usual flags.
  virtual Command library_flags() const = 0;

  // Throws with advice if there is none.
  virtual Path find_kernel_compiler(const CompilerChoices& choices) const = 0;
  // Run in the bundle's folder.
  virtual Command compile_command(const Path& compiler, const Target& target, const std::string& source,
                                  const std::string& binary) const = 0;
  // What it adds for Ingot's own kernels, which users' must not get.
  virtual Command generated_kernel_flags() const { return {}; }
  // What goes before a flag that is for the compiler's preprocessor.
  virtual std::string preprocessor_flag_prefix() const { return ""; }

  virtual const UserKernelOverrides& user_kernels() const = 0;
};

}  // namespace ingot
