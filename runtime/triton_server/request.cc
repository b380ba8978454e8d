#include "runtime/triton_server/request.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

namespace ingot_triton {
namespace {

using server::check;
using server::reject;
using server::succeeded;

server::DataType server_type(DLDataType type) {
  const int doublings = __builtin_ctz(type.bits / 8);
  switch (type.code) {
    case kDLBool: return server::kBool;
    case kDLBfloat: return server::kBF16;
    case kDLUInt: return static_cast<server::DataType>(server::kU8 + doublings);
    case kDLInt: return static_cast<server::DataType>(server::kI8 + doublings);
    case kDLFloat: return static_cast<server::DataType>(server::kF16 + doublings - 1);
    default: return server::kInvalid;
  }
}

}  // namespace

size_t byte_count(const IngotTensorInfo& info, const Shape& shape) {
  size_t bytes = info.dtype.bits / 8;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes))
      reject(std::string("'") + info.name + "' has an impossible shape");
  }
  return bytes;
}

std::string served_name(const ingot_loader::Library& library, size_t entry, const IngotTensorInfo& info) {
  return library.entries().size() > 1 ? std::string(library.entry(entry).name) + "." + info.name : info.name;
}

uint64_t now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

Request::Request(server::Request* handle, const ingot_loader::Model& model, const Settings& settings)
    : handle_(handle), model_(model), settings_(settings) {}

template <class Locate>
std::optional<int64_t> Request::find_gpu(Locate locate) const {
  const bool is_servers_kind = model_.device().device_type == kDLCUDA;
  server::MemoryType memory = is_servers_kind ? server::kGpuMemory : server::kHostMemory;
  int64_t device = is_servers_kind ? model_.device().device_id : 0;
  check(locate(&memory, &device));
  if (memory != server::kGpuMemory) return std::nullopt;
  if (!is_servers_kind) reject("only a CUDA bundle can use tensors in the server's GPU memory");
  return device;
}

bool Request::gives(const std::string& input) const {
  server::Input* handle = nullptr;
  return succeeded(server::TRITONBACKEND_RequestInput(handle_, input.c_str(), &handle));
}

// An entry with no inputs is called by giving an input of its own name.
size_t Request::find_entry() const {
  const ingot_loader::Library& library = model_.library();
  const std::vector<IngotEntryInfo> entries = library.entries();
  if (entries.size() == 1) return 0;
  std::vector<size_t> meant;
  for (size_t entry = 0; entry < entries.size(); ++entry) {
    const auto is_given = [&](const IngotTensorInfo& info) { return gives(served_name(library, entry, info)); };
    if (gives(entries[entry].name) || std::ranges::any_of(library.inputs(entry), is_given)) meant.push_back(entry);
  }
  if (meant.size() != 1) reject("a request must give the inputs of exactly one entry");
  return meant[0];
}

void Request::read() {
  entry_ = find_entry();
  for (const IngotTensorInfo& info : model_.library().inputs(entry_)) {
    Input& input = inputs_.emplace_back();
    server::Input* handle = nullptr;
    uint32_t buffer_count = 0;
    server::DataType type = server::kInvalid;
    const int64_t* sizes = nullptr;
    uint32_t rank = 0;
    uint64_t bytes = 0;
    check(server::TRITONBACKEND_RequestInput(handle_, served_name(model_.library(), entry_, info).c_str(), &handle));
    check(server::TRITONBACKEND_InputProperties(handle, nullptr, &type, &sizes, &rank, &bytes, &buffer_count));
    input.shape.assign(sizes, sizes + rank);
    if (is_scalar(info) && std::cmp_equal(rank, info.ndim + 1) && input.shape.back() == 1) input.shape.pop_back();
    const bool fits = type == server_type(info.dtype) && std::cmp_equal(input.shape.size(), info.ndim) &&
                      bytes == byte_count(info, input.shape);
    if (!fits)
      reject(std::string("input '") + info.name +
             "' does not have the model's type and rank, or its data is not of that size");
    if (settings_.batched && input.shape[0] != rows()) reject("the inputs differ in their batch size");
    for (uint32_t i = 0; i < buffer_count; ++i) {
      const void* buffer = nullptr;
      uint64_t size = 0;
      const std::optional<int64_t> gpu = find_gpu([&](server::MemoryType* memory, int64_t* device) {
        return server::TRITONBACKEND_InputBuffer(handle, i, &buffer, &size, memory, device);
      });
      if (size > 0) input.pieces.push_back({static_cast<char*>(const_cast<void*>(buffer)), size, gpu});
      bytes -= size;
    }
    if (bytes != 0) reject("an input's data does not match its shape");
  }
}

