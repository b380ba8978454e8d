// The books, the frame around every call, and what tests control.
#include "tests/support/stand_in_driver/state.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

namespace stand_in {
namespace {

struct Refusal {
  CUresult result;
  std::string violation;
};

struct PlannedFailure {
  size_t position;
  CUresult result;
  bool sticky;
};

std::mutex mutex;
std::optional<PlannedFailure> planned;
thread_local std::map<std::string, std::function<void()>> interposed;

thread_local const char* next_name = nullptr;

int lasting_references() { return kRules.always_has_context ? 1 : 0; }

State* initial_state() {
  auto* fresh = new State;
  const char* gpus = std::getenv("STAND_IN_GPUS");
  char* rest = const_cast<char*>(gpus != nullptr ? gpus : "90 90");
  while (const long capability = std::strtol(rest, &rest, 0)) {
    fresh->contexts.push_back(
        {static_cast<int>(fresh->contexts.size()), static_cast<int>(capability), lasting_references()});
  }
  return fresh;
}

CUresult planned_result(Kind kind) {
  const size_t position = state().history.calls.size();
  if (!planned || position < planned->position) return CUDA_SUCCESS;
  return position == planned->position || (planned->sticky && kind == Kind::kWork) ? planned->result : CUDA_SUCCESS;
}

__attribute__((destructor)) void write_report() {
  const char* path = std::getenv("STAND_IN_REPORT");
  FILE* file = path != nullptr ? std::fopen(path, "w") : nullptr;
  if (file == nullptr) return;
  for (const std::string& violation : history().violations) std::fprintf(file, "violation %s\n", violation.c_str());
  for (const std::string& kind : live_objects()) std::fprintf(file, "leak %s\n", kind.c_str());
  std::map<std::string, int> counts;
  for (const std::string& name : history().calls) ++counts[name];
  for (const auto& [name, count] : counts) std::fprintf(file, "%s %d\n", name.c_str(), count);
  std::fclose(file);
}

}  // namespace

State& state() {
  static State* const only = initial_state();
  return *only;
}

void rule(bool holds, CUresult otherwise, const std::string& what) {
  if (!holds) throw Refusal{otherwise, what};
}

void answer(CUresult result) { throw Refusal{result, ""}; }

void rename_next_call(const char* name) { next_name = name; }

CUresult call(const char* name, Kind kind, const std::function<void()>& body) {
  if (next_name != nullptr) name = std::exchange(next_name, nullptr);
  if (const auto first = interposed.extract(name)) first.mapped()();
  const std::scoped_lock lock(mutex);
  const CUresult result = planned_result(kind);
  state().history.calls.emplace_back(name);
  if (result != CUDA_SUCCESS && kind != Kind::kUndo) return result;
  try {
    rule(state().initialised, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    if (kind == Kind::kWork) current_context();
    body();
    return result;
  } catch (const Refusal& refusal) {
    if (!refusal.violation.empty()) state().history.violations.push_back(name + (": " + refusal.violation));
    return refusal.result;
  }
}

const History& history() { return state().history; }

void reset_history() {
  state().history = {};
  planned.reset();
}

std::vector<std::string> live_objects() {
  std::vector<std::string> kinds;
  for (const auto& [handle, object] : state().objects) kinds.emplace_back(object->kind);
  for (const CUctx_st& context : state().contexts)
    kinds.insert(kinds.end(), context.references - lasting_references(), "context");
  std::ranges::sort(kinds);
  return kinds;
}

void define_image(const void* address, const Image& image) { state().images[address] = image; }
void set_capability(int device, int capability) { state().contexts.at(device).capability = capability; }

void interpose(const std::string& call, std::function<void()> action) { interposed[call] = std::move(action); }

void plan_failure(size_t calls_before, CUresult result, bool sticky) {
  planned = {state().history.calls.size() + calls_before, result, sticky};
}

}  // namespace stand_in
