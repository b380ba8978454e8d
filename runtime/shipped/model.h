#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "device.h"

namespace ingot_runtime {

// Device memory that is released with its last owner.
using Memory = std::shared_ptr<void>;
Memory allocate_memory(const std::shared_ptr<Device>& device, size_t bytes);

// Memory that kernels and copies can reach, and the host too. It starts as zeros.
Memory allocate_for_host(const std::shared_ptr<Device>& device, size_t bytes);

class Model {
 public:
  Model(const Program& program, int ordinal, const IngotWeights* weights);

  const Program& program() const { return program_; }
  const std::shared_ptr<Device>& device() const { return device_; }
  DLDevice place() const { return {program_.device_type, ordinal_}; }

  uint64_t next_seed() { return seeds_++; }
  void swap_weights(const IngotWeights* weights);
  Memory weights() const;
  // Cheap enough for every run.
  bool weights_are(const Memory& held) const { return held.get() == weights_address_.load(std::memory_order_acquire); }

 private:
  const Program& program_;
  int ordinal_;
  std::shared_ptr<Device> device_;
  mutable std::mutex mutex_;
  Memory weights_;
  std::atomic<void*> weights_address_{nullptr};
  std::atomic<uint64_t> seeds_{0};
};

}  // namespace ingot_runtime
