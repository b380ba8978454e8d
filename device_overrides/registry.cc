#include "device_overrides/registry.h"

#include "codegen/support/error.h"
#include "codegen/support/text.h"
#include "device_overrides/cuda/overrides.h"
#include "device_overrides/hip/overrides.h"
#include "device_overrides/host/overrides.h"

namespace ingot {

const std::vector<const DeviceOpOverrides*>& all_devices() {
  static const std::vector<const DeviceOpOverrides*> devices = {&cuda_overrides(), &hip_overrides(), &host_overrides()};
  return devices;
}

const DeviceOpOverrides& usual_device() { return cuda_overrides(); }

Target parse_target(const std::string& name) {
  const size_t colon = name.find(':');
  for (const DeviceOpOverrides* device : all_devices()) {
    if (device->name() == name.substr(0, colon))
      return device->target(colon == std::string::npos ? "" : name.substr(colon + 1));
  }
  fail("'{}' is not a target; the devices are {}, as in cuda:sm_90a", name,
       join(all_devices(), ", ", [](const DeviceOpOverrides* device) { return device->name(); }));
}

Target default_target() {
  for (const DeviceOpOverrides* device : all_devices()) {
    if (const auto architecture = device->detect()) return device->target(*architecture);
  }
  return usual_device().target("");
}

}  // namespace ingot
