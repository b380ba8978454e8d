#include "runner.h"

#include <algorithm>

#include "failure.h"

namespace ingot_runtime {
namespace {

constexpr size_t kMostSchedules = 32;

uint64_t as_word(const void* address) { return reinterpret_cast<uintptr_t>(address); }

std::shared_ptr<int> allocate_flags(const std::shared_ptr<Device>& device, size_t count) {
  if (count == 0) return nullptr;
  auto* flags = static_cast<int*>(device->allocate_shared_with_host(count * sizeof(int)));
  std::fill_n(flags, count, 0);
  return {flags, [device](int* memory) { clean_up(*device, [&] { device->release_shared_with_host(memory); }); }};
}

}  // namespace

Runner::Runner(std::shared_ptr<Model> model, const IngotAllocator* allocator)
    : model_(std::move(model)),
      program_(model_->program()),
      entry_(program_.entries[0]),
      device_(*model_->device()),
      weights_(model_->weights()) {
  if (allocator != nullptr) {
    if (allocator->allocate == nullptr || allocator->release == nullptr)
      reject("an allocator needs both of its functions");
    allocator_ = *allocator;
  }
  const DeviceGuard guard(device_);
  bases_.resize(Buffer::kFirstTensor + entry_.inputs.size + entry_.outputs.size);
  faults_ = allocate_flags(model_->device(), device_.variant().fault_layers.size);
  state_ = allocate_memory(model_->device(), static_cast<size_t>(program_.state_bytes));
  if (state_ != nullptr) {
    reset(nullptr);
    device_.synchronize(nullptr);
  }
}

Runner::~Runner() {
  clean_up(device_, [&] {
    ignoring_failure([&] { device_.synchronize_all(); });
    schedules_.clear();
    retired_.clear();
  });
}

std::unique_ptr<Schedule> Runner::spare_schedule() {
  if (schedules_.size() == kMostSchedules) {
    std::unique_ptr<Schedule> oldest = std::move(schedules_.back());
    schedules_.pop_back();
    return oldest;
  }
  auto fresh = std::make_unique<Schedule>(device_);
  if (!schedules_.empty()) fresh->reserve_like(*schedules_.front());
  return fresh;
}

Schedule& Runner::schedule_for(Span<DLTensor> inputs) {
  describe_input_shapes(entry_, inputs, input_shapes_);
  auto found = std::find_if(schedules_.begin(), schedules_.end(),
                            [&](const auto& schedule) { return schedule->input_shapes() == input_shapes_; });
  if (found == schedules_.end()) {
    CallShapes shapes = resolve_shapes(entry_, inputs);
    std::unique_ptr<Schedule> fresh = spare_schedule();
    fresh->record(entry_, device_.variant().records[0], input_shapes_, std::move(shapes), most_launches_);
    found = schedules_.insert(schedules_.end(), std::move(fresh));
  }
  std::rotate(schedules_.begin(), found, found + 1);
  return *schedules_.front();
}

Memory Runner::allocate_workspace(size_t bytes) const {
  if (allocator_.allocate == nullptr) return allocate_memory(model_->device(), bytes);
  void* address = allocator_.allocate(allocator_.context, bytes);
  if (address == nullptr) fail(INGOT_OUT_OF_MEMORY, "the caller's allocator gave no workspace of ", bytes, " bytes");
  Memory memory(address, [allocator = allocator_](void* own) { allocator.release(allocator.context, own); });
  if (as_word(address) % 256 != 0) reject("the caller's allocator gave memory that is not aligned to 256 bytes");
  return memory;
}

void Runner::pin(const Memory& memory) {
  if (std::find(pinned_.begin(), pinned_.end(), memory) == pinned_.end()) pinned_.push_back(memory);
}

void Runner::replace(Memory& held, Memory fresh, Stream stream, bool capturing) {
  // An event recorded during a capture would mark nothing.
  if (capturing) {
    pin(held);
  } else if (held != nullptr) {
    retired_.push_back({held, device_.record_event(stream)});
  }
  held = std::move(fresh);
}

void Runner::release_retired() {
  while (!retired_.empty() && retired_.front().last_use->has_passed()) retired_.erase(retired_.begin());
}

void Runner::run(Span<DLTensor> inputs, Span<DLTensor> outputs, Stream stream, std::vector<double>* microseconds) {
  check_types(inputs, entry_.inputs, "input");
  check_types(outputs, entry_.outputs, "output");
  const StreamGuard guard(device_, stream);
  if (observer_ != nullptr && guard.capturing()) reject("an observed run cannot be captured");
  if (microseconds != nullptr && guard.capturing()) reject("a timed run cannot be captured");
  const Schedule* last = schedules_.empty() ? nullptr : schedules_.front().get();
  Schedule& schedule = schedule_for(inputs);
  check_memory(entry_, inputs, outputs, schedule.shapes(), model_->place());

  if (!guard.capturing()) release_retired();
  if (state_ == nullptr && !model_->weights_are(weights_))
    replace(weights_, model_->weights(), stream, guard.capturing());
  if (schedule.workspace_bytes() > workspace_bytes_) {
    // Some room to spare, so that slowly growing shapes do not allocate on every run.
    const size_t bytes = std::max(schedule.workspace_bytes(), workspace_bytes_ + workspace_bytes_ / 4);
    replace(workspace_, allocate_workspace(bytes), stream, guard.capturing());
    workspace_bytes_ = bytes;
  }
  if (guard.capturing()) {
    pin(weights_);
    pin(workspace_);
  }

  bases_[Buffer::kWeights] = as_word(weights_.get());
  bases_[Buffer::kState] = as_word(state_.get());
  bases_[Buffer::kWorkspace] = as_word(workspace_.get());
  bases_[Buffer::kFaults] = as_word(faults_.get());
  uint64_t* base = bases_.data() + Buffer::kFirstTensor;
  for (size_t i = 0; i < inputs.size; ++i, ++base) {
    *base = entry_.inputs[i].on_host != 0 ? 0 : as_word(address_of(inputs[i]));
    if (entry_.inputs[i].on_host != 0) std::memcpy(base, address_of(inputs[i]), inputs[i].dtype.bits / 8);
  }
  for (const DLTensor& output : outputs) *base++ = as_word(address_of(output));
  if (microseconds != nullptr) return schedule.run_timed(bases_, stream, *microseconds);
  if (observer_ != nullptr) return schedule.run_observed(bases_, stream, observer_, observer_context_);
  schedule.run(bases_, stream, guard.capturing(), &schedule == last);
}

void Runner::synchronize(Stream stream) {
  const StreamGuard guard(device_, stream);
  if (guard.capturing()) reject("a stream cannot be synchronised while it is being captured");
  device_.synchronize(stream);
  release_retired();
  const Span<const char*> layers = device_.variant().fault_layers;
  int* flags = faults_.get();
  const int* first = std::find_if(flags, flags + layers.size, [](int flag) { return flag != 0; });
  if (first == flags + layers.size) return;
  std::fill_n(flags, layers.size, 0);
  fail(INGOT_INDEX_OUT_OF_RANGE, "an index was out of range in ", layers[static_cast<size_t>(first - flags)]);
}

void Runner::reset(Stream stream) {
  const StreamGuard guard(device_, stream);
  if (!model_->weights_are(weights_)) replace(weights_, model_->weights(), stream, guard.capturing());
  if (state_ == nullptr) return;
  if (guard.capturing()) pin(weights_);
  device_.clear(state_.get(), static_cast<size_t>(program_.state_bytes), stream);
  for (const Transfer& part : program_.state_from_weights) {
    device_.copy(static_cast<char*>(state_.get()) + part.to, static_cast<char*>(weights_.get()) + part.from,
                 static_cast<size_t>(part.bytes), stream);
  }
}

void Runner::limit_launches(size_t count) {
  const DeviceGuard guard(device_);
  schedules_.clear();
  most_launches_ = count;
}

void Runner::observe(IngotObserver observer, void* context) {
  observer_ = observer;
  observer_context_ = context;
}

void Runner::release_captures() {
  const DeviceGuard guard(device_);
  device_.synchronize_all();
  pinned_.clear();
}

}  // namespace ingot_runtime
