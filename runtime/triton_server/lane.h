#pragma once

#include "runtime/triton_server/batch.h"

namespace ingot_triton {

// A stream and its buffers, through which requests go from their inputs to their answers. For one thread.
class Lane {
 public:
  // Lanes that share a runner share `turn`.
  Lane(server::Instance* handle, const ingot_loader::Model& model, const Settings& settings, std::mutex& turn);

  void* stream() const { return copier_->stream(); }

  // Both answer and release every request, whatever fails. The second takes requests that are read, and can be joined.
  void run_all(ingot_loader::Runner& runner, std::span<Request> requests) noexcept;
  void run_together(ingot_loader::Runner& runner, std::span<Request* const> requests) noexcept;

 private:
  template <class Action>
  server::Error* attempt(Action action) noexcept;

  server::Instance* handle_;
  std::mutex& turn_;
  std::unique_ptr<Copier> copier_;
  std::vector<Batch> batches_;  // One for each entry.
};

}  // namespace ingot_triton
