#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/triton_server/padding.h"
#include "runtime/triton_server/server_api.h"
#include "runtime/triton_server/settings.h"

namespace ingot_triton {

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

// Some of the server's memory.
struct Piece {
  char* data = nullptr;
  size_t bytes = 0;
  std::optional<int64_t> gpu = {};  // The one that it lies on.
};

// One of the server's requests, in the model's terms. The server has no scalars, so where a tensor would have no axis
// but the batch, it has one more of size 1 outside this class.
class Request {
 public:
  Request(server::Request* handle, const ingot_loader::Model& model, const Settings& settings);

  // Finds and checks the inputs, which also say which entry is meant.
  void read();
  size_t entry() const { return entry_; }
  const Shape& shape(size_t input) const { return inputs_[input].shape; }
  int64_t rows() const { return settings_.batched ? shape(0)[0] : 1; }
  bool can_join(const Request& other) const;
  // An input's bytes, in order.
  const std::vector<Piece>& pieces(size_t input) const { return inputs_[input].pieces; }

  uint32_t flags() const;
  std::string sequence() const;

  // The server's room for an output, if the client asked for it. The first call for an output gives it its shape.
  std::optional<Piece> output(size_t position, Shape shape);
  // Answers and releases the request. It takes the error, if there is one.
  void finish(server::Instance* instance, const Timing& timing, server::Error* error) noexcept;

 private:
  struct Input {
    Shape shape;
    std::vector<Piece> pieces;
  };

  bool is_scalar(const IngotTensorInfo& info) const { return info.ndim == (settings_.batched ? 1 : 0); }
  bool gives(const std::string& input) const;
  size_t find_entry() const;
  bool wants(const char* output) const;
  // Prefers the model's GPU. `locate` is the server's call, given the place for the memory's type and device.
  template <class Locate>
  std::optional<int64_t> find_gpu(Locate locate) const;

  server::Request* handle_;
  server::Response* response_ = nullptr;
  const ingot_loader::Model& model_;
  const Settings& settings_;
  size_t entry_ = 0;
  std::vector<Input> inputs_;
  std::map<size_t, Piece> outputs_;
};

}  // namespace ingot_triton
