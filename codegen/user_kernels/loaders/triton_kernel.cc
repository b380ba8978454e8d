// Triton kernels. A function is first compiled into a folder like an entry of Triton's cache, and both are read alike.
#include <algorithm>

#include "codegen/support/json.h"
#include "codegen/support/text.h"
#include "codegen/user_kernels/loaders/ttir.h"
#include "codegen/user_kernels/loaders/user_kernel.h"
#include "device_overrides/registry.h"

namespace ingot {
namespace {

using Kind = Operand::Kind;

std::string triton_type(DType dtype) {
  if (dtype == DType::kBool) return "u1";
  return is_float(dtype) && dtype != DType::kBF16 ? fmt::format("fp{}", 8 * byte_size(dtype))
                                                  : fmt::format("{}", dtype);
}

// Types and specialises an argument as Triton's own launcher would, but on what holds for every run.
Json describe_operand(const Operand& operand, const Scope& scope) {
  const DType dtype = operand.dtype.value_or(operand.value.is_real() ? DType::kF32 : DType::kI32);
  const std::string type = triton_type(dtype);
  switch (operand.kind) {
    case Kind::kNull: return {{"type", "none"}};
    case Kind::kBuffer: return {{"type", "*" + type}, {"aligned", scope.divides(16, operand.value * byte_size(dtype))}};
    case Kind::kTensorMap: return {{"type", fmt::format("tensordesc<{}[{}]>", type, join(operand.box, ","))}};
    case Kind::kHostInput: return {{"type", type}};
    case Kind::kStruct: operand.setting->refuse("a Triton kernel takes no structs or tuples");
    case Kind::kNumber: break;
  }
  if (is_float(dtype) || dtype == DType::kBool) return {{"type", type}};
  const int64_t fixed = operand.value.constant().value_or(0);
  return {{"type", fixed == static_cast<int32_t>(fixed) ? type : "i64"},
          {"aligned", scope.divides(16, operand.value)},
          {"one", fixed == 1}};
}

// A type's name becomes a tl.dtype, and text in single quotes a string.
Json describe_constant(const Setting& constant, const Scope& scope) {
  if (constant.kind == Setting::Kind::kFlag) return constant.flag();
  const std::string text = trimmed(constant.expression());
  if (text == "None") return nullptr;
  if (text.size() >= 2 && text.starts_with('\'') && text.ends_with('\'')) return text.substr(1, text.size() - 2);
  const std::optional<DType> dtype = scope.types.contains(text) ? scope.types.at(text) : element_type_named(text);
  if (dtype && !scope.numbers.contains(text)) return {{"dtype", triton_type(*dtype)}};
  const Expr value = scope.evaluate(constant);
  if (const std::optional<double> real = value.is_real() ? fixed_value(value) : std::nullopt)
    return {{"real", fmt::format("{}", *real)}};
  return scope.fixed(constant, INT64_MIN, INT64_MAX);
}

std::vector<std::string> option_classes() {
  std::vector<std::string> classes;
  for (const DeviceOpOverrides* device : all_devices()) {
    if (const UserBinaries* binaries = device->user_kernels().binaries())
      classes.push_back(binaries->format().triton_options);
  }
  return classes;
}

Path compile_function(const KernelRequest& request, const std::vector<Operand>& operands) {
  const Setting& where = request.kernel.at("triton");
  const bool is_file = where.text().ends_with(".py");
  const UserBinaries& binaries = binaries_of(request.target);
  Json wanted = {
      {is_file ? "file" : "module", is_file ? request.scope.file().existing_path(where).string() : where.text()},
      {"function", request.entry()},
      {"backend", binaries.format().triton_backend},
      {"architecture",
       std::visit([](const auto& name) { return Json(name); }, binaries.triton_architecture(request.target))},
      {"extension", binaries.format().extensions.at(0)},
      {"option_classes", option_classes()},
      {"warp_size", request.target.warp_size},
      {"arguments", Json::array()}};
  for (const Operand& operand : operands) wanted["arguments"].push_back(describe_operand(operand, request.scope));
  for (const char* table : {"constants", "options"}) {
    wanted[table] = Json::object();
    for (const Setting& entry : request.kernel.entries(table))
      wanted[table][entry.key] = describe_constant(entry, request.scope);
  }
  if (const Json blocks = wanted["options"].value("num_ctas", Json(1)); blocks != 1) {
    request.kernel.at("options").expect(request.target.has_clusters,
                                        "{} has no clusters, so num_ctas must be 1; cuda:sm_90a and later have",
                                        request.target.name);
  }
  return request.toolbox.compile_triton(wanted.dump());
}

// The files of an entry share the kernel's name.
Path stem_in(const Path& folder, const Target& target) {
  require(std::filesystem::is_directory(folder), "{} is not a folder of Triton's cache", folder.string());
  const std::string extension = binaries_of(target).format().extensions.at(0);
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    if (file.path().extension() == extension) return file.path();
  }
  fail("{} is not an entry of Triton's cache for {}: it has no {} file", folder.string(), target.name, extension);
}

// A descriptor's map is followed by its sizes and strides. Without TMA, the map is itself a pointer, the same numbers
// and, from Triton 3.5 on, a flag for padding with NaN.
void expand_descriptor(Operand map, const Signature& signature, const Json& layout, std::vector<Operand>& expanded) {
  const auto add_numbers = [&] {
    for (const auto* list : {&map.shape, &map.strides}) {
      for (const Expr& value : *list)
        expanded.push_back({.setting = map.setting, .name = format_as(value), .value = value});
    }
  };
  const auto next = [&] { return expanded.size() < signature.size() ? signature[expanded.size()] : Parameter{}; };
  const Parameter first = next();
  if (first.kind == Parameter::Kind::kPointer) {
    expanded.emplace_back(map).kind = Kind::kBuffer;
    add_numbers();
    if (next().dtype == DType::kBool)
      expanded.push_back({.setting = map.setting, .name = "fill", .value = map.fill_with_nan ? 1 : 0});
    return add_numbers();
  }
  // Triton 3.3 takes a bare map, whose box and swizzle the plan gives.
  if (layout.is_null()) return expanded.push_back(map);
  const std::string block = fmt::format("<{}x", join(map.box, "x"));
  map.setting->expect(
      first.spelling.find(block) != std::string::npos && layout.at("block_size").size() == map.box.size(),
      "parameter '{}' is {}, but the plan gives a box of [{}]", first.name, first.spelling, join(map.box));
  const int swizzle = layout.at("swizzle");
  map.setting->expect(!layout.value("fp4_padded", false) && swizzle >= 0 && swizzle <= 3,
                      "packed 4-bit descriptors are not supported");
  map.box = layout.at("block_size").get<std::vector<int>>();
  map.swizzle_bytes = swizzle == 0 ? 0 : 16 << swizzle;
  expanded.push_back(map);
  add_numbers();
}

std::vector<Operand> as_binary_takes(const std::vector<Operand>& operands, const Signature& signature,
                                     const Json& metadata) {
  const Json layouts = metadata.value("tensordesc_meta", Json());
  const Json dropped = metadata.value("dropped_arguments", Json::array());
  std::vector<Operand> expanded;
  size_t descriptors = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (std::find(dropped.begin(), dropped.end(), i) != dropped.end()) continue;
    if (operands[i].kind == Kind::kTensorMap) {
      expand_descriptor(operands[i], signature, descriptors < layouts.size() ? layouts.at(descriptors) : Json(),
                        expanded);
      ++descriptors;
    } else {
      expanded.push_back(operands[i]);
    }
  }
  return expanded;
}