bool Request::can_join(const Request& other) const {
  for (size_t i = 0; settings_.batched && i < inputs_.size(); ++i) {
    if (!settings_.padding.contains(i) && !std::equal(shape(i).begin() + 1, shape(i).end(), other.shape(i).begin() + 1))
      return false;
  }
  return settings_.batched;
}

uint32_t Request::flags() const {
  uint32_t flags = 0;
  check(server::TRITONBACKEND_RequestFlags(handle_, &flags));
  return flags;
}

std::string Request::sequence() const {
  uint64_t number = 0;
  if (succeeded(server::TRITONBACKEND_RequestCorrelationId(handle_, &number))) return std::to_string(number);
  const char* text = nullptr;
  check(server::TRITONBACKEND_RequestCorrelationIdString(handle_, &text));
  return std::string("'") + text + "'";
}

bool Request::wants(const char* output) const {
  uint32_t count = 0;
  check(server::TRITONBACKEND_RequestOutputCount(handle_, &count));
  for (uint32_t i = 0; i < count; ++i) {
    const char* name = nullptr;
    check(server::TRITONBACKEND_RequestOutputName(handle_, i, &name));
    if (std::strcmp(name, output) == 0) return true;
  }
  return false;
}

std::optional<Piece> Request::output(size_t position, Shape shape) {
  if (const auto known = outputs_.find(position); known != outputs_.end()) return known->second;
  const IngotTensorInfo& info = model_.library().entry(entry_).outputs[position];
  const std::string name = served_name(model_.library(), entry_, info);
  if (!wants(name.c_str())) return std::nullopt;
  if (response_ == nullptr) check(server::TRITONBACKEND_ResponseNew(&response_, handle_));
  if (is_scalar(info)) shape.push_back(1);
  const size_t bytes = byte_count(info, shape);
  server::Output* output = nullptr;
  void* buffer = nullptr;
  check(server::TRITONBACKEND_ResponseOutput(response_, &output, name.c_str(), server_type(info.dtype), shape.data(),
                                             static_cast<uint32_t>(shape.size())));
  const std::optional<int64_t> gpu = find_gpu([&](server::MemoryType* memory, int64_t* device) {
    return server::TRITONBACKEND_OutputBuffer(output, &buffer, bytes, memory, device);
  });
  return outputs_[position] = {static_cast<char*>(buffer), bytes, gpu};
}

void Request::finish(server::Instance* instance, const Timing& timing, server::Error* error) noexcept {
  succeeded(server::TRITONBACKEND_ModelInstanceReportStatistics(instance, handle_, error == nullptr, timing.start,
                                                                timing.compute_start, timing.compute_end, now()));
  if (response_ != nullptr || succeeded(server::TRITONBACKEND_ResponseNew(&response_, handle_))) {
    succeeded(server::TRITONBACKEND_ResponseSend(response_, server::kFinalResponse, error));
  }
  if (error != nullptr) server::TRITONSERVER_ErrorDelete(error);
  succeeded(server::TRITONBACKEND_RequestRelease(handle_, server::kReleaseAll));
}

}  // namespace ingot_triton
