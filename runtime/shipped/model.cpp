#include "model.h"

#include "failure.h"
#include "weights.h"

namespace ingot_runtime {

Memory allocate_memory(const std::shared_ptr<Device>& device, size_t bytes) {
  if (bytes == 0) return nullptr;
  const DeviceGuard guard(*device);
  return {device->allocate(bytes), [device](void* memory) { clean_up(*device, [&] { device->release(memory); }); }};
}

Memory allocate_for_host(const std::shared_ptr<Device>& device, size_t bytes) {
  if (bytes == 0) return nullptr;
  void* zeros = std::memset(device->allocate_shared_with_host(bytes), 0, bytes);
  return {zeros, [device](void* memory) { clean_up(*device, [&] { device->release_shared_with_host(memory); }); }};
}

Model::Model(const Program& program, int ordinal, const IngotWeights* weights) : program_(program), ordinal_(ordinal) {
  WeightsReader reader(program, weights);
  device_ = open_device(ordinal, program);
  weights_ = reader.upload(device_);
  weights_address_.store(weights_.get(), std::memory_order_release);
}

void Model::swap_weights(const IngotWeights* weights) {
  Memory loaded = WeightsReader(program_, weights).upload(device_);
  const std::scoped_lock lock(mutex_);
  weights_.swap(loaded);
  weights_address_.store(weights_.get(), std::memory_order_release);
}

Memory Model::weights() const {
  const std::scoped_lock lock(mutex_);
  return weights_;
}

}  // namespace ingot_runtime
