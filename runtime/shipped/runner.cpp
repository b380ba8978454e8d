#include "runner.h"

#include <algorithm>

#include "failure.h"

namespace ingot_runtime {
namespace {

constexpr size_t kMostSchedules = 32;
constexpr size_t kGeneratorBytes = 2 * sizeof(uint64_t);

uint64_t as_word(const void* address) { return reinterpret_cast<uintptr_t>(address); }

template <class T>
std::shared_ptr<T> array_for_host(const std::shared_ptr<Device>& device, size_t count) {
  return std::static_pointer_cast<T>(allocate_for_host(device, count * sizeof(T)));
}

}  // namespace

Runner::Runner(std::shared_ptr<Model> model, const IngotAllocator* allocator)
    : model_(std::move(model)), program_(model_->program()), device_(*model_->device()), weights_(model_->weights()) {
  if (allocator != nullptr) {
    if (allocator->allocate == nullptr || allocator->release == nullptr)
      reject("an allocator needs both of its functions");
    allocator_ = *allocator;
  }
  const DeviceGuard guard(device_);

  faults_ = array_for_host<int>(model_->device(), device_.variant().fault_messages.size);
  state_ = allocate_memory(model_->device(), static_cast<size_t>(program_.state_bytes) +
                                                 (program_.draws_random_numbers ? kGeneratorBytes : 0));
  if (program_.draws_random_numbers) seed(model_->next_seed(), nullptr);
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

Schedule& Runner::schedule_for(size_t position, Span<DLTensor> inputs) {
  const Entry& entry = program_.entries[position];
  describe_input_shapes(entry, inputs, input_shapes_);
  input_shapes_.push_back(static_cast<Index>(position));
  auto found = std::find_if(schedules_.begin(), schedules_.end(),
                            [&](const auto& schedule) { return schedule->input_shapes() == input_shapes_; });
  if (found == schedules_.end()) {
    CallShapes shapes = resolve_shapes(entry, inputs);
    std::unique_ptr<Schedule> fresh = spare_schedule();
    fresh->record(entry, device_.variant().records[position], input_shapes_, std::move(shapes), most_launches_);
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

void Runner::grow_workspace(size_t needed, Stream stream, bool capturing) {
  if (needed <= workspace_bytes_) return;
  // Some room to spare, so that slowly growing shapes do not allocate on every run.
  const size_t bytes = std::max(needed, workspace_bytes_ + workspace_bytes_ / 4);
  replace(workspace_, allocate_workspace(bytes), stream, capturing);
  workspace_bytes_ = bytes;
}

void Runner::reserve(size_t position, Span<DLTensor> inputs, Stream stream) {
  const StreamGuard guard(device_, stream);
  grow_workspace(schedule_for(position, inputs).workspace_bytes(), stream, guard.capturing());
}

void Runner::run(size_t position, Span<DLTensor> inputs, Span<DLTensor> outputs, Stream stream,
                 std::vector<double>* microseconds) {
  const Entry& entry = entry_at(program_, position);
  check_types(inputs, entry.inputs, "input");
  check_types(outputs, entry.outputs, "output");
  const StreamGuard guard(device_, stream);
  if (observer_ != nullptr && guard.capturing()) reject("an observed run cannot be captured");
  if (microseconds != nullptr && guard.capturing()) reject("a timed run cannot be captured");
  const Schedule* last = schedules_.empty() ? nullptr : schedules_.front().get();
  Schedule& schedule = schedule_for(position, inputs);
  check_memory(entry, inputs, outputs, schedule.shapes(), model_->place());

  if (!guard.capturing()) release_retired();
  if (program_.state_bytes == 0 && !keeps_weights_ && !model_->weights_are(weights_))
    replace(weights_, model_->weights(), stream, guard.capturing());
  grow_workspace(schedule.workspace_bytes(), stream, guard.capturing());
  if (guard.capturing()) {
    pin(weights_);
    pin(workspace_);
  }

  if (reports_ == nullptr && schedule.has_reports()) {
    size_t most = 0;
    for (const Entry& each : program_.entries) most = std::max(most, each.counted_axes.size);
    reports_ = array_for_host<Index>(model_->device(), most + 2);
  }
  last_entry_ = &entry;
  may_be_running_ = true;
  bases_.resize(Buffer::kFirstTensor + entry.inputs.size + entry.outputs.size);
  bases_[Buffer::kReports] = schedule.has_reports() ? as_word(reports_.get()) : 0;
  bases_[Buffer::kWeights] = as_word(weights_.get());
  bases_[Buffer::kState] = as_word(state_.get());
  bases_[Buffer::kWorkspace] = as_word(workspace_.get());
  bases_[Buffer::kFaults] = as_word(faults_.get());
  uint64_t* base = bases_.data() + Buffer::kFirstTensor;
  for (size_t i = 0; i < inputs.size; ++i, ++base) {
    *base = entry.inputs[i].on_host != 0 ? 0 : as_word(address_of(inputs[i]));
    if (entry.inputs[i].on_host != 0) std::memcpy(base, address_of(inputs[i]), inputs[i].dtype.bits / 8);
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
  may_be_running_ = false;
  report_faults();
}

void Runner::report_faults() {
  const Span<const char*> messages = device_.variant().fault_messages;
  int* flags = faults_.get();
  const int* first = std::find_if(flags, flags + messages.size, [](int flag) { return flag != 0; });
  if (first == flags + messages.size) return;
  std::fill_n(flags, messages.size, 0);
  fail(INGOT_INDEX_OUT_OF_RANGE, messages[static_cast<size_t>(first - flags)]);
}

void Runner::write_real_shapes(DLTensor* outputs, size_t count) const {
  if (last_entry_ == nullptr || may_be_running_)
    reject("real shapes are known only after a run and a call of synchronize");
  check_types({outputs, count}, last_entry_->outputs, "output");
  const Index* size = reports_.get();
  for (const auto& [output, axis] : last_entry_->counted_axes) outputs[output].shape[axis] = *++size;
}

void Runner::copy_state(const Runner& from, Stream stream) {
  if (from.model_ != model_) reject("the two runners are of different models");
  if (&from == this || program_.state_bytes == 0) return;
  const StreamGuard guard(device_, stream);
  if (weights_ != from.weights_) replace(weights_, from.weights_, stream, guard.capturing());
  device_.copy(state_.get(), from.state_.get(), static_cast<size_t>(program_.state_bytes), stream);
}

void Runner::prepare_state_copy(const void* bytes, size_t size, Stream stream) {
  if (size != static_cast<size_t>(program_.state_bytes))
    reject("got ", size, " bytes for a state of ", program_.state_bytes);
  if (size > 0 && bytes == nullptr) reject("the state's place is null");
  if (device_.bind_stream(stream)) reject("a stream cannot be waited for while it is being captured");
  device_.synchronize(stream);
}

void Runner::save_state(void* bytes, size_t size, Stream stream) {
  const DeviceGuard guard(device_);
  prepare_state_copy(bytes, size, stream);
  if (size > 0) device_.copy_to_host(bytes, state_.get(), size);
}

void Runner::restore_state(const void* bytes, size_t size, Stream stream) {
  const DeviceGuard guard(device_);
  prepare_state_copy(bytes, size, stream);
  if (size > 0) device_.copy_to_device(state_.get(), bytes, size);
}

void Runner::seed(uint64_t seed, Stream stream) {
  if (!program_.draws_random_numbers) return;
  const StreamGuard guard(device_, stream);
  if (guard.capturing()) reject("a stream cannot be waited for while it is being captured");
  const uint64_t fresh[] = {seed, 0};
  device_.synchronize(stream);
  device_.copy_to_device(generator(), fresh, kGeneratorBytes);
}

void Runner::reset(Stream stream) {
  const StreamGuard guard(device_, stream);
  if (!model_->weights_are(weights_)) replace(weights_, model_->weights(), stream, guard.capturing());
  if (program_.state_bytes == 0) return;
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
