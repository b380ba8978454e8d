#include "codegen/support/safetensors.h"

#include <cstring>

#include "codegen/support/error.h"
#include "codegen/support/json.h"

namespace ingot {
namespace {

constexpr uint64_t kLargestHeader = 100'000'000;

Tensor parse_entry(const std::string& name, const Json& entry, const Bytes& data, const std::string& what,
                   ForeignTypes foreign) {
  const auto type_name = entry.at("dtype").get<std::string>();
  const std::optional<DType> dtype = parse_dtype(type_name);
  require(dtype || (foreign == ForeignTypes::kKeep && !type_name.empty()), "{}: '{}' has the unsupported type {}", what,
          name, type_name);
  auto shape = entry.at("shape").get<std::vector<int64_t>>();
  const auto begin = entry.at("data_offsets").at(0).get<uint64_t>();
  const auto end = entry.at("data_offsets").at(1).get<uint64_t>();
  require(begin <= end && end <= data.size(), "{} is cut short: '{}' lies past its end", what, name);
  if (!dtype) return {DType::kU8, std::move(shape), {}, type_name};
  require(std::cmp_equal(end - begin, element_count(shape) * byte_size(*dtype)),
          "{} is damaged: the bytes of '{}' do not match its shape", what, name);
  return {*dtype, std::move(shape), data.slice(begin, end - begin)};
}

}  // namespace

std::string safetensors_header(const std::vector<SafetensorsEntry>& entries,
                               const std::map<std::string, std::string>& metadata) {
  Json header = Json::object();
  if (!metadata.empty()) header["__metadata__"] = metadata;
  int64_t offset = 0;
  for (const SafetensorsEntry& entry : entries) {
    const int64_t end = offset + element_count(entry.shape) * byte_size(entry.dtype);
    header[entry.name] = {
        {"dtype", info(entry.dtype).safetensors_name}, {"shape", entry.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = std::string(8, '\0') + header.dump();
  text.resize((text.size() + 255) / 256 * 256, ' ');
  const uint64_t length = text.size() - 8;
  std::memcpy(text.data(), &length, sizeof length);
  return text;
}

NamedTensors parse_safetensors(const Bytes& file, const std::string& what, ForeignTypes foreign) {
  uint64_t length = 0;
  require(file.size() > 8 && file.view()[8] == '{', "{} is not a safetensors file", what);
  std::memcpy(&length, file.data(), sizeof length);
  require(length <= kLargestHeader, "{} has a header of {} bytes, more than the limit of {}", what, length,
          kLargestHeader);
  require(length <= file.size() - 8, "{} is cut short inside its header", what);
  const Json header = parse_json(file.view().substr(8, length), what + "'s header");
  const Bytes data = file.slice(8 + length, file.size() - 8 - length);
  NamedTensors tensors;
  try {
    for (const auto& [name, entry] : header.items()) {
      if (name != "__metadata__") tensors[name] = parse_entry(name, entry, data, what, foreign);
    }
  } catch (const Json::exception& error) {
    fail("{} has a malformed header: {}", what, error.what());
  }
  return tensors;
}

NamedTensors read_safetensors(const Path& path, ForeignTypes foreign) {
  return parse_safetensors(Bytes::map(path), path.string(), foreign);
}

void require_known_type(const std::string& name, const Tensor& tensor) {
  require(tensor.foreign_type.empty(), "'{}' has the unsupported type {}", name, tensor.foreign_type);
}

void write_safetensors(const Path& path, const NamedTensors& tensors) {
  std::vector<SafetensorsEntry> entries;
  for (const auto& [name, tensor] : tensors) entries.push_back({name, tensor.dtype, tensor.shape});
  const std::string header = safetensors_header(entries);
  OutputFile file(path);
  file.write_at(0, header);
  auto offset = static_cast<int64_t>(header.size());
  for (const auto& [name, tensor] : tensors) {
    file.write_at(offset, tensor.bytes.view());
    offset += static_cast<int64_t>(tensor.bytes.size());
  }
}

}  // namespace ingot
