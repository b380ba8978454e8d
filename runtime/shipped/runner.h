#pragma once

#include <memory>
#include <vector>

#include "model.h"
#include "schedule.h"

namespace ingot_runtime {

class Runner {
 public:
  Runner(std::shared_ptr<Model> model, const IngotAllocator* allocator);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  void run(size_t entry, Span<DLTensor> inputs, Span<DLTensor> outputs, Stream stream,
           std::vector<double>* microseconds = nullptr);
  // Makes the workspace large enough for inputs of these shapes.
  void reserve(size_t entry, Span<DLTensor> inputs, Stream stream);
  void synchronize(Stream stream);
  // Throws if a run that has finished met a bad index.
  void report_faults();
  // For a caller that keeps results of its own between runs, which other weights would not match.
  void keep_weights() { keeps_weights_ = true; }
  void write_real_shapes(DLTensor* outputs, size_t count) const;
  void reset(Stream stream);
  void copy_state(const Runner& from, Stream stream);
  void save_state(void* bytes, size_t size, Stream stream);
  void restore_state(const void* bytes, size_t size, Stream stream);
  void seed(uint64_t seed, Stream stream);
  void release_captures();
  void limit_launches(size_t count);
  void observe(IngotObserver observer, void* context);

 private:
  // Memory that enqueued runs may still be using.
  struct Retired {
    Memory memory;
    std::unique_ptr<Event> last_use;
  };

  std::unique_ptr<Schedule> spare_schedule();
  Schedule& schedule_for(size_t entry, Span<DLTensor> inputs);
  void prepare_state_copy(const void* bytes, size_t size, Stream stream);
  char* generator() const { return static_cast<char*>(state_.get()) + program_.state_bytes; }
  Memory allocate_workspace(size_t bytes) const;
  void grow_workspace(size_t needed, Stream stream, bool capturing);
  void replace(Memory& held, Memory fresh, Stream stream, bool capturing);
  void release_retired();
  void pin(const Memory& memory);

  std::shared_ptr<Model> model_;
  const Program& program_;
  const Entry* last_entry_ = nullptr;
  bool may_be_running_ = false;
  bool keeps_weights_ = false;
  Device& device_;
  IngotAllocator allocator_{};
  Memory weights_;
  Memory state_;
  Memory workspace_;
  size_t workspace_bytes_ = 0;
  size_t most_launches_ = SIZE_MAX;
  IngotObserver observer_ = nullptr;
  void* observer_context_ = nullptr;
  std::shared_ptr<int> faults_;
  std::shared_ptr<Index> reports_;
  std::vector<Retired> retired_;
  std::vector<Memory> pinned_;
  std::vector<std::unique_ptr<Schedule>> schedules_;  // The most recently used first.
  std::vector<Index> input_shapes_;
  std::vector<uint64_t> bases_;
};

}  // namespace ingot_runtime
