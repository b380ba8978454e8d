// What devices share whose kernels are compiled to binaries, which NAME.cpp embeds.
#pragma once

#include "device_overrides/overrides.h"

namespace ingot {

class GpuOverrides : public DeviceOpOverrides {
 public:
  std::vector<Prerequisite> prerequisites(const CompilerChoices& choices) const override;
  std::string image_path(const std::string& source, const Target& target) const override;
  std::string include_kernel(const std::string& symbol, const std::string& file) const override;
  std::string kernel_image(const std::string& symbol, const std::string& entry) const override;
  Command library_flags() const override;

  virtual std::string image_extension(const Target& target) const = 0;
};

}  // namespace ingot
