#pragma once

#include <span>

#include "runtime/triton_server/request.h"

namespace ingot_triton {

// Joins requests along their first axis, runs them, and shares out the results. Its memory is kept between batches.
class Batch {
 public:
  Batch(const ingot_loader::Model& model, size_t entry);

  void run(ingot_loader::Runner& runner, std::span<Request* const> requests, Timing& timing);
  // Gives a request its rows of the last run, or everything if it ran alone.
  void write_outputs(Request& request, int64_t first_row) const;

  // Each instance has a thread, and so a stream, of its own: this is the thread's default stream in CUDA and HIP.
  static void* stream() { return reinterpret_cast<void*>(2); }

 private:
  struct Staged {
    IngotTensorInfo info;
    Shape shape;
    std::vector<char> host;
    std::shared_ptr<void> device;
    size_t capacity = 0;
  };

  DLTensor place(Staged& tensor) const;

  const ingot_loader::Model& model_;
  size_t entry_;
  std::vector<Staged> inputs_;
  std::vector<Staged> outputs_;
  bool is_joined_ = false;
};

}  // namespace ingot_triton
