#include "codegen/frontends/onnx/tensors.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "codegen/frontends/onnx/wire.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot::onnx {

namespace {

using Keys = std::map<std::string, std::string>;

void add_key(Keys& keys, const Bytes& message) {
  std::string key;
  std::string value;
  for (const Field& field : fields_of(message)) {
    if (field.number <= 2) (field.number == 1 ? key : value) = field.text();
  }
  keys[key] = value;
}

size_t number_at(const Keys& keys, const std::string& key, size_t fallback) {
  if (!keys.contains(key)) return fallback;
  const std::string& text = keys.at(key);
  size_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  require(error == std::errc() && end == text.data() + text.size(), "its external data's {} is not a number", key);
  return value;
}

// The file itself may be a link, as in Hugging Face's cache.
Bytes external_data(const Keys& keys, const Path& folder, size_t wanted) {
  const Path location = keys.contains("location") ? keys.at("location") : "";
  require(!location.empty() && location.is_relative() && std::ranges::count(location, Path("..")) == 0,
          "its external data is at '{}', which lies outside the model's folder", location.string());
  std::error_code unreadable;
  require(std::filesystem::is_regular_file(folder / location, unreadable),
          "its external data, {}, is missing; keep it beside the model", (folder / location).string());
  const Bytes file = Bytes::map(folder / location);
  const size_t offset = number_at(keys, "offset", 0);
  const size_t length = number_at(keys, "length", wanted);
  require(offset <= file.size() && length <= file.size() - offset, "its external data, {}, is cut short",
          location.string());
  return file.slice(offset, length);
}

}  // namespace

DType element_type(int64_t code) {
  using enum DType;
  static const std::map<int64_t, DType> kTypes = {{1, kF32},  {2, kU8},   {3, kI8},    {4, kU16},     {5, kI16},
                                                  {6, kI32},  {7, kI64},  {9, kBool},  {10, kF16},    {11, kF64},
                                                  {12, kU32}, {13, kU64}, {16, kBF16}, {17, kF8E4M3}, {19, kF8E5M2}};
  static const std::map<int64_t, const char*> kOthers = {
      {8, "string"},          {14, "complex64"}, {15, "complex128"}, {18, "float8e4m3fnuz"},
      {20, "float8e5m2fnuz"}, {21, "uint4"},     {22, "int4"},       {23, "float4e2m1"},
      {24, "float8e8m0"},     {25, "uint2"},     {26, "int2"}};
  require(kTypes.contains(code), "the element type {} is not supported",
          kOthers.contains(code) ? kOthers.at(code) : std::to_string(code));
  return kTypes.at(code);
}

StoredValues read_tensor(const Bytes& message, const Path& folder) {
  StoredValues stored;
  std::optional<Bytes> raw;
  std::string listed;
  std::vector<int64_t> integers;
  Keys keys;
  bool is_external = false;
  for (const Field& field : fields_of(message)) {
    if (field.number == 1) field.append_integers(stored.shape);
    if (field.number == 2) stored.code = field.integer();
    if (field.number == 4 || field.number == 10) field.append_fixed(listed, field.number == 4 ? 4 : 8);
    if (field.number == 5 || field.number == 7 || field.number == 11) field.append_integers(integers);
    if (field.number == 8) stored.name = field.text();
    if (field.number == 9) raw = field.message();
    if (field.number == 13) add_key(keys, field.message());
    if (field.number == 14) is_external = field.integer() == 1;
  }
  try {
    const bool has_nibbles = stored.code == kUnsignedNibbles || stored.code == kSignedNibbles;
    Tensor& tensor = stored.tensor;
    tensor.dtype = has_nibbles ? DType::kU8 : element_type(stored.code);
    tensor.shape = has_nibbles ? std::vector{(element_count(stored.shape) + 1) / 2} : stored.shape;
    const auto wanted = static_cast<size_t>(byte_count(tensor.dtype, element_count(tensor.shape)));
    for (const int64_t& value : integers) listed.append(reinterpret_cast<const char*>(&value), byte_size(tensor.dtype));
    tensor.bytes = is_external ? external_data(keys, folder, wanted) : raw.value_or(Bytes(std::move(listed)));
    require(tensor.bytes.size() == wanted, "it has {} bytes for the shape [{}]", tensor.bytes.size(),
            join(stored.shape));
    require(tensor.dtype != DType::kBool ||
                tensor.bytes.view().find_first_not_of(std::string_view("\0\1", 2)) == std::string_view::npos,
            "it has booleans other than 0 and 1");
  } catch (const UserError& error) {
    fail("the tensor '{}' cannot be read: {}", stored.name, error.what());
  }
  return stored;
}

}  // namespace ingot::onnx
