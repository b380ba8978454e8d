#include "runtime/triton_server/instance.h"

namespace ingot_triton {

Instance::Instance(server::Instance* handle, ingot_loader::Model model, Settings settings)
    : handle_(handle),
      model_(std::move(model)),
      settings_(std::move(settings)),
      sequences_(model_, settings_.sequences, settings_.idle_limit) {
  lanes_.emplace_back(handle_, model_, settings_, turn_);
  if (settings_.sequences > 0) return;
  lanes_.emplace_back(handle_, model_, settings_, turn_);
  runner_.emplace(model_);
  for (Lane& lane : lanes_) {
    threads_.emplace_back(
        [this, &lane, &work = work_.emplace_back()](const std::stop_token& stop) { serve(lane, work, stop); });
  }
}

void Instance::execute(std::span<server::Request* const> handles) {
  // Nothing below this allocation throws, so the server keeps either all of the requests or none.
  std::vector<Request> requests;
  requests.reserve(handles.size());
  for (server::Request* handle : handles) requests.emplace_back(handle, model_, settings_);
  if (!runner_) {
    for (Request& request : requests) run_in_sequence(request);
    return;
  }
  std::unique_lock lock(mutex_);
  const auto free_lane = [&] { return std::ranges::find_if(work_, &std::vector<Request>::empty); };
  free_lane()->swap(requests);
  changed_.notify_all();
  // Until this returns, the server goes on gathering the next batch.
  changed_.wait(lock, [&] { return free_lane() != work_.end(); });
}

void Instance::serve(Lane& lane, std::vector<Request>& work, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !work.empty(); })) {
    lock.unlock();
    lane.run_all(*runner_, work);  // NOLINT(bugprone-unchecked-optional-access): a thread comes with a runner.
    lock.lock();
    work.clear();
    changed_.notify_all();
  }
}

void Instance::run_in_sequence(Request& request) {
  Lane& lane = lanes_.front();
  ingot_loader::Runner* runner = nullptr;
  std::string ended;
  server::Error* error = server::guarded([&] {
    const std::string id = request.sequence();
    if ((request.flags() & server::kSequenceEnd) != 0) ended = id;
    const bool starts = (request.flags() & server::kSequenceStart) != 0;
    runner = starts ? &sequences_.start(id, lane.stream()) : &sequences_.resume(id);
    request.read();
  });
  Request* const alone[] = {&request};
  error == nullptr ? lane.run_together(*runner, alone) : request.finish(handle_, {now()}, error);
  if (!ended.empty()) sequences_.end(ended);
}

}  // namespace ingot_triton
