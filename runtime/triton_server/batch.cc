#include "runtime/triton_server/batch.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace ingot_triton {
namespace {

template <class Room, class Allocate>
char* grown(Room& room, size_t bytes, Allocate allocate) {
  if (bytes > room.bytes) {
    const size_t roomy = std::max(bytes, 2 * room.bytes);
    room = {};
    room.memory = allocate(roomy);
    room.bytes = roomy;
  }
  return static_cast<char*>(room.memory.get());
}

Shape joined_shape(size_t input, std::span<Request* const> requests) {
  Shape whole = requests[0]->shape(input);
  for (const Request* request : requests.subspan(1)) {
    whole[0] += request->rows();
    for (size_t axis = 1; axis < whole.size(); ++axis) whole[axis] = std::max(whole[axis], request->shape(input)[axis]);
  }
  return whole;
}

// Visits each span of the requests' memory, with its offset in the joined tensor.
void for_each_span(size_t input, std::span<Request* const> requests, const IngotTensorInfo& info, const Shape& whole,
                   const std::function<void(const Piece&, size_t)>& visit) {
  int64_t first_row = 0;
  for (const Request* request : requests) {
    auto next = request->pieces(input).begin();
    Piece rest;
    for_each_stretch(request->shape(input), whole, first_row, info.dtype.bits / 8, [&](size_t offset, size_t bytes) {
      for (const size_t end = offset + bytes; offset < end;) {
        if (rest.bytes == 0) rest = *next++;
        const size_t taken = std::min(rest.bytes, end - offset);
        visit({rest.data, taken, rest.gpu}, offset);
        rest = {rest.data + taken, rest.bytes - taken, rest.gpu};
        offset += taken;
      }
    });
    first_row += request->rows();
  }
}

// Doubles what is filled, so that the cost is that of a copy.
void fill(char* memory, size_t bytes, const std::string& element) {
  element.copy(memory, element.size());
  for (size_t done = element.size(); done < bytes; done *= 2)
    std::memcpy(memory + done, memory, std::min(done, bytes - done));
}

}  // namespace

Batch::Batch(const ingot_loader::Model& model, size_t entry, const Settings& settings, Copier& copier)
    : model_(model), entry_(entry), settings_(settings), copier_(copier) {
  for (const IngotTensorInfo& info : model.library().inputs(entry)) inputs_.push_back({info});
  for (const IngotTensorInfo& info : model.library().outputs(entry)) outputs_.push_back({info});
}

char* Batch::host_room(Staged& tensor) {
  return grown(tensor.host, byte_count(tensor.info, tensor.shape),
               [&](size_t bytes) { return copier_.allocate_on_host(bytes); });
}

char* Batch::device_room(Staged& tensor) const {
  return grown(tensor.device, byte_count(tensor.info, tensor.shape),
               [&](size_t bytes) { return model_.allocate(bytes); });
}

bool Batch::can_use_in_place(const Piece& piece, const Staged& tensor) const {
  return piece.gpu == model_.device().device_id && reinterpret_cast<uintptr_t>(piece.data) % tensor.info.alignment == 0;
}

DLTensor Batch::describe(Staged& tensor) const {
  const DLDevice device = tensor.info.on_host != 0 ? DLDevice{kDLCPU, 0} : model_.device();
  return {tensor.address, device, tensor.info.ndim, tensor.info.dtype, tensor.shape.data()};
}

void Batch::gather(size_t input, std::span<Request* const> requests) {
  Staged& tensor = inputs_[input];
  tensor.shape = joined_shape(input, requests);
  const auto each_span = [&](const auto& visit) { for_each_span(input, requests, tensor.info, tensor.shape, visit); };
  if (tensor.info.on_host != 0) {
    tensor.address = host_room(tensor);
    each_span([&](const Piece& span, size_t offset) {
      if (!span.gpu) return static_cast<void>(std::memcpy(tensor.address + offset, span.data, span.bytes));
      copier_.to_host(tensor.address + offset, span.data, span.bytes);
      copier_.wait();
    });
    return;
  }
  const std::vector<Piece>& first = requests[0]->pieces(input);
  if (requests.size() == 1 && first.size() == 1 && can_use_in_place(first[0], tensor)) {
    tensor.address = first[0].data;
    return;
  }

  const size_t bytes = byte_count(tensor.info, tensor.shape);
  size_t given = 0;
  size_t on_gpu = 0;
  for (const Request* request : requests) {
    for (const Piece& piece : request->pieces(input)) {
      given += piece.bytes;
      on_gpu += piece.gpu ? piece.bytes : 0;
    }
  }
  tensor.address = device_room(tensor);
  // The padding and the host's parts go up in one copy, and the GPU's parts then land in the gaps.
  if (on_gpu < bytes) {
    char* host = host_room(tensor);
    if (given < bytes) fill(host, bytes, settings_.padding.at(input));
    each_span([&](const Piece& span, size_t offset) {
      if (!span.gpu) std::memcpy(host + offset, span.data, span.bytes);
    });
    copier_.to_device(tensor.address, host, bytes);
  }
  if (on_gpu == 0) return;
  each_span([&](const Piece& span, size_t offset) {
    if (span.gpu) copier_.on_device(tensor.address + offset, span.data, span.bytes);
  });
}

