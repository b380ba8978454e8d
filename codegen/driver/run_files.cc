#include "codegen/driver/run_files.h"

#include <strings.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "codegen/driver/pipeline.h"
#include "codegen/graph/evaluate.h"
#include "codegen/support/error.h"
#include "codegen/support/npy.h"
#include "codegen/support/tensor_files.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

// A long double holds every value of every type.
template <class Widest>
std::vector<long double> values_through(const Tensor& tensor, DType widest) {
  const Bytes bytes = evaluate_cast(tensor, widest).bytes;
  std::vector<Widest> values(bytes.size() / sizeof(Widest));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return {values.begin(), values.end()};
}

std::vector<long double> exact_values(const Tensor& tensor, int64_t first, int64_t count) {
  const int64_t width = byte_size(tensor.dtype);
  const Tensor part{tensor.dtype, {count}, tensor.bytes.slice(first * width, count * width)};
  if (is_float(part.dtype)) return values_through<double>(part, DType::kF64);
  return is_signed(part.dtype) ? values_through<int64_t>(part, DType::kI64)
                               : values_through<uint64_t>(part, DType::kU64);
}

Tensor cast_exactly(const std::string& name, const Tensor& given, DType dtype) {
  constexpr int64_t kStep = 1 << 16;
  if (given.dtype == dtype) return given;
  Tensor cast = evaluate_cast(given, dtype);
  const int64_t count = element_count(given.shape);
  for (int64_t first = 0; first < count; first += kStep) {
    const std::vector<long double> before = exact_values(given, first, std::min(kStep, count - first));
    const std::vector<long double> after = exact_values(cast, first, std::ssize(before));
    for (size_t i = 0; i < before.size(); ++i) {
      if (before[i] == after[i] || (std::isnan(before[i]) && std::isnan(after[i]))) continue;
      fail("input '{}' has type {}, expected {}, which cannot hold its element {} ({:.{}g}); save it as {}", name,
           given.dtype, dtype, first + i, before[i], is_float(given.dtype) ? 17 : 20, info(dtype).long_name);
    }
  }
  return cast;
}

// For tensors that their file does not name: those of numpy.savez(file, a, b), or the only one of a .npy.
NamedTensors named_by_position(const NamedTensors& tensors, const std::vector<std::string>& inputs, bool is_one_array) {
  if (tensors.size() != inputs.size()) return tensors;
  NamedTensors named;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto found = is_one_array ? tensors.begin() : tensors.find(fmt::format("arr_{}", i));
    if (found == tensors.end() || tensors.contains(inputs[i])) return tensors;
    named[inputs[i]] = found->second;
  }
  return named;
}

NamedTensors read_source(const std::string& source, const std::vector<std::string>& inputs) {
  std::error_code unreadable;
  const size_t equals = std::filesystem::exists(source, unreadable) ? std::string::npos : source.find('=');
  if (equals == std::string::npos) {
    const Bytes file = Bytes::map(source);
    return named_by_position(parse_tensors(file, source, ForeignTypes::kKeep), inputs, is_npy(file.view()));
  }
  const std::string name = source.substr(0, equals);
  const std::string path = source.substr(equals + 1);
  require(std::ranges::count(inputs, name) > 0, "{} is no file, and '{}' is no input; the inputs are: {}", source, name,
          join(inputs));
  const NamedTensors tensors = read_tensors(path, ForeignTypes::kKeep);
  require(tensors.size() == 1 || tensors.contains(name), "{} has {} tensors, and none is named '{}'", path,
          tensors.size(), name);
  return {{name, tensors.size() == 1 ? tensors.begin()->second : tensors.at(name)}};
}

bool has_extension(const Path& path, const char* extension) {
  return strcasecmp(path.extension().c_str(), extension) == 0;
}

}  // namespace

NamedTensors read_inputs(const std::vector<std::string>& sources, const Json& manifest) {
  std::vector<std::string> names;
  for (const Json& input : manifest.at("inputs")) names.push_back(input.at("name"));
  NamedTensors given;
  for (const std::string& source : sources) {
    for (const auto& [name, tensor] : read_source(source, names)) {
      require(given.emplace(name, tensor).second || std::ranges::count(names, name) == 0,
              "the input '{}' is given twice; for several runs, give one --outputs for each --inputs", name);
    }
  }
  NamedTensors inputs;
  for (const Json& input : manifest.at("inputs")) {
    const std::string name = input.at("name");
    require(given.contains(name), "the input '{}' is missing; the {}: {}", name,
            sources.size() == 1 ? "file has" : "files have",
            join(given, ", ", [](const auto& entry) { return entry.first; }));
    const Tensor& tensor = given.at(name);
    require_known_type(name, tensor);
    inputs[name] = cast_exactly(name, tensor, parse_dtype(input.at("dtype").get<std::string>()).value_or(tensor.dtype));
  }
  return inputs;
}

void write_outputs(const Path& path, const NamedTensors& tensors) {
  if (has_extension(path, ".pt") || has_extension(path, ".pth"))
    print_warnings(
        {path.string() + " is a safetensors file despite its name; read it with safetensors.torch.load_file"});
  if (!has_extension(path, ".npz") && !has_extension(path, ".npy")) return write_safetensors(path, tensors);
  NamedTensors arrays;
  for (const auto& [name, tensor] : tensors)
    arrays[name] = numpy_has(tensor.dtype) ? tensor : evaluate_cast(tensor, DType::kF32);
  if (has_extension(path, ".npz")) return write_npz(path, arrays);
  require(arrays.size() == 1, "a .npy holds one tensor, and there are {} outputs; name an .npz in place of {}",
          arrays.size(), path.string());
  write_npy(path, arrays.begin()->second);
}

}  // namespace ingot
