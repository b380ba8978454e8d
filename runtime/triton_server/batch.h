#pragma once

#include <mutex>
#include <span>

#include "runtime/triton_server/copier.h"
#include "runtime/triton_server/request.h"

namespace ingot_triton {

// Joins requests along their first axis, runs them, and shares out the results. Its memory is kept between batches.
// What lies in the server's GPU memory stays on the device, and a request that runs alone has it used in place.
class Batch {
 public:
  Batch(const ingot_loader::Model& model, size_t entry, const Settings& settings, Copier& copier);

  // Holds `turn` only while it needs the runner, so that another batch's copies go on meanwhile.
  void run(ingot_loader::Runner& runner, std::mutex& turn, std::span<Request* const> requests, Timing& timing);
  // Gives the last run's request of that position its outputs.
  void write_outputs(Request& request, size_t position);

 private:
  struct Room {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };
  struct Staged {
    IngotTensorInfo info;
    Shape shape;
    Room host;
    Room device;
    char* address = nullptr;  // Where the run has it: in `device`, or in the server's memory.
    bool is_on_host = false;  // Whether `host` has the last run's output.
  };
  // A request's part of the last run.
  struct Share {
    int64_t first_row = 0;
    std::vector<Shape> output_shapes;
  };

  char* host_room(Staged& tensor);
  char* device_room(Staged& tensor) const;
  bool can_use_in_place(const Piece& piece, const Staged& tensor) const;
  DLTensor describe(Staged& tensor) const;

  void gather(size_t input, std::span<Request* const> requests);
  void place_output(size_t output, std::span<Request* const> requests);
  std::vector<Shape> output_shapes_alone(const Request& request) const;
  void share_out(std::span<Request* const> requests);

  const ingot_loader::Model& model_;
  size_t entry_;
  const Settings& settings_;
  Copier& copier_;
  std::vector<Staged> inputs_;
  std::vector<Staged> outputs_;
  std::vector<Share> shares_;
};

}  // namespace ingot_triton
