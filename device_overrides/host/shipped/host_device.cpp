// The host as a device: memory is the process's own, and a launch is complete when it returns.
#include <unistd.h>

#include <chrono>
#include <cstdlib>

#include "failure.h"
#include "host_grid.h"

namespace ingot_runtime {
namespace host {
namespace {

class PassedEvent final : public Event {
 public:
  bool has_passed() override { return true; }
  void wait() override {}
};

class HostDevice final : public Device {
 public:
  explicit HostDevice(const Variant& variant) : variant_(variant) {}

  const Variant& variant() const override { return variant_; }
  bool enter() override { return false; }
  void leave() noexcept override {}
  bool bind_stream(Stream) override { return false; }

  // A quarter of the machine's, since the system's count of free pages leaves out its file cache.
  size_t free_bytes() override { return static_cast<size_t>(sysconf(_SC_PHYS_PAGES) / 4 * sysconf(_SC_PAGESIZE)); }
  void* allocate(size_t bytes) override {
    void* memory = nullptr;
    if (posix_memalign(&memory, 256, bytes) != 0) fail(INGOT_OUT_OF_MEMORY, "cannot allocate ", bytes, " bytes");
    return memory;
  }
  void release(void* memory) override { std::free(memory); }
  void* allocate_shared_with_host(size_t bytes) override { return allocate(bytes); }
  void release_shared_with_host(void* memory) override { release(memory); }

  void copy_to_device(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }
  void copy_to_host(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }
  void upload(void* to, const void* from, size_t bytes, Stream) override { std::memcpy(to, from, bytes); }
  void download(void* to, const void* from, size_t bytes, Stream) override { std::memcpy(to, from, bytes); }
  void copy(void* to, const void* from, size_t bytes, Stream) override { std::memcpy(to, from, bytes); }
  void clear(void* memory, size_t bytes, Stream) override { std::memset(memory, 0, bytes); }

  // A GPU's limits, so that what passes here can launch there.
  void prepare(const Launch& launch) override {
    const Dim3 grid = launch.grid;
    const Kernel& kernel = variant_.kernels[launch.kernel];
    if (grid.x % kernel.cluster.x != 0 || grid.y % kernel.cluster.y != 0 || grid.z % kernel.cluster.z != 0) {
      reject("at these sizes the grid of ", kernel.name, " in ", launch.layer, " is not a whole number of clusters");
    }
    const bool fits =
        grid.x > 0 && grid.y > 0 && grid.z > 0 && grid.x <= INT32_MAX && grid.y <= 65535 && grid.z <= 65535;
    if (fits && launch.shared_bytes >= 0 && launch.shared_bytes <= Index{227} * 1024) return;
    reject("at these sizes ", kernel.name, " in ", launch.layer, " has a grid of (", grid.x, ", ", grid.y, ", ", grid.z,
           ") and ", launch.shared_bytes, " bytes of shared memory, past a GPU's limit");
  }

  void encode(const TensorMap&, void*, void*) override { reject("the host target has no tensor maps"); }
  void launch(const Launch& launch, Stream) override { run_grid(variant_.kernels[launch.kernel], launch); }
  std::vector<double> time_launches(const std::vector<Launch>& launches, Stream stream) override {
    std::vector<double> microseconds;
    for (const Launch& one : launches) {
      const auto start = std::chrono::steady_clock::now();
      launch(one, stream);
      microseconds.push_back(
          std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
    }
    return microseconds;
  }
  std::unique_ptr<LaunchGraph> build_graph(const std::vector<Launch>&) override { return nullptr; }
  std::unique_ptr<Event> record_event(Stream) override { return std::make_unique<PassedEvent>(); }
  void synchronize(Stream) override {}
  void synchronize_all() override {}

 private:
  const Variant& variant_;
};

}  // namespace
}  // namespace host

std::unique_ptr<Device> open_device(int ordinal, const Program& program) {
  if (ordinal != 0) fail(INGOT_NO_DEVICE, "there is no device ", ordinal, "; the host target has only device 0");
  return std::make_unique<host::HostDevice>(program.variants[0]);
}

}  // namespace ingot_runtime
