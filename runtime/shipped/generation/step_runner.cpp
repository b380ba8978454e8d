#include "step_runner.h"

#include <utility>

namespace ingot_runtime {
namespace {

constexpr size_t kResultBytes = step::kMostRows * sizeof(step::Result);
constexpr size_t kFirstCapacity = size_t{1} << 18;

}  // namespace

StepRunner::StepRunner(const std::shared_ptr<Model>& model, StepLayout largest, Stream stream)
    : device_(model->device()),
      generation_(*model->program().generation),
      stream_(stream),
      results_(allocate_memory(device_, kResultBytes)),
      previous_(allocate_memory(device_, kResultBytes)),
      runner_(model, nullptr) {
  runner_.keep_weights();
  const Entry& entry = model->program().entries[0];
  for (const Span<IngotTensorInfo>& side : {entry.inputs, entry.outputs}) {
    for (const IngotTensorInfo& info : side) {
      std::vector<int64_t>& shape = shapes_.emplace_back(info.shape, info.shape + info.ndim);
      std::replace(shape.begin(), shape.end(), -1, 1);
      tensors_.push_back({nullptr, model->place(), info.ndim, info.dtype, shape.data(), nullptr, 0});
    }
  }
  tensors_[step::kHasTiles].device = {kDLCPU, 0};
  tensors_[step::kHasTiles].data = &has_tiles_;
  tensors_[step::kPrevious].data = previous_.get();
  tensors_.back().data = results_.get();

  const StreamGuard guard(*device_, stream_);
  if (guard.capturing()) reject("a generator's stream cannot be captured");
  device_->clear(previous_.get(), kResultBytes, stream_);
  device_->clear(results_.get(), kResultBytes, stream_);
  for (Turn& turn : turns_) {
    turn.results = allocate_for_host(device_, kResultBytes);
    make_room(turn, kFirstCapacity);
  }
  describe_step(largest, true);
  runner_.reserve(0, {tensors_.data(), tensors_.size() - 1}, stream_);
}

size_t StepRunner::free_bytes() {
  const DeviceGuard guard(*device_);
  return device_->free_bytes();
}

// It is not cleared: a step fills each page that it starts.
void StepRunner::allocate_pool(int pages) {
  pool_ = allocate_memory(device_, static_cast<size_t>(pages * generation_.info.page_bytes));
  char* next = static_cast<char*>(pool_.get());
  for (size_t i = step::kFirstCache; i + 1 < tensors_.size(); ++i) {
    std::vector<int64_t>& shape = shapes_[i];
    shape[0] = pages;
    tensors_[i].data = next;
    next += shape[0] * shape[1] * shape[2] * shape[3] * (tensors_[i].dtype.bits / 8);
  }
}

void StepRunner::make_room(Turn& turn, size_t words) {
  if (words > capacity_) {
    device_->synchronize(stream_);
    const size_t capacity = std::max(words, 2 * capacity_);
    words_ = allocate_memory(device_, capacity * sizeof(int32_t));
    capacity_ = capacity;
  }
  if (words > turn.capacity) {
    turn.words = allocate_for_host(device_, capacity_ * sizeof(int32_t));
    turn.capacity = capacity_;
  }
}

void StepRunner::describe_step(StepLayout layout, bool has_tiles) {
  for (const step::Input input : {step::kTokens, step::kPositions, step::kRows, step::kSlots, step::kTables}) {
    tensors_[input].data = static_cast<int32_t*>(words_.get()) + layout.start_of(input);
    shapes_[input][0] = input == step::kRows ? layout.rows : layout.tokens;
  }
  shapes_[step::kTables][0] = static_cast<int64_t>(capacity_ - layout.start_of(step::kTables));
  shapes_.back()[0] = layout.rows;
  has_tiles_ = has_tiles ? 1 : 0;
}

void StepRunner::enqueue(const StepTables& tables) {
  const StreamGuard guard(*device_, stream_);
  Turn& turn = turns_[enqueued_++ % turns_.size()];
  make_room(turn, tables.words.size());
  const size_t bytes = tables.words.size() * sizeof(int32_t);
  std::memcpy(turn.words.get(), tables.words.data(), bytes);
  device_->upload(words_.get(), turn.words.get(), bytes, stream_);
  describe_step(tables.layout, tables.has_tiles);
  runner_.run(0, {tensors_.data(), tensors_.size() - 1}, {&tensors_.back(), 1}, stream_);
  const size_t sampled = static_cast<size_t>(tables.sampled_rows) * sizeof(step::Result);
  if (sampled > 0) device_->download(turn.results.get(), results_.get(), sampled, stream_);
  turn.done = device_->record_event(stream_);
  if (sampled > 0) device_->copy(previous_.get(), results_.get(), sampled, stream_);
}

const step::Result* StepRunner::wait() {
  const DeviceGuard guard(*device_);
  Turn& turn = turns_[waited_++ % turns_.size()];
  std::exchange(turn.done, nullptr)->wait();
  runner_.report_faults();
  return static_cast<const step::Result*>(turn.results.get());
}

}  // namespace ingot_runtime
