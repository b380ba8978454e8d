#include "weights.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <exception>

#include "failure.h"
#include "weights_format.h"

namespace ingot_runtime {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;

// Its pages are not read yet.
std::shared_ptr<const char> map_file(const char* path, size_t& size) {
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status{};
  void* data = MAP_FAILED;
  const bool opened = descriptor >= 0 && fstat(descriptor, &status) == 0;
  if (opened && S_ISREG(status.st_mode)) {
    size = static_cast<size_t>(status.st_size);
    data = size == 0 ? nullptr : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  }
  const int error = errno;
  if (descriptor >= 0) close(descriptor);
  if (opened && !S_ISREG(status.st_mode)) fail(INGOT_BAD_WEIGHTS, "cannot read ", path, ": it is not a file");
  if (data == MAP_FAILED) fail(INGOT_BAD_WEIGHTS, "cannot read ", path, ": ", std::strerror(error));
  return {static_cast<const char*>(data), [data, size](const char* /*start*/) { munmap(data, size); }};
}

std::string_view metadata_value(std::string_view header, const char* key) {
  const std::string opening = concatenate("\"", key, "\":\"");
  const size_t start = header.find(opening);
  if (start == std::string_view::npos) return {};
  header.remove_prefix(start + opening.size());
  return header.substr(0, header.find('"'));
}

// One thread cannot keep the bus busy, so several take turns, each through pinned memory of its own.
void copy_large(const std::shared_ptr<Device>& device, char* to, std::string_view from) {
  constexpr size_t kThreads = 4;
  constexpr size_t kPiece = kMebibyte;
  const Memory pinned = allocate_for_host(device, kThreads * kPiece);
  std::vector<std::exception_ptr> failures(kThreads);
  const auto copy_share = [&](size_t thread) {
    try {
      const DeviceGuard guard(*device);
      char* own = static_cast<char*>(pinned.get()) + thread * kPiece;
      for (size_t at = thread * kPiece; at < from.size(); at += kThreads * kPiece)
        device->copy_to_device(to + at, own, from.copy(own, kPiece, at));
    } catch (...) {
      failures[thread] = std::current_exception();
    }
  };
  {
    std::vector<JoinedThread> threads(kThreads);
    for (size_t i = 0; i < kThreads; ++i) threads[i].start([&, i] { copy_share(i); });
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace

WeightsReader::WeightsReader(const Program& program, const IngotWeights* source) : program_(program) {
  if (source != nullptr && source->path != nullptr) {
    size_t size = 0;
    what_ = source->path;
    mapping_ = map_file(source->path, size);
    read_header({mapping_.get(), size});
  } else if (source != nullptr && source->data != nullptr) {
    read_header({static_cast<const char*>(source->data), source->size});
  } else if (program.weights_bytes > 0) {
    fail(INGOT_BAD_WEIGHTS, program.name, " needs its weights: give a path or a buffer");
  }
}

void WeightsReader::read_header(std::string_view file) {
  uint64_t header_size = 0;
  if (file.size() < 9 || file[8] != '{') fail(INGOT_BAD_WEIGHTS, what_, " is not a safetensors file");
  std::memcpy(&header_size, file.data(), sizeof header_size);
  if (header_size > file.size() - 8) fail(INGOT_BAD_WEIGHTS, what_, " is cut short");
  const std::string_view header = file.substr(8, header_size);
  data_ = file.substr(8 + header_size);

  const std::string_view layout = metadata_value(header, kLayoutKey);
  if (layout.empty()) fail(INGOT_BAD_WEIGHTS, what_, " was not written by `ingot compile` or `ingot pack`");
  if (layout != program_.weights_layout)
    fail(INGOT_BAD_WEIGHTS, what_, " belongs to another model than ", program_.name);
  size_t expected = 0;
  for (const Transfer& part : program_.weights_from_file) expected += static_cast<size_t>(part.bytes);
  if (data_.size() != expected) {
    fail(INGOT_BAD_WEIGHTS, what_, data_.size() < expected ? " is cut short" : " is damaged", ": it has ", data_.size(),
         " bytes of data, expected ", expected);
  }
  const uint64_t checksum = std::strtoull(std::string(metadata_value(header, kChecksumKey)).c_str(), nullptr, 10);
  checker_.start([this, checksum] { is_intact_ = weights_checksum(data_.data(), data_.size()) == checksum; });
}

Memory WeightsReader::upload(const std::shared_ptr<Device>& device) {
  const DeviceGuard guard(*device);
  Memory memory = allocate_memory(device, static_cast<size_t>(program_.weights_bytes));
  for (const Transfer& part : program_.weights_from_file) {
    char* to = static_cast<char*>(memory.get()) + part.to;
    const std::string_view from = data_.substr(static_cast<size_t>(part.from), static_cast<size_t>(part.bytes));
    from.size() >= 64 * kMebibyte ? copy_large(device, to, from) : device->copy_to_device(to, from.data(), from.size());
  }
  checker_.join();
  if (!is_intact_) fail(INGOT_BAD_WEIGHTS, what_, " is damaged: its checksum does not match");
  return memory;
}

}  // namespace ingot_runtime
