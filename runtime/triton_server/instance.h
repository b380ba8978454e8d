#pragma once

#include <optional>

#include "runtime/triton_server/batch.h"
#include "runtime/triton_server/sequences.h"

namespace ingot_triton {

// What the backend takes from config.pbtxt.
struct Settings {
  bool batched = false;
  size_t sequences = 0;                                            // For each instance; 0 unless the model has state.
  std::chrono::microseconds idle_limit = std::chrono::seconds(1);  // The server's default.
};

// One of the server's model instances. The server never enters it twice at once.
class Instance {
 public:
  Instance(server::Instance* handle, ingot_loader::Model model, Settings settings);

  // Answers and releases every request, whatever fails.
  void execute(std::span<server::Request* const> handles);

 private:
  void run_together(std::span<Request* const> requests);
  void run_in_sequence(Request& request);
  void answer(std::span<Request* const> requests, const Timing& timing);

  server::Instance* handle_;
  ingot_loader::Model model_;
  Settings settings_;
  std::vector<Batch> batches_;  // One for each entry.
  // After the batches, so that they wait for the device before their memory is released.
  std::optional<ingot_loader::Runner> runner_;
  Sequences sequences_;
};

}  // namespace ingot_triton
