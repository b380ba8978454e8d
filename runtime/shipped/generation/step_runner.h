// The device's side of generation: the pool's memory, and two steps at a time on their way there and back.
#pragma once

#include <array>

#include "runner.h"
#include "step_tables.h"

namespace ingot_runtime {

class StepRunner {
 public:
  // It takes the workspace for the largest step.
  StepRunner(const std::shared_ptr<Model>& model, StepLayout largest, Stream stream);

  size_t free_bytes();
  void allocate_pool(int pages);

  void enqueue(const StepTables& tables);
  // Waits for the oldest step. Its results last until the second step after it is enqueued.
  const step::Result* wait();

 private:
  struct Turn {
    Memory words;
    size_t capacity = 0;
    Memory results;
    std::unique_ptr<Event> done;
  };

  void make_room(Turn& turn, size_t words);
  void describe_step(StepLayout layout, bool has_tiles);

  std::shared_ptr<Device> device_;
  const Generation& generation_;
  Stream stream_;
  Memory pool_;
  Memory words_;
  size_t capacity_ = 0;
  Memory results_;
  Memory previous_;
  std::array<Turn, 2> turns_;
  size_t enqueued_ = 0;
  size_t waited_ = 0;
  int64_t has_tiles_ = 0;
  std::vector<std::vector<int64_t>> shapes_;
  std::vector<DLTensor> tensors_;  // The inputs, and then the output.
  // Last, so that it waits for the device before the memory above is released.
  Runner runner_;
};

}  // namespace ingot_runtime
