#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "codegen/support/tensor.h"
#include "ingot_loader.h"

namespace ingot {

// A bundle on its device with one runner, fed from host tensors through the public C API.
class Session {
 public:
  Session(const Path& bundle, int device, const std::optional<std::string>& entry = {});
  // Later inputs are for this entry, or for the first.
  void use_entry(const std::optional<std::string>& entry) { entry_ = entry ? model_.library().find_entry(*entry) : 0; }
  void seed(uint64_t seed) { runner_.seed(seed); }

  // Copies the inputs to the device, and makes room for the outputs.
  void set_inputs(const NamedTensors& tensors);
  void enqueue() { runner_.run(entry_, inputs_, outputs_); }
  // One run's microseconds for each of its launches; nothing if the library is too old to say.
  std::optional<std::vector<double>> time_launches(size_t count);
  void synchronize() { runner_.synchronize(); }
  void limit_launches(size_t count) {
    model_.library().check(model_.library()->runner_limit_launches(runner_.get(), count));
  }
  void reset() { runner_.reset(); }
  NamedTensors outputs();

  // A tensor of the given type and shape, from the device.
  Tensor read(Tensor like, const void* address) const;

  NamedTensors run(const NamedTensors& inputs);
  // Runs on the inputs that were set, with an IngotObserver's arguments after each launch.
  void run_observed(const std::function<void(size_t, void* const*)>& observer);

 private:
  struct Held {
    Tensor host;
    std::shared_ptr<void> device;
  };

  DLTensor hold(Tensor tensor, bool on_host);

  ingot_loader::Model model_;
  size_t entry_ = 0;
  std::vector<std::unique_ptr<Held>> held_;
  std::vector<DLTensor> inputs_;
  std::vector<DLTensor> outputs_;
  // Last, so that it waits for the device before the memory above is released.
  ingot_loader::Runner runner_;
};

// Seeded values in the shapes that the bundle was exported with. Integers are zero, which is always a valid index.
NamedTensors example_inputs(const Path& bundle, const std::optional<std::string>& entry = {});

}  // namespace ingot