void Batch::place_output(size_t output, std::span<Request* const> requests) {
  Staged& tensor = outputs_[output];
  tensor.is_on_host = false;
  const bool may_be_in_place =
      requests.size() == 1 && copier_.reaches_gpu_memory() && model_.library().entry(entry_).has_counted_outputs == 0;
  const Piece room = may_be_in_place ? requests[0]->output(output, tensor.shape).value_or(Piece{}) : Piece{};
  // A client may name one region twice, which a run does not allow.
  const auto overlaps = [&](const Staged& other) {
    return other.address < room.data + room.bytes && room.data < other.address + byte_count(other.info, other.shape);
  };
  const bool is_in_place = can_use_in_place(room, tensor) && std::ranges::none_of(inputs_, overlaps) &&
                           std::ranges::none_of(std::span(outputs_).first(output), overlaps);
  tensor.address = is_in_place ? room.data : device_room(tensor);
}

// This also checks that the request would be accepted alone.
std::vector<Shape> Batch::output_shapes_alone(const Request& request) const {
  std::vector<DLTensor> inputs;
  inputs.reserve(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const IngotTensorInfo& info = inputs_[i].info;
    inputs.push_back({nullptr, model_.device(), info.ndim, info.dtype, const_cast<int64_t*>(request.shape(i).data())});
  }
  return model_.library().output_shapes(inputs, entry_);
}

void Batch::share_out(std::span<Request* const> requests) {
  shares_.clear();
  int64_t first_row = 0;
  for (const Request* request : requests) {
    const Share& share = shares_.emplace_back(Share{first_row, output_shapes_alone(*request)});
    first_row += request->rows();
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Shape& own = share.output_shapes[i];
      if (own[0] != request->rows() || outputs_[i].shape[0] != inputs_[0].shape[0])
        server::reject("an output does not have a row for each input row");
      if (!std::ranges::equal(own, outputs_[i].shape, std::less_equal()))
        server::reject("padding makes an output smaller");
    }
  }
}

void Batch::run(ingot_loader::Runner& runner, std::mutex& turn, std::span<Request* const> requests, Timing& timing) {
  std::vector<DLTensor> inputs;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    gather(i, requests);
    inputs.push_back(describe(inputs_[i]));
  }
  const std::vector<Shape> shapes = model_.library().output_shapes(inputs, entry_);
  std::vector<DLTensor> outputs;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    outputs_[i].shape = shapes[i];
    place_output(i, requests);
    outputs.push_back(describe(outputs_[i]));
  }
  if (requests.size() > 1) share_out(requests);

  const std::scoped_lock lock(turn);
  timing.compute_start = now();
  try {
    runner.run(entry_, inputs, outputs, copier_.stream());
  } catch (...) {
    // Some of its launches may be under way, and the next run comes on another stream.
    copier_.wait();
    throw;
  }
  runner.synchronize(copier_.stream());
  runner.real_shapes(outputs);
  timing.compute_end = now();
  if (requests.size() > 1) return;
  shares_.assign(1, {});
  for (const Staged& output : outputs_) shares_[0].output_shapes.push_back(output.shape);
}

void Batch::write_outputs(Request& request, size_t position) {
  const Share& share = shares_[position];
  std::vector<Piece> rooms;
  bool is_copying = false;
  const auto copy_share = [&](size_t output, const auto& copy) {
    const Staged& tensor = outputs_[output];
    char* to = rooms[output].data;
    for_each_stretch(share.output_shapes[output], tensor.shape, share.first_row, tensor.info.dtype.bits / 8,
                     [&](size_t offset, size_t bytes) { copy(std::exchange(to, to + bytes), offset, bytes); });
  };
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Staged& tensor = outputs_[i];
    const Piece& room = rooms.emplace_back(request.output(i, share.output_shapes[i]).value_or(Piece{}));
    if (room.bytes == 0 || (room.gpu ? room.data == tensor.address : tensor.is_on_host)) continue;
    is_copying = true;
    if (room.gpu) {
      copy_share(i,
                 [&](char* to, size_t offset, size_t bytes) { copier_.on_device(to, tensor.address + offset, bytes); });
    } else {
      copier_.to_host(host_room(tensor), tensor.address, byte_count(tensor.info, tensor.shape));
      tensor.is_on_host = true;
    }
  }
  if (is_copying) copier_.wait();
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (rooms[i].bytes == 0 || rooms[i].gpu) continue;
    const char* host = host_room(outputs_[i]);
    copy_share(i, [&](char* to, size_t offset, size_t bytes) { std::memcpy(to, host + offset, bytes); });
  }
}

}  // namespace ingot_triton
