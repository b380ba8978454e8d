#include "runtime/triton_server/instance.h"

namespace ingot_triton {

Instance::Instance(server::Instance* handle, ingot_loader::Model model, Settings settings)
    : handle_(handle),
      model_(std::move(model)),
      settings_(settings),
      sequences_(model_, settings.sequences, settings.idle_limit) {
  for (size_t entry = 0; entry < model_.library().entries().size(); ++entry) batches_.emplace_back(model_, entry);
  if (settings_.sequences == 0) runner_.emplace(model_);
}

void Instance::execute(std::span<server::Request* const> handles) {
  // Nothing below this allocation throws, so the server keeps either all of the requests or none.
  std::vector<Request> requests;
  std::vector<Request*> group;
  requests.reserve(handles.size());
  group.reserve(handles.size());
  for (server::Request* handle : handles) {
    Request& request = requests.emplace_back(handle, model_, settings_.batched);
    if (!runner_) {
      run_in_sequence(request);
    } else if (server::Error* error = server::guarded([&] { request.read(); })) {
      request.finish(handle_, {now()}, error);
    } else {
      if (!group.empty() && !request.can_join(*group[0])) {
        run_together(group);
        group.clear();
      }
      group.push_back(&request);
    }
  }
  if (!group.empty()) run_together(group);
}

void Instance::run_together(std::span<Request* const> requests) {
  Timing timing{now()};
  server::Error* error = server::guarded([&] { batches_[requests[0]->entry()].run(*runner_, requests, timing); });
  if (error == nullptr) return answer(requests, timing);
  if (requests.size() == 1) return requests[0]->finish(handle_, timing, error);
  // A flag does not say which row raised it, so each request now runs alone and only the bad ones fail.
  server::TRITONSERVER_ErrorDelete(error);
  for (size_t i = 0; i < requests.size(); ++i) run_together(requests.subspan(i, 1));
}

void Instance::run_in_sequence(Request& request) {
  Timing timing{now()};
  Request* const alone[] = {&request};
  std::string ended;
  server::Error* error = server::guarded([&] {
    const std::string id = request.sequence();
    if ((request.flags() & server::kSequenceEnd) != 0) ended = id;
    const bool starts = (request.flags() & server::kSequenceStart) != 0;
    ingot_loader::Runner& runner = starts ? sequences_.start(id, Batch::stream()) : sequences_.resume(id);
    request.read();
    batches_[request.entry()].run(runner, alone, timing);
  });
  if (!ended.empty()) sequences_.end(ended);
  error == nullptr ? answer(alone, timing) : request.finish(handle_, timing, error);
}

void Instance::answer(std::span<Request* const> requests, const Timing& timing) {
  int64_t rows = 0;
  for (const Request* request : requests) rows += request->rows();
  server::succeeded(server::TRITONBACKEND_ModelInstanceReportBatchStatistics(
      handle_, rows, timing.start, timing.compute_start, timing.compute_end, now()));
  int64_t first_row = 0;
  for (Request* request : requests) {
    request->finish(handle_, timing,
                    server::guarded([&] { batches_[request->entry()].write_outputs(*request, first_row); }));
    first_row += request->rows();
  }
}

}  // namespace ingot_triton
