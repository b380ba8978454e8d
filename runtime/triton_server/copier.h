#pragma once

#include <memory>

#include "ingot_loader.h"

namespace ingot_triton {

// Moves bytes to and from a model's device, in the order of one stream. A copy is sure to be complete only after
// `wait`.
class Copier {
 public:
  virtual ~Copier() = default;

  virtual void* stream() const = 0;
  // Whether the server's GPU memory is of the device's kind, which `on_device` needs.
  virtual bool reaches_gpu_memory() const = 0;
  // Host memory that the device reaches fastest. It must not outlive the copier.
  virtual std::shared_ptr<void> allocate_on_host(size_t bytes) = 0;
  virtual void to_device(void* to, const void* from, size_t bytes) = 0;
  virtual void to_host(void* to, const void* from, size_t bytes) = 0;
  virtual void on_device(void* to, const void* from, size_t bytes) = 0;
  virtual void wait() = 0;
};

// Through the driver, with pinned memory and a stream of its own.
std::unique_ptr<Copier> make_cuda_copier(int device);
// Through the model's C API, for the devices that the server does not know. It is for one thread.
std::unique_ptr<Copier> make_plain_copier(const ingot_loader::Model& model);

}  // namespace ingot_triton
