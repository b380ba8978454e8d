#pragma once

#include <algorithm>
#include <chrono>
#include <list>
#include <string>

#include "runtime/triton_server/server_api.h"

namespace ingot_triton {

// The runners of a model with state: one for each sequence that the server has given to an instance.
class Sequences {
 public:
  Sequences(const ingot_loader::Model& model, size_t usual, std::chrono::microseconds idle_limit)
      : model_(model), usual_(usual), idle_limit_(idle_limit) {}

  // The server does not say when a sequence is cancelled or times out, so a full list does not show which one is over.
  // Only one that has been idle for well past the server's limit surely is; until then the list grows.
  ingot_loader::Runner& start(const std::string& id, void* stream) {
    auto slot = find(id);
    if (slot == slots_.end()) slot = find("");
    if (slot == slots_.end()) {
      const bool may_take_oldest =
          slots_.size() >= usual_ &&
          std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - slots_.front().used) / 2 > idle_limit_;
      slot = may_take_oldest ? slots_.begin() : slots_.emplace(slots_.end(), model_);
    }
    slot->id.clear();
    slot->runner.reset(stream);
    slot->id = id;
    return resume(id);
  }

  ingot_loader::Runner& resume(const std::string& id) {
    const auto slot = find(id);
    if (slot == slots_.end()) server::reject("sequence " + id + " has no state here; start it again");
    slots_.splice(slots_.end(), slots_, slot);
    slot->used = Clock::now();
    return slot->runner;
  }

  void end(const std::string& id) {
    if (const auto slot = find(id); slot != slots_.end()) slot->id.clear();
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct Slot {
    explicit Slot(const ingot_loader::Model& model) : runner(model) {}
    std::string id;  // Empty while it is free.
    Clock::time_point used;
    ingot_loader::Runner runner;
  };

  std::list<Slot>::iterator find(const std::string& id) { return std::ranges::find(slots_, id, &Slot::id); }

  const ingot_loader::Model& model_;
  size_t usual_;
  std::chrono::microseconds idle_limit_;
  std::list<Slot> slots_;  // The least recently used first.
};

}  // namespace ingot_triton
