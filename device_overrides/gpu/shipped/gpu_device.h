// The part of a device that CUDA and HIP do alike: modules, memory, copies and events.
#pragma once

#include "device.h"
#include "gpu_calls.h"

namespace ingot_runtime::gpu {

// One kernel on the current device.
struct Module {
  explicit Module(const Kernel& kernel) {
    const auto call = [&](const auto& named, auto... arguments) {
      check(named.unchecked(arguments...), named.name, kernel.name);
    };
    Handle loaded = nullptr;
    call(common_calls().load_module, &loaded, kernel.image);
    module.reset(loaded);
    call(common_calls().find_function, &function, loaded, kernel.name);
    call(common_calls().function_attribute, &static_shared_bytes, int{kFunctionStaticShared}, function);
  }

  Owned module{nullptr, common_calls().unload_module.unchecked};
  Handle function = nullptr;
  int static_shared_bytes = 0;
};

[[noreturn]] inline void refuse_launch(const Kernel& kernel, const Launch& launch, const std::string& why) {
  reject("at these sizes ", kernel.name, " in ", launch.layer, " has a grid of (", launch.grid.x, ", ", launch.grid.y,
         ", ", launch.grid.z, ") and ", launch.shared_bytes, " bytes of shared memory, but ", why);
}

inline void check_limits(const Kernel& kernel, const Launch& launch, Dim3 grid_limit, Index shared_limit) {
  const auto [x, y, z] = launch.grid;
  if (x < 1 || y < 1 || z < 1 || x > grid_limit.x || y > grid_limit.y || z > grid_limit.z) {
    refuse_launch(kernel, launch,
                  concatenate("the grid limit is (", grid_limit.x, ", ", grid_limit.y, ", ", grid_limit.z, ")"));
  }
  if (launch.shared_bytes < 0 || launch.shared_bytes > shared_limit)
    refuse_launch(kernel, launch, concatenate("this GPU allows it ", shared_limit, " bytes"));
}

class StreamEvent final : public Event {
 public:
  explicit StreamEvent(Handle stream) {
    Handle event = nullptr;
    common_calls().create_event(&event, kEventWithoutTiming);
    event_.reset(event);
    common_calls().record_event(event, stream);
  }

  bool has_passed() override {
    const OutsideCaptures relaxed;
    const Result result = common_calls().query_event.unchecked(event_.get());
    if (result != kNotReady) check(result, common_calls().query_event.name);
    return result == 0;
  }

  void wait() override {
    const OutsideCaptures relaxed;
    common_calls().synchronize_event(event_.get());
  }

 private:
  Owned event_{nullptr, common_calls().destroy_event.unchecked};
};

// `Kernels` is the vendor's kernel driver.
template <class Kernels>
class GpuDevice : public Device {
 public:
  const Variant& variant() const override { return variant_; }

  size_t free_bytes() override {
    size_t free = 0;
    size_t total = 0;
    calls_.count_memory(&free, &total);
    return free;
  }

  void* allocate(size_t bytes) override {
    const OutsideCaptures relaxed;
    void* memory = nullptr;
    calls_.allocate(&memory, bytes);
    return memory;
  }

  void release(void* memory) override {
    const OutsideCaptures relaxed;
    calls_.release(memory);
  }

  void* allocate_shared_with_host(size_t bytes) override {
    const OutsideCaptures relaxed;
    void* memory = nullptr;
    calls_.allocate_on_host(&memory, bytes, kPortableAndMapped);
    return memory;
  }

  void release_shared_with_host(void* memory) override {
    const OutsideCaptures relaxed;
    calls_.release_on_host(memory);
  }

  void copy_to_device(void* to, const void* from, size_t bytes) override {
    const OutsideCaptures relaxed;
    calls_.copy_to_device(to, from, bytes, loaded_->copies.get());
    calls_.synchronize_stream(loaded_->copies.get());
  }

  void copy_to_host(void* to, const void* from, size_t bytes) override {
    const OutsideCaptures relaxed;
    calls_.copy_to_host(to, from, bytes, loaded_->copies.get());
    calls_.synchronize_stream(loaded_->copies.get());
  }

  void upload(void* to, const void* from, size_t bytes, Stream stream) override {
    calls_.copy_to_device(to, from, bytes, Kernels::handle_of(stream));
  }
  void download(void* to, const void* from, size_t bytes, Stream stream) override {
    calls_.copy_to_host(to, from, bytes, Kernels::handle_of(stream));
  }
  void copy(void* to, const void* from, size_t bytes, Stream stream) override {
    calls_.copy(to, from, bytes, Kernels::handle_of(stream));
  }
  void clear(void* memory, size_t bytes, Stream stream) override {
    calls_.set_bytes(memory, 0, bytes, Kernels::handle_of(stream));
  }

  void prepare(const Launch& launch) override { loaded_->kernels.prepare(launch); }
  void launch(const Launch& launch, Stream stream) override { loaded_->kernels.launch(launch, stream); }
  std::vector<double> time_launches(const std::vector<Launch>& launches, Stream stream) override {
    std::vector<Owned> marks;
    for (size_t i = 0; i <= launches.size(); ++i) {
      Handle event = nullptr;
      calls_.create_event(&event, 0);
      marks.emplace_back(event, calls_.destroy_event.unchecked);
      calls_.record_event(event, Kernels::handle_of(stream));
      if (i < launches.size()) launch(launches[i], stream);
    }
    synchronize(stream);
    std::vector<double> microseconds;
    for (size_t i = 0; i < launches.size(); ++i) {
      float milliseconds = 0;
      calls_.time_between(&milliseconds, marks[i].get(), marks[i + 1].get());
      microseconds.push_back(1e3 * milliseconds);
    }
    return microseconds;
  }

  std::unique_ptr<LaunchGraph> build_graph(const std::vector<Launch>& launches) override {
    return loaded_->kernels.build_graph(launches);
  }

  std::unique_ptr<Event> record_event(Stream stream) override {
    return std::make_unique<StreamEvent>(Kernels::handle_of(stream));
  }
  void synchronize(Stream stream) override {
    const OutsideCaptures relaxed;
    calls_.synchronize_stream(Kernels::handle_of(stream));
  }

 protected:
  explicit GpuDevice(const Variant& variant) : variant_(variant) {}

  const Kernels& kernels() const { return loaded_->kernels; }

  // The device must be current, and outside captures.
  void load(Index most_shared_bytes) { loaded_ = std::make_unique<Loaded>(variant_.kernels, most_shared_bytes); }

  // For the vendor's destructor, since entering the device is the vendor's.
  void unload() noexcept {
    clean_up(*this, [&] {
      const OutsideCaptures relaxed;
      loaded_.reset();
    });
  }

 private:
  struct Loaded {
    Loaded(Span<Kernel> images, Index most_shared_bytes) : kernels(images, most_shared_bytes) {}
    Kernels kernels;
    Owned copies = create_stream();
  };

  const Variant& variant_;
  const CommonCalls& calls_ = common_calls();
  std::unique_ptr<Loaded> loaded_;
};

}  // namespace ingot_runtime::gpu
