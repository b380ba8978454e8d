// What the runtime asks of a device. Each entry of device_overrides/ implements it.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "failure.h"
#include "program.h"

namespace ingot_runtime {

using Stream = void*;

// A launch with its arguments in place.
struct Launch {
  int kernel;
  Dim3 grid;
  Index shared_bytes;
  const char* layer;
  Span<void*> arguments;
  // Where it decides a branch or a loop: how many launches after it that covers. Its first argument is then a graph's
  // handle, or 0, and so is that of a loop's last launch.
  size_t body = 0;
  bool loops = false;
};

inline bool has_branches(const std::vector<Launch>& launches) {
  return std::any_of(launches.begin(), launches.end(), [](const Launch& launch) { return launch.body > 0; });
}

// A recorded sequence of launches that is replayed with one call.
class LaunchGraph {
 public:
  virtual ~LaunchGraph() = default;
  // Takes new argument values for one launch.
  virtual void update(size_t position, const Launch& launch) = 0;
  virtual void launch(Stream stream) = 0;
};

// A point in a stream's work.
class Event {
 public:
  virtual ~Event() = default;
  virtual bool has_passed() = 0;
  virtual void wait() = 0;
};

// One device with a variant's kernels loaded. Thread-safe. All but `variant` and `enter` need a DeviceGuard.
class Device {
 public:
  virtual ~Device() = default;

  virtual const Variant& variant() const = 0;

  // Makes this device current. It returns whether `leave` has anything to restore.
  virtual bool enter() = 0;
  virtual void leave() noexcept = 0;
  // Checks that the stream is this device's, and says whether the caller is capturing it.
  virtual bool bind_stream(Stream stream) = 0;

  virtual size_t free_bytes() = 0;
  virtual void* allocate(size_t bytes) = 0;
  virtual void release(void* memory) = 0;
  // Memory that both kernels and the host can address.
  virtual void* allocate_shared_with_host(size_t bytes) = 0;
  virtual void release_shared_with_host(void* memory) = 0;
  // These two are complete when they return.
  virtual void copy_to_device(void* to, const void* from, size_t bytes) = 0;
  virtual void copy_to_host(void* to, const void* from, size_t bytes) = 0;
  // These two are in stream order, from and to memory that is shared with the host.
  virtual void upload(void* to, const void* from, size_t bytes, Stream stream) = 0;
  virtual void download(void* to, const void* from, size_t bytes, Stream stream) = 0;
  virtual void copy(void* to, const void* from, size_t bytes, Stream stream) = 0;
  virtual void clear(void* memory, size_t bytes, Stream stream) = 0;

  // Whether the kernel's cluster fits this part, or this slice of one.
  virtual bool can_launch(int /*kernel*/) { return true; }
  // Checks a launch against the device's limits, once for each shape.
  virtual void prepare(const Launch& launch) = 0;
  virtual void encode(const TensorMap& map, void* address, void* encoded) = 0;
  virtual void launch(const Launch& launch, Stream stream) = 0;
  // Runs them one after another, and gives the microseconds of each.
  virtual std::vector<double> time_launches(const std::vector<Launch>& launches, Stream stream) = 0;
  // Adds launches with branches or loops to the caller's capture, if the device's graphs can hold those.
  virtual bool capture_branches(const std::vector<Launch>& /*launches*/, Stream /*stream*/) { return false; }
  // Null on a device that has no graphs, or none that can hold these launches.
  virtual std::unique_ptr<LaunchGraph> build_graph(const std::vector<Launch>& launches) = 0;

  virtual std::unique_ptr<Event> record_event(Stream stream) = 0;
  virtual void synchronize(Stream stream) = 0;
  virtual void synchronize_all() = 0;
};

// Picks the program's variant for the device and loads its kernels.
std::unique_ptr<Device> open_device(int ordinal, const Program& program);

// Makes a device current, and restores what it found.
class DeviceGuard {
 public:
  explicit DeviceGuard(Device& device) : device_(device), must_leave_(device.enter()) {}
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard() {
    if (must_leave_) device_.leave();
  }

 private:
  Device& device_;
  bool must_leave_;
};

// Releases something with the device current. Nobody can be told of a failure, and giving up would leak, so a failure
// to enter is tried again.
template <class Action>
void clean_up(Device& device, Action release) noexcept {
  bool entered = false;
  for (int attempt = 0; attempt < 2 && !entered; ++attempt) {
    ignoring_failure([&] {
      const DeviceGuard guard(device);
      entered = true;
      release();
    });
  }
}

// Binds work to the caller's stream and its context.
class StreamGuard {
 public:
  StreamGuard(Device& device, Stream stream) : guard_(device), capturing_(device.bind_stream(stream)) {}
  bool capturing() const { return capturing_; }

 private:
  DeviceGuard guard_;
  bool capturing_;
};

}  // namespace ingot_runtime
