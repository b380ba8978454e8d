#include "codegen/support/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMostAxes = 64;

constexpr std::pair<std::string_view, DType> kCodes[] = {
    {"b1", DType::kBool}, {"u1", DType::kU8},  {"u2", DType::kU16}, {"u4", DType::kU32},
    {"u8", DType::kU64},  {"i1", DType::kI8},  {"i2", DType::kI16}, {"i4", DType::kI32},
    {"i8", DType::kI64},  {"f2", DType::kF16}, {"f4", DType::kF32}, {"f8", DType::kF64}};

std::string_view code_of(DType type) {
  const auto* found = std::ranges::find_if(kCodes, [&](const auto& row) { return row.second == type; });
  return found != std::end(kCodes) ? found->first : "";
}

// The header is a Python dict. This gives the text from a key's value on.
std::string_view value_of(std::string_view header, const char* key, const std::string& what) {
  const std::string start = fmt::format("'{}':", key);
  const size_t at = header.rfind(start);
  require(at != std::string_view::npos, "{} is damaged: its header has no '{}'", what, key);
  return header.substr(at + start.size());
}

std::vector<int64_t> parse_shape(std::string_view text, const std::string& what) {
  const size_t end = text.find(')');
  require(text.starts_with('(') && end != std::string_view::npos, "{} is damaged: its shape is no tuple", what);
  std::vector<std::string> sizes = split(text.substr(1, end - 1), ',');
  if (sizes.back().empty()) sizes.pop_back();
  require(sizes.size() <= kMostAxes, "{} has more than {} axes", what, kMostAxes);
  std::vector<int64_t> shape;
  for (const std::string& size : sizes) {
    const auto read = std::from_chars(size.data(), size.data() + size.size(), shape.emplace_back());
    require(read.ec == std::errc(), "{} is damaged: '{}' is not a size", what, excerpt(to_comment(size)));
  }
  return shape;
}

// Row-major and little-endian.
Bytes reordered(const Tensor& stored, bool is_column_major, bool is_big_endian) {
  const auto width = static_cast<size_t>(byte_size(stored.dtype));
  const size_t count = stored.bytes.size() / width;
  std::string bytes(stored.bytes.size(), '\0');
  for (size_t to = 0; to < count; ++to) {
    size_t from = is_column_major ? 0 : to;
    for (size_t axis = stored.shape.size(), rest = to; is_column_major && axis-- > 0; rest /= stored.shape[axis])
      from = from * stored.shape[axis] + rest % stored.shape[axis];
    char* element = bytes.data() + to * width;
    std::memcpy(element, stored.bytes.data() + from * width, width);
    if (is_big_endian) std::reverse(element, element + width);
  }
  return Bytes(std::move(bytes));
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor parse_npy(const Bytes& file, const std::string& what) {
  require(is_npy(file.view()), "{} is not a .npy file", what);
  require(file.size() >= 12, "{} is cut short inside its header", what);
  const int version = static_cast<unsigned char>(file.view()[6]);
  require(version >= 1 && version <= 3, "{} has .npy format version {}, and Ingot reads 1 to 3", what, version);
  const size_t start = version == 1 ? 10 : 12;
  uint32_t length = 0;
  std::memcpy(&length, file.data() + 8, start - 8);
  require(length <= file.size() - start, "{} is cut short inside its header", what);
  std::string header(file.view().substr(start, length));
  std::erase(header, ' ');
  std::ranges::replace(header, '"', '\'');

  Tensor tensor{DType::kU8, parse_shape(value_of(header, "shape", what), what), {}};
  const std::string_view described = value_of(header, "descr", what);
  if (!described.starts_with('\'')) return {tensor.dtype, tensor.shape, {}, "of a structured array"};
  const std::string_view type = described.substr(1, described.find('\'', 1) - 1);
  const std::string_view code = type.substr(std::min(type.find_first_not_of("<>|="), type.size()));
  const auto* known = std::ranges::find_if(kCodes, [&](const auto& row) { return row.first == code; });
  if (known == std::end(kCodes))
    return {tensor.dtype, tensor.shape, {}, "'" + excerpt(to_comment(type)) + "' of NumPy"};

  tensor.dtype = known->second;
  tensor.bytes = file.slice(start + length, file.size() - start - length);
  const int64_t expected = element_count(tensor.shape) * byte_size(tensor.dtype);
  require(std::cmp_greater_equal(tensor.bytes.size(), expected),
          "{} is cut short: {}[{}] takes {} bytes, and it has {}", what, tensor.dtype, join(tensor.shape), expected,
          tensor.bytes.size());
  require(std::cmp_equal(tensor.bytes.size(), expected), "{} has more after its array; save several with numpy.savez",
          what);
  const bool is_column_major = value_of(header, "fortran_order", what).starts_with("True");
  const bool is_big_endian = type.starts_with('>');
  if (is_column_major || is_big_endian) tensor.bytes = reordered(tensor, is_column_major, is_big_endian);
  return tensor;
}

bool numpy_has(DType type) { return !code_of(type).empty(); }

std::string npy_header(const Tensor& tensor) {
  ensure(numpy_has(tensor.dtype), "NumPy has no {}", tensor.dtype);
  const std::string dict = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                       byte_size(tensor.dtype) == 1 ? '|' : '<', code_of(tensor.dtype),
                                       join(tensor.shape), tensor.shape.size() == 1 ? "," : "");
  std::string header = std::string(kMagic) + std::string("\1\0\0\0", 4) + dict;
  header.resize(header.size() / 64 * 64 + 64, ' ');
  header.back() = '\n';
  const auto length = static_cast<uint16_t>(header.size() - 10);
  std::memcpy(header.data() + 8, &length, sizeof length);
  return header;
}

}  // namespace ingot
