#include "codegen/driver/triton_repository.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <ranges>

#include "codegen/driver/manifest.h"
#include "codegen/emit/bundle.h"
#include "codegen/support/dtype.h"
#include "codegen/support/embedded.h"
#include "codegen/support/error.h"
#include "device_overrides/registry.h"

namespace ingot {

const EmbeddedFiles& triton_backend_files();

namespace {

namespace fs = std::filesystem;

constexpr const char* kBackendFile = "libtriton_ingot.so";
constexpr const char* kConfigHeading =
    "# Written by `ingot triton`, which replaces this file for as long as this line is here.\n";

std::string triton_type(const std::string& dtype) {
  require(!dtype.starts_with("f8"),
          "the server has no 8-bit floats; pass their bytes as uint8, and view those inside the model");
  if (dtype == "bool" || dtype == "bf16") return dtype == "bool" ? "TYPE_BOOL" : "TYPE_BF16";
  return fmt::format("TYPE_{}{}", dtype[0] == 'f' ? "FP" : (dtype[0] == 'u' ? "UINT" : "INT"), dtype.substr(1));
}

bool mentions_size(const Json& expression, const std::string& size) {
  const auto is_separator = [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; };
  std::string words = expression.dump();
  std::ranges::replace_if(words, is_separator, ' ');
  return std::ranges::count(split(words, ' '), size) > 0;
}

// Why requests cannot be joined along their first axis, if the shapes show that.
std::optional<std::string> obstacle_to_batching(const Json& manifest, int largest) {
  if (manifest.at("state_bytes") != 0) return "it has state, so each sequence runs on its own";
  if (by_entry(manifest).size() > 1) return "it has several entries";
  if (std::ranges::any_of(manifest.at("outputs"), [](const Json& output) { return output.contains("counted_axes"); }))
    return "an output's size depends on data";
  const Json& sizes = manifest.at("sizes");
  const auto batch =
      std::ranges::find_if(sizes, [](const Json& size) { return size.at("input") == 0 && size.at("axis") == 0; });
  if (batch == sizes.end()) return "the first axis of its first input does not vary";
  const std::string name = batch->at("name");
  for (const char* role : {"inputs", "outputs"}) {
    for (const Json& tensor : manifest.at(role)) {
      const Json& shape = tensor.at("shape");
      const auto uses = std::ranges::count_if(shape, [&](const Json& size) { return mentions_size(size, name); });
      if (uses != 1 || shape[0] != name)
        return fmt::format("{} does not have the batch as its first axis, and only there", tensor.at("name").dump());
    }
  }
  if (!batch->at("max").is_null() && batch->at("max") < largest)
    return fmt::format("it was exported for batches of up to {}", batch->at("max").dump());
  return std::nullopt;
}

// The number that pads each input, by its name.
using Padding = std::map<std::string, std::string>;

bool holds(DType dtype, const std::string& number) {
  const char* end = number.data() + number.size();
  double real = 0;
  int64_t integer = 0;
  const std::from_chars_result read =
      is_float(dtype) ? std::from_chars(number.data(), end, real) : std::from_chars(number.data(), end, integer);
  if (read.ec != std::errc() || read.ptr != end) return false;
  const double largest = info(dtype).largest;
  if (is_float(dtype)) return !std::isfinite(real) || std::abs(real) <= largest;
  const auto whole = static_cast<double>(integer);
  return whole <= largest && whole >= (is_signed(dtype) ? -largest - 1 : 0);
}

Padding padding_of(const Json& manifest, const TritonOptions& options) {
  if (!options.pad && options.pad_values.empty()) return {};
  require(options.max_batch > 0, "padding is for joining requests, and so needs --max-batch");
  Padding padding;
  std::map<std::string, DType> types;
  for (const Json& input : manifest.at("inputs")) {
    const Json& shape = input.at("shape");
    if (std::all_of(shape.begin() + 1, shape.end(), std::mem_fn(&Json::is_number))) continue;
    padding[input.at("name")] = "0";
    types[input.at("name")] = parse_dtype(input.at("dtype").get<std::string>()).value_or(DType::kF32);
  }
  require(!padding.empty(), "there is nothing to pad: no input has an axis that varies, other than the batch");
  for (const std::string& given : options.pad_values) {
    const std::string name = given.substr(0, given.rfind('='));
    require(name != given && padding.contains(name), "--pad-value takes NAME=VALUE for one of {}, and not '{}'",
            join(std::views::keys(padding)), given);
    padding[name] = given.substr(name.size() + 1);
    require(holds(types.at(name), padding[name]), "'{}' is of {}, which cannot hold {}", name, types.at(name),
            padding[name]);
  }
  return padding;
}

void write_tensors(CodeWriter& out, std::string_view role, const Json& tensors, bool batched, const std::string& prefix,
                   const Padding& padding = {}) {
  for (const Json& tensor : tensors) {
    Json shape = tensor.at("shape");
    for (const size_t axis : tensor.value("counted_axes", Json::array())) shape.at(axis) = nullptr;
    std::vector<int64_t> dims;
    for (size_t axis = batched ? 1 : 0; axis < shape.size(); ++axis)
      dims.push_back(shape[axis].is_number() ? shape[axis].get<int64_t>() : -1);
    if (dims.empty()) dims.push_back(1);  // The server has no scalars.
    out.line("{} {{ name: {} data_type: {} dims: [{}]{}{} }}", role,
             to_string_literal(prefix + tensor.at("name").get<std::string>()), triton_type(tensor.at("dtype")),
             join(dims), role == "input" && !prefix.empty() ? " optional: true" : "",
             padding.contains(tensor.at("name")) ? " allow_ragged_batch: true" : "");
  }
}

std::string config_text(const Json& manifest, const TritonOptions& options) {
  CodeWriter out;
  out.line("backend: \"ingot\"");
  out.line("max_batch_size: {}", options.max_batch);
  const std::vector<Json> entries = by_entry(manifest);
  const Padding padding = padding_of(manifest, options);
  for (const Json& entry : entries) {
    const std::string prefix = entries.size() > 1 ? entry.at("entry").get<std::string>() + "." : "";
    if (!prefix.empty() && entry.at("inputs").empty())
      out.line("input {{ name: {} data_type: TYPE_BOOL dims: [1] optional: true }}", entry.at("entry").dump());
    write_tensors(out, "input", entry.at("inputs"), options.max_batch > 0, prefix, padding);
    write_tensors(out, "output", entry.at("outputs"), options.max_batch > 0, prefix);
  }
  for (const auto& [input, value] : padding)
    out.line("parameters {{ key: {} value {{ string_value: \"{}\" }} }}", to_string_literal("pad." + input), value);
  const Target target = parse_target(manifest.at("plans").at(0).at("target"));
  out.line("instance_group {{ count: {} kind: {} }}", options.instances, target.device->server_instance_kind());
  if (options.max_batch > 0)
    out.line("dynamic_batching {{ max_queue_delay_microseconds: {} }}", options.queue_microseconds);
  if (manifest.at("state_bytes") != 0) {
    out.open("sequence_batching");
    out.line("max_sequence_idle_microseconds: 60000000");
    out.line("oldest {{ max_candidate_sequences: {} }}", options.sequences);
    out.close();
  }
  return kConfigHeading + out.text();
}

// A server that polls the repository reloads every version when a shared file changes, or even only its date.
void write_if_changed(const Path& file, std::string_view bytes) {
  if (!fs::exists(file) || read_file(file) != bytes) write_file_atomically(file, bytes);
}

}  // namespace

TritonModel add_to_triton_repository(const TritonOptions& options) {
  const Path bundle = options.bundle;
  const Json manifest = read_manifest(bundle);
  const std::string library = manifest.at("name");
  const std::string name = options.name.value_or(library);
  require(!name.empty() && name[0] != '.' && name.find('/') == std::string::npos, "--name must be a plain folder name");
  const std::optional<std::string> obstacle = obstacle_to_batching(manifest, options.max_batch);
  require(options.max_batch == 0 || !obstacle, "{} cannot be batched: {}", library, obstacle.value_or(""));
  const std::string settings = config_text(manifest, options);

  const std::map<std::string, Path> files = {
      {"lib" + library + ".so", bundle / ("lib" + library + ".so")},
      {library + ".h", bundle / (library + ".h")},
      {"weights.safetensors", options.weights ? Path(*options.weights) : bundle / "weights.safetensors"}};
  for (const auto& [file, source] : files) require(fs::is_regular_file(source), "{} is missing", source.string());
  const Path entry = Path(options.repository) / name;
  const Path version = entry / std::to_string(options.version);
  require(!fs::exists(version), "{} exists; remove it, or give another --model-version", version.string());

  const ScratchDirectory scratch(entry);
  fs::create_directory(scratch.path() / "version");
  for (const auto& [file, source] : files) fs::copy_file(source, scratch.path() / "version" / file);
  write_if_changed(entry / kBackendFile, triton_backend_files().at(kBackendFile));
  write_if_changed(entry / kNoticeFile, notice_of({"cutlass", "dlpack", "nlohmann_json"}));
  const Path config = entry / "config.pbtxt";
  const bool is_edited = fs::exists(config) && !read_file(config).starts_with(kConfigHeading);
  if (!is_edited) write_if_changed(config, settings);
  fs::rename(scratch.path() / "version", version);
  return {entry, name, is_edited, !obstacle};
}

}  // namespace ingot