int64_t count_in(const Json& value) {
  const int64_t count = value.is_null() ? 0 : value.get<int64_t>();
  require(count >= 0 && count <= INT32_MAX, "its metadata holds the impossible number {}", count);
  return count;
}

// Triton 3.3 and 3.4 end with a pointer to global scratch memory, and later ones add another for the profiler.
void add_program(UserKernel& kernel, const Json& metadata, const Setting& where) {
  const size_t own = kernel.signature.size();
  const size_t hidden = kernel.limits.parameter_bytes.size() - own;
  require(hidden == 1 || hidden == 2,
          "its binary has {} parameters where its IR has {}; Triton 3.3 to 3.6 are supported", own + hidden, own);
  UserKernel::Program program{count_in(metadata.at("shared")), metadata.value("launch_cooperative_grid", false), {}};
  for (size_t i = 0; i < hidden; ++i) {
    const std::string name = i == 0 ? "global_scratch" : "profile_scratch";
    require(count_in(metadata.value(name + "_align", Json())) <= 256,
            "its scratch memory needs more than 256 bytes of alignment");
    program.scratch_bytes.push_back(count_in(metadata.value(name + "_size", Json())));
    kernel.signature.push_back(pointer_to(nullptr, false));
  }
  check_against_binary(kernel, where);
  kernel.signature.resize(own);
  kernel.program = program;

  const auto blocks = static_cast<int>(count_in(metadata.value("num_ctas", Json(1))));
  const Extent cluster = blocks > 1 ? metadata.value("cluster_dims", Extent{blocks, 1, 1}) : Extent{1, 1, 1};
  require(std::ranges::min(cluster) >= 1, "its metadata holds an impossible cluster");
  kernel.limits.cluster = cluster;
  kernel.limits.block = Extent{
      kernel.limits.warp_size * static_cast<int>(std::min<int64_t>(count_in(metadata.at("num_warps")), 1024)), 1, 1};
}

}  // namespace

UserKernel load_triton_kernel(const KernelRequest& request, std::vector<Operand>& operands) {
  const Setting* cached = request.kernel.find("triton_cache");
  const Setting& where = cached != nullptr ? *for_target(*cached, request.target) : request.kernel.at("triton");
  return where.blame([&] {
    Path file =
        stem_in(cached != nullptr ? request.scope.file().existing_path(where) : compile_function(request, operands),
                request.target);
    const std::string binary = binary_for(file, request.target, request.toolbox);
    const std::vector<BinaryKernel> found = binaries_of(request.target).kernels_in(binary);
    require(found.size() == 1, "{} has {} kernels, expected one", file.string(), found.size());
    UserKernel kernel{found[0].symbol, parse_ttir(read_file(file.replace_extension(".ttir"))), found[0], binary};
    const Json metadata = parse_json(read_file(file.replace_extension(".json")), file.string());
    try {
      add_program(kernel, metadata, where);
      operands = as_binary_takes(operands, kernel.signature, metadata);
    } catch (const Json::exception& error) {
      fail("{} is not Triton's metadata: {}", file.string(), error.what());
    }
    return kernel;
  });
}

}  // namespace ingot
