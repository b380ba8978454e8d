#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string_view>

#include "failure.h"
#include "model.h"
#include "weights_format.h"

namespace ingot_runtime {
namespace {

class MappedFile {
 public:
  explicit MappedFile(const char* path) {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status{};
    const bool opened = descriptor >= 0 && fstat(descriptor, &status) == 0;
    if (opened && S_ISREG(status.st_mode)) {
      size_ = static_cast<size_t>(status.st_size);
      data_ = size_ == 0 ? nullptr : mmap(nullptr, size_, PROT_READ, MAP_PRIVATE | MAP_POPULATE, descriptor, 0);
    }
    const int error = errno;
    if (descriptor >= 0) close(descriptor);
    if (opened && !S_ISREG(status.st_mode)) fail(INGOT_BAD_WEIGHTS, "cannot read ", path, ": it is not a file");
    if (data_ == MAP_FAILED) fail(INGOT_BAD_WEIGHTS, "cannot read ", path, ": ", std::strerror(error));
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() {
    if (data_ != nullptr) munmap(data_, size_);
  }

  std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }

 private:
  void* data_ = MAP_FAILED;
  size_t size_ = 0;
};

std::string_view metadata_value(std::string_view header, const char* key) {
  const std::string opening = concatenate("\"", key, "\":\"");
  const size_t start = header.find(opening);
  if (start == std::string_view::npos) return {};
  header.remove_prefix(start + opening.size());
  return header.substr(0, header.find('"'));
}

Memory upload(const Program& program, const std::shared_ptr<Device>& device, std::string_view file, const char* what) {
  uint64_t header_size = 0;
  if (file.size() < 9 || file[8] != '{') fail(INGOT_BAD_WEIGHTS, what, " is not a safetensors file");
  std::memcpy(&header_size, file.data(), sizeof header_size);
  if (header_size > file.size() - 8) fail(INGOT_BAD_WEIGHTS, what, " is cut short");
  const std::string_view header = file.substr(8, header_size);
  const std::string_view data = file.substr(8 + header_size);

  const std::string_view layout = metadata_value(header, kLayoutKey);
  if (layout.empty()) fail(INGOT_BAD_WEIGHTS, what, " was not written by `ingot compile` or `ingot pack`");
  if (layout != program.weights_layout) fail(INGOT_BAD_WEIGHTS, what, " belongs to another model than ", program.name);
  size_t expected = 0;
  for (const Transfer& part : program.weights_from_file) expected += static_cast<size_t>(part.bytes);
  if (data.size() != expected) {
    fail(INGOT_BAD_WEIGHTS, what, data.size() < expected ? " is cut short" : " is damaged", ": it has ", data.size(),
         " bytes of data, expected ", expected);
  }
  const std::string checksum(metadata_value(header, kChecksumKey));
  if (std::strtoull(checksum.c_str(), nullptr, 10) != weights_checksum(data.data(), data.size())) {
    fail(INGOT_BAD_WEIGHTS, what, " is damaged: its checksum does not match");
  }

  const DeviceGuard guard(*device);
  Memory memory = allocate_memory(device, static_cast<size_t>(program.weights_bytes));
  for (const Transfer& part : program.weights_from_file) {
    device->copy_to_device(static_cast<char*>(memory.get()) + part.to, data.data() + part.from,
                           static_cast<size_t>(part.bytes));
  }
  return memory;
}

}  // namespace

Memory load_weights(const Program& program, const std::shared_ptr<Device>& device, const IngotWeights* source) {
  if (source != nullptr && source->path != nullptr)
    return upload(program, device, MappedFile(source->path).bytes(), source->path);
  if (source != nullptr && source->data != nullptr) {
    return upload(program, device, {static_cast<const char*>(source->data), source->size}, "the weights buffer");
  }
  if (program.weights_bytes > 0) fail(INGOT_BAD_WEIGHTS, program.name, " needs its weights: give a path or a buffer");
  return nullptr;
}

}  // namespace ingot_runtime
