#pragma once

#include <string>
#include <vector>

#include "runtime/triton_server/server_api.h"

namespace ingot_triton {

using Shape = std::vector<int64_t>;

size_t byte_count(const IngotTensorInfo& info, const Shape& shape);

// Nanoseconds on the server's clock.
uint64_t now();

// In a model with several entries, the server knows a tensor as ENTRY.NAME.
std::string served_name(const ingot_loader::Library& library, size_t entry, const IngotTensorInfo& info);

struct Timing {
  uint64_t start = 0;
  uint64_t compute_start = 0;
  uint64_t compute_end = 0;
};

// One of the server's requests, in the model's terms. The server has no scalars, so where a tensor would have no axis
// but the batch, it has one more of size 1 outside this class.
class Request {
 public:
  Request(server::Request* handle, const ingot_loader::Model& model, bool batched);

  // Finds and checks the inputs, which also say which entry is meant.
  void read();
  size_t entry() const { return entry_; }
  const Shape& shape(size_t input) const { return inputs_[input].shape; }
  int64_t rows() const { return batched_ ? shape(0)[0] : 1; }
  bool can_join(const Request& other) const;
  // Adds an input's bytes to those in host memory.
  void append_input(size_t input, std::vector<char>& bytes) const;

  uint32_t flags() const;
  std::string sequence() const;

  // Does nothing unless the client asked for this output.
  void add_output(const IngotTensorInfo& info, Shape shape, const char* bytes);
  // Answers and releases the request. It takes the error, if there is one.
  void finish(server::Instance* instance, const Timing& timing, server::Error* error) noexcept;

 private:
  struct Input {
    server::Input* handle = nullptr;
    Shape shape;
    uint32_t buffer_count = 0;
  };

  bool is_padded(const IngotTensorInfo& info) const { return info.ndim == (batched_ ? 1 : 0); }
  bool gives(const std::string& input) const;
  size_t find_entry() const;
  bool wants(const char* output) const;
  void require_gpu() const;

  server::Request* handle_;
  server::Response* response_ = nullptr;
  const ingot_loader::Model& model_;
  bool batched_;
  size_t entry_ = 0;
  std::vector<Input> inputs_;
};

}  // namespace ingot_triton
