#include "runtime/triton_server/lane.h"

#include <algorithm>

namespace ingot_triton {

Lane::Lane(server::Instance* handle, const ingot_loader::Model& model, const Settings& settings, std::mutex& turn)
    : handle_(handle),
      turn_(turn),
      copier_(model.device().device_type == kDLCUDA ? make_cuda_copier(model.device().device_id)
                                                    : make_plain_copier(model)) {
  for (size_t entry = 0; entry < model.library().entries().size(); ++entry)
    batches_.emplace_back(model, entry, settings, *copier_);
}

// After a failure, copies may still be using memory that is about to be released or filled again.
template <class Action>
server::Error* Lane::attempt(Action action) noexcept {
  server::Error* error = server::guarded(action);
  if (error != nullptr) server::succeeded(server::guarded([&] { copier_->wait(); }));
  return error;
}

void Lane::run_all(ingot_loader::Runner& runner, std::span<Request> requests) noexcept {
  std::vector<std::vector<Request*>> groups;
  for (Request& request : requests) {
    server::Error* error = server::guarded([&] {
      request.read();
      const auto group = std::ranges::find_if(groups, [&](const auto& others) { return request.can_join(*others[0]); });
      group != groups.end() ? group->push_back(&request) : groups.push_back({&request});
    });
    if (error != nullptr) request.finish(handle_, {now()}, error);
  }
  for (const std::vector<Request*>& group : groups) run_together(runner, group);
}

void Lane::run_together(ingot_loader::Runner& runner, std::span<Request* const> requests) noexcept {
  Batch& batch = batches_[requests[0]->entry()];
  Timing timing{now()};
  if (server::Error* error = attempt([&] { batch.run(runner, turn_, requests, timing); })) {
    if (requests.size() == 1) return requests[0]->finish(handle_, timing, error);
    // A flag does not say which row raised it, so each request now runs alone and only the bad ones fail.
    server::TRITONSERVER_ErrorDelete(error);
    for (size_t i = 0; i < requests.size(); ++i) run_together(runner, requests.subspan(i, 1));
    return;
  }
  int64_t rows = 0;
  for (const Request* request : requests) rows += request->rows();
  server::succeeded(server::TRITONBACKEND_ModelInstanceReportBatchStatistics(
      handle_, rows, timing.start, timing.compute_start, timing.compute_end, now()));
  for (size_t i = 0; i < requests.size(); ++i)
    requests[i]->finish(handle_, timing, attempt([&] { batch.write_outputs(*requests[i], i); }));
}

}  // namespace ingot_triton
