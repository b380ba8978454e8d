// The wire format of protocol buffers. Nothing is copied, and every length is checked.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "codegen/support/files.h"

namespace ingot::onnx {

struct Field {
  enum Kind : uint8_t { kVarint = 0, kEightBytes = 1, kLength = 2, kFourBytes = 5 };

  uint64_t number;
  Kind kind;
  uint64_t bits = 0;
  Bytes bytes = {};

  int64_t integer() const;
  float real() const;
  const Bytes& message() const;
  std::string text() const { return std::string(message().view()); }
  // A repeated number may come packed, or one at a time.
  void append_integers(std::vector<int64_t>& values) const;
  void append_fixed(std::string& raw, size_t width) const;
};

std::vector<Field> fields_of(const Bytes& message);

}  // namespace ingot::onnx
