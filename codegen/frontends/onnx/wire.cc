#include "codegen/frontends/onnx/wire.h"

#include <bit>
#include <cstring>

#include "codegen/support/error.h"

namespace ingot::onnx {

namespace {

void expect(bool holds) { require(holds, "the file is cut short or damaged, or is not an ONNX model"); }

uint64_t read_varint(std::string_view bytes, size_t& at) {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    expect(at < bytes.size() && shift < 64);
    const auto byte = static_cast<uint8_t>(bytes[at++]);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
}

}  // namespace

int64_t Field::integer() const {
  expect(kind == kVarint);
  return static_cast<int64_t>(bits);
}

float Field::real() const {
  expect(kind == kFourBytes);
  return std::bit_cast<float>(static_cast<uint32_t>(bits));
}

const Bytes& Field::message() const {
  expect(kind == kLength);
  return bytes;
}

void Field::append_integers(std::vector<int64_t>& values) const {
  if (kind != kLength) return values.push_back(integer());
  for (size_t at = 0; at < bytes.size();) values.push_back(static_cast<int64_t>(read_varint(bytes.view(), at)));
}

void Field::append_fixed(std::string& raw, size_t width) const {
  expect(kind != kVarint && bytes.size() % width == 0);
  raw += bytes.view();
}

std::vector<Field> fields_of(const Bytes& message) {
  std::vector<Field> fields;
  for (size_t at = 0; at < message.size();) {
    const uint64_t key = read_varint(message.view(), at);
    Field field{key >> 3, static_cast<Field::Kind>(key & 7)};
    expect(field.number != 0 && (field.kind <= Field::kLength || field.kind == Field::kFourBytes));
    if (field.kind == Field::kVarint) {
      field.bits = read_varint(message.view(), at);
    } else {
      const uint64_t fixed = field.kind == Field::kEightBytes ? 8 : 4;
      const uint64_t length = field.kind == Field::kLength ? read_varint(message.view(), at) : fixed;
      expect(length <= message.size() - at);
      field.bytes = message.slice(at, length);
      if (field.kind != Field::kLength) std::memcpy(&field.bits, field.bytes.data(), length);
      at += length;
    }
    fields.push_back(std::move(field));
  }
  return fields;
}

}  // namespace ingot::onnx
