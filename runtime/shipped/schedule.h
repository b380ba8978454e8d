#pragma once

#include <memory>
#include <vector>

#include "device.h"
#include "tensors.h"

namespace ingot_runtime {

// The launches for one set of input shapes. New addresses touch only the launches that use them.
class Schedule final : private Recorder {
 public:
  explicit Schedule(Device& device) : device_(device) {}

  // Forgets any earlier shapes, but keeps their memory. After a failure, the schedule must not be run.
  void record(const Entry& entry, Record launches, const std::vector<Index>& input_shapes, CallShapes shapes,
              size_t most_launches);
  // Growing by steps would cost a new shape several times what recording it does.
  void reserve_like(const Schedule& other);

  const std::vector<Index>& input_shapes() const { return input_shapes_; }
  const CallShapes& shapes() const { return shapes_; }
  bool has_reports() const { return has_reports_; }
  size_t workspace_bytes() const { return static_cast<size_t>(workspace_bytes_); }

  // `bases` has one word for each Buffer::base: an address, or the value of an input on the host.
  void run(const std::vector<uint64_t>& bases, Stream stream, bool capturing, bool repeats_last_run);
  void run_timed(const std::vector<uint64_t>& bases, Stream stream, std::vector<double>& microseconds);
  void run_observed(const std::vector<uint64_t>& bases, Stream stream, IngotObserver observer, void* context);

 private:
  struct alignas(128) Block {
    char bytes[128];
  };
  // An argument that depends on a base.
  struct Binding {
    Index addend;
    uint32_t launch;
    uint32_t offset;
    int base;
    int size;  // 0 for a tensor map, which is the next one in maps_.
  };

  Buffer input(int position) override;
  Buffer output(int position) override;
  Buffer reserve(Sizes bytes) override;
  Buffer fault_flag(int slot) override;
  bool can_launch(int kernel) override { return device_.can_launch(kernel); }
  void launch(int kernel, Dim3 grid, Index shared_bytes, std::initializer_list<Argument> arguments,
              const char* layer) override;

  void begin_branch(bool loops) override;
  void end_branch() override;

  // Visits each launch that is to run, and waits for the stream wherever the device decides that.
  template <class Visit>
  void walk(size_t first, size_t end, Stream stream, const Visit& visit);
  bool decision(Stream stream);
  void add_argument(const Argument& argument, const char* layer);
  void add_binding(Buffer buffer, size_t offset, int size);
  void place(const Argument& argument, size_t offset, const char* layer);
  char* storage() { return reinterpret_cast<char*>(storage_.data()); }
  void bind(const std::vector<uint64_t>& bases);
  void bind_if_changed(const std::vector<uint64_t>& bases);

  Device& device_;
  const Entry* entry_ = nullptr;
  std::vector<Index> input_shapes_;
  CallShapes shapes_;
  size_t most_launches_ = 0;
  Index workspace_bytes_ = 0;
  std::vector<Launch> launches_;
  std::vector<Block> storage_;
  size_t storage_used_ = 0;
  std::vector<void*> arguments_;
  std::vector<Binding> bindings_;
  std::vector<TensorMap> maps_;
  std::vector<uint64_t> bound_bases_;
  std::unique_ptr<LaunchGraph> graph_;
  size_t runs_ = 0;
  std::vector<size_t> open_branches_;
  bool has_branches_ = false;
  bool has_reports_ = false;
};

}  // namespace ingot_runtime
