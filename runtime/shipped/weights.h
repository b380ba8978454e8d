#pragma once

#include <string_view>
#include <thread>

#include "model.h"

namespace ingot_runtime {

class JoinedThread {
 public:
  JoinedThread() = default;
  JoinedThread(const JoinedThread&) = delete;
  JoinedThread& operator=(const JoinedThread&) = delete;
  ~JoinedThread() { join(); }

  void start(std::function<void()> work) { thread_ = std::thread(std::move(work)); }
  void join() {
    if (thread_.joinable()) thread_.join();
  }

 private:
  std::thread thread_;
};

// A weights file on its way to a device. It is read and checked from the start, while the device is opened and filled.
class WeightsReader {
 public:
  WeightsReader(const Program& program, const IngotWeights* source);

  Memory upload(const std::shared_ptr<Device>& device);

 private:
  void read_header(std::string_view file);

  const Program& program_;
  const char* what_ = "the weights buffer";
  std::shared_ptr<const char> mapping_;
  std::string_view data_;
  bool is_intact_ = true;
  JoinedThread checker_;
};

}  // namespace ingot_runtime
