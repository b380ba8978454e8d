#include "schedule.h"

#include <algorithm>
#include <utility>

#include "failure.h"

namespace ingot_runtime {
namespace {

void check_fit(const Argument& integer, const char* layer) {
  const int bits = 8 * integer.size;
  const bool is_signed = integer.kind == Argument::kInteger;
  const Index above = integer.value >> std::min(is_signed ? bits - 1 : bits, 63);
  if (above == 0 || (is_signed && above == -1)) return;
  reject("the size ", integer.value, " does not fit a ", bits, is_signed ? "-bit" : "-bit unsigned",
         " kernel parameter in ", layer);
}

}  // namespace

void Schedule::record(const Entry& entry, Record launches, const std::vector<Index>& input_shapes, CallShapes shapes,
                      size_t most_launches) {
  graph_.reset();
  launches_.clear();
  storage_.clear();
  arguments_.clear();
  bindings_.clear();
  maps_.clear();
  bound_bases_.clear();
  workspace_bytes_ = 0;
  storage_used_ = runs_ = 0;
  open_branches_.clear();
  has_branches_ = has_reports_ = false;
  entry_ = &entry;
  input_shapes_ = input_shapes;
  shapes_ = std::move(shapes);
  most_launches_ = most_launches;

  launches(*this, shapes_.sizes.data());
  // The storage has stopped moving, so offsets can now become pointers.
  for (void*& argument : arguments_) argument = storage() + reinterpret_cast<uintptr_t>(argument);
  void** next = arguments_.data();
  for (Launch& launch : launches_) launch.arguments.data = std::exchange(next, next + launch.arguments.size);
}

void Schedule::reserve_like(const Schedule& other) {
  launches_.reserve(other.launches_.size());
  storage_.reserve(other.storage_.size());
  arguments_.reserve(other.arguments_.size());
  bindings_.reserve(other.bindings_.size());
  maps_.reserve(other.maps_.size());
}

Buffer Schedule::input(int position) { return {Buffer::kFirstTensor + position, 0}; }
Buffer Schedule::output(int position) { return input(static_cast<int>(entry_->inputs.size) + position); }
Buffer Schedule::fault_flag(int slot) { return {Buffer::kFaults, slot * Index{sizeof(int)}}; }

Buffer Schedule::reserve(Sizes bytes) {
  constexpr Index kAlignment = 256;
  if (std::min(bytes) < 0) reject("these input sizes give an intermediate tensor a negative size");
  const Buffer start{Buffer::kWorkspace, workspace_bytes_};
  workspace_bytes_ += (std::max<Index>(std::max(bytes), 1) + kAlignment - 1) / kAlignment * kAlignment;
  return start;
}

void Schedule::launch(int kernel, Dim3 grid, Index shared_bytes, std::initializer_list<Argument> arguments,
                      const char* layer) {
  if (grid.x == 0 || grid.y == 0 || grid.z == 0 || launches_.size() == most_launches_) return;
  for (const Argument& argument : arguments) add_argument(argument, layer);
  launches_.push_back({kernel, grid, shared_bytes, layer, {nullptr, arguments.size()}});
  device_.prepare(launches_.back());
}

void Schedule::add_argument(const Argument& argument, const char* layer) {
  const auto size = static_cast<size_t>(argument.size);
  const size_t alignment = argument.kind == Argument::kStruct ? sizeof(Block) : size;
  const size_t offset = (storage_used_ + alignment - 1) & ~(alignment - 1);
  storage_used_ = offset + size;
  if (storage_used_ > storage_.size() * sizeof(Block)) storage_.resize(storage_used_ / sizeof(Block) + 1);
  arguments_.push_back(reinterpret_cast<void*>(offset));
  place(argument, offset, layer);
}

void Schedule::begin_branch(bool loops) {
  const bool is_cut_off = launches_.size() == most_launches_;
  open_branches_.push_back(is_cut_off ? SIZE_MAX : launches_.size() - 1);
  if (!is_cut_off) launches_.back().loops = loops;
}

void Schedule::end_branch() {
  const size_t decider = open_branches_.back();
  open_branches_.pop_back();
  if (decider == SIZE_MAX) return;
  launches_[decider].body = launches_.size() - decider - 1;
  // A loop that a limit on launches has cut short would never be told to stop.
  launches_[decider].loops &= launches_.size() < most_launches_;
  has_branches_ |= launches_[decider].body > 0;
}

bool Schedule::decision(Stream stream) {
  device_.synchronize(stream);
  return *reinterpret_cast<const volatile Index*>(bound_bases_[Buffer::kReports]) != 0;
}

template <class Visit>
void Schedule::walk(size_t first, size_t end, Stream stream, const Visit& visit) {
  for (size_t position = first; position < end; position += 1 + launches_[position].body) {
    const Launch& launch = launches_[position];
    visit(position);
    for (bool runs = launch.body > 0 && decision(stream); runs; runs = launch.loops && decision(stream))
      walk(position + 1, position + 1 + launch.body, stream, visit);
  }
}

void Schedule::add_binding(Buffer buffer, size_t offset, int size) {
  has_reports_ |= buffer.base == Buffer::kReports;
  bindings_.push_back(
      {buffer.offset, static_cast<uint32_t>(launches_.size()), static_cast<uint32_t>(offset), buffer.base, size});
}

void Schedule::place(const Argument& argument, size_t offset, const char* layer) {
  switch (argument.kind) {
    case Argument::kInteger:
    case Argument::kUnsigned: check_fit(argument, layer); [[fallthrough]];
    case Argument::kBytes: std::memcpy(storage() + offset, &argument.value, static_cast<size_t>(argument.size)); break;
    case Argument::kStruct:
      for (const Field& field : Span<Field>(argument.fields, static_cast<size_t>(argument.value))) {
        place(field.value, offset + static_cast<size_t>(field.offset), layer);
      }
      break;
    case Argument::kBuffer: add_binding(argument.buffer, offset, argument.size); break;
    case Argument::kHostInput: add_binding(input(static_cast<int>(argument.value)), offset, argument.size); break;
    case Argument::kTensorMap:
      add_binding(argument.map->buffer, offset, 0);
      maps_.push_back(*argument.map);
      break;
  }
}

void Schedule::bind(const std::vector<uint64_t>& bases) {
  bool launch_changed = false;
  const TensorMap* map = maps_.data();
  for (size_t i = 0; i < bindings_.size(); ++i) {
    const Binding& binding = bindings_[i];
    if (bound_bases_.empty() || bound_bases_[binding.base] != bases[binding.base]) {
      const uint64_t word = bases[binding.base] + static_cast<uint64_t>(binding.addend);
      if (binding.size != 0) {
        std::memcpy(storage() + binding.offset, &word, static_cast<size_t>(binding.size));
      } else {
        device_.encode(*map, reinterpret_cast<void*>(word), storage() + binding.offset);
      }
      launch_changed = true;
    }
    if (binding.size == 0) ++map;
    if (i + 1 < bindings_.size() && bindings_[i + 1].launch == binding.launch) continue;
    if (launch_changed && graph_ != nullptr) graph_->update(binding.launch, launches_[binding.launch]);
    launch_changed = false;
  }
  bound_bases_ = bases;
}

void Schedule::bind_if_changed(const std::vector<uint64_t>& bases) {
  if (bases != bound_bases_) {
    try {
      bind(bases);
    } catch (...) {
      // Some arguments are new and some old; start afresh next time.
      bound_bases_.clear();
      graph_.reset();
      throw;
    }
  }
}

void Schedule::run_observed(const std::vector<uint64_t>& bases, Stream stream, IngotObserver observer, void* context) {
  bind_if_changed(bases);
  walk(0, launches_.size(), stream, [&](size_t position) {
    auto binding = std::partition_point(bindings_.begin(), bindings_.end(),
                                        [&](const Binding& one) { return one.launch < position; });
    const Span<void*> arguments = launches_[position].arguments;
    std::vector<void*> addresses(arguments.size);
    for (size_t i = 0; i < arguments.size && binding != bindings_.end(); ++i) {
      if (arguments[i] != storage() + binding->offset) continue;
      addresses[i] = reinterpret_cast<void*>(bases[binding->base] + static_cast<uint64_t>(binding->addend));
      ++binding;
    }
    device_.launch(launches_[position], stream);
    device_.synchronize(stream);
    observer(context, position, addresses.data());
  });
}

void Schedule::run_timed(const std::vector<uint64_t>& bases, Stream stream, std::vector<double>& microseconds) {
  bind_if_changed(bases);
  microseconds = has_branches_ ? std::vector<double>(launches_.size()) : device_.time_launches(launches_, stream);
  if (!has_branches_) return;
  walk(0, launches_.size(), stream,
       [&](size_t position) { microseconds[position] += device_.time_launches({launches_[position]}, stream)[0]; });
}

void Schedule::run(const std::vector<uint64_t>& bases, Stream stream, bool capturing, bool repeats_last_run) {
  bind_if_changed(bases);
  // A graph costs more to build than it saves on a shape that seldom returns, or on a single launch.
  constexpr size_t kRunsThatShowAHabit = 8;
  ++runs_;
  const bool recurs = has_branches_ || runs_ >= kRunsThatShowAHabit || (runs_ > 1 && repeats_last_run);
  if (graph_ == nullptr && recurs && !capturing && launches_.size() > 1) graph_ = device_.build_graph(launches_);
  if (graph_ != nullptr && !capturing) return graph_->launch(stream);
  if (!capturing || !has_branches_)
    return walk(0, launches_.size(), stream, [&](size_t position) { device_.launch(launches_[position], stream); });
  if (!device_.capture_branches(launches_, stream))
    reject("this device's graphs cannot hold a branch or a loop, so the run cannot be captured");
}

}  // namespace ingot_runtime
