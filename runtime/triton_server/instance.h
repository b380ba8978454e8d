#pragma once

#include <condition_variable>
#include <list>
#include <optional>
#include <thread>

#include "runtime/triton_server/lane.h"
#include "runtime/triton_server/sequences.h"

namespace ingot_triton {

// One of the server's model instances. The server never enters it twice at once.
// Without state it has two lanes, each with a thread, so that one copies and answers while the other runs.
class Instance {
 public:
  Instance(server::Instance* handle, ingot_loader::Model model, Settings settings);

  // Unless this throws, every request is answered and released, whatever fails; perhaps after it has returned.
  void execute(std::span<server::Request* const> handles);

 private:
  void serve(Lane& lane, std::vector<Request>& work, const std::stop_token& stop);
  void run_in_sequence(Request& request);

  server::Instance* handle_;
  ingot_loader::Model model_;
  Settings settings_;
  std::mutex turn_;
  std::list<Lane> lanes_;
  // After the lanes, so that they wait for the device before the lanes' memory is released.
  std::optional<ingot_loader::Runner> runner_;
  Sequences sequences_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::list<std::vector<Request>> work_;  // For each lane's thread; empty while that is free.
  std::vector<std::jthread> threads_;     // Last, so that they finish their work first.
};

}  // namespace ingot_triton
