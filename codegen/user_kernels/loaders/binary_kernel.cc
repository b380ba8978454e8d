// Kernels that come as a cubin, a fatbin, PTX, a code object or an offload bundle.
#include <algorithm>

#include "codegen/support/text.h"
#include "codegen/user_kernels/binaries/code_object.h"
#include "codegen/user_kernels/binaries/images.h"
#include "codegen/user_kernels/loaders/user_kernel.h"

namespace ingot {
namespace {

bool agree(const Parameter& written, const Parameter& mangled) {
  if (mangled.kind == Parameter::Kind::kOpaque) return true;
  return written.kind == mangled.kind && (!written.dtype || !mangled.dtype || written.dtype == mangled.dtype);
}

void apply_written_signature(UserKernel& kernel, const Setting& written) {
  const Signature mangled = kernel.signature;
  const std::string text = join(written.items(), ", ", [](const Setting* part) { return part->text(); });
  kernel.signature = written.blame([&] { return parse_signature(text, true); });
  check_against_binary(kernel, written);
  // CuTe DSL's names are not C++'s, so a symbol may say nothing, or list other parameters than the binary's.
  if (mangled.size() != kernel.signature.size()) return;
  for (size_t i = 0; i < mangled.size(); ++i) {
    written.expect(agree(kernel.signature[i], mangled[i]),
                   "parameter {} of {} is {} in the signature, but {} in the binary's symbol", i + 1, kernel.name,
                   kernel.signature[i].spelling, mangled[i].spelling);
  }
}

// Nothing where the file is missing or is neither; loading it then says what is wrong.
std::optional<bool> is_for_amd(const Path& path) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) {
    if (is_amd_binary(Bytes::map(path).view())) return true;
    const Path extension = path.extension();
    return extension == ".cubin" || extension == ".fatbin" || extension == ".ptx" ? std::optional(false) : std::nullopt;
  }
  for (const auto& file : std::filesystem::directory_iterator(path, ignored)) {
    if (file.path().extension() == ".hsaco" || file.path().extension() == ".cubin")
      return file.path().extension() == ".hsaco";
  }
  return std::nullopt;
}

std::string cubin_for(std::string_view bytes, const Target& target, Toolbox& toolbox) {
  require(!is_amd_binary(bytes), "it is code for an AMD GPU, which {} cannot run", target.name);
  const std::vector<Image> images = parse_images(bytes);
  const Image* best = best_image(images, CudaArchitecture::named(target.architecture));
  if (best == nullptr) {
    fail("it has code for {}, which does not run on {}",
         join(images, ", ", [](const Image& image) { return image.name(); }), target.name);
  }
  return best->is_ptx ? toolbox.assemble_ptx(best->bytes, target) : best->bytes;
}

std::string code_object_for(std::string_view bytes, const Target& target) {
  const std::vector<std::string> images = code_objects_in(bytes);
  std::vector<CodeObject> objects;
  std::ranges::transform(images, std::back_inserter(objects), parse_code_object);
  const std::optional<size_t> best = best_code_object(objects, target.architecture);
  if (!best) {
    fail("it has code for {}, which does not run on {}",
         join(objects, ", ", [](const CodeObject& object) { return object.target; }), target.name);
  }
  return images[*best];
}

}  // namespace

const Setting* for_target(const Setting& paths, const Target& target) {
  if (!paths.is_table()) return &paths;
  for (const std::string& key : {target.name, target.architecture, target.device->name()}) {
    if (const Setting* named = paths.find(key)) return named;
  }
  return nullptr;
}

std::optional<std::string> why_unavailable(const PlanFile& file, const Setting& kernel, const Target& target) {
  const bool is_host = target.device->binary_extension().empty();
  const auto cannot_run = [&](const char* what) {
    return fmt::format("the kernel '{}' is {}, which {} cannot run", kernel.key, what, target.name);
  };
  for (const std::string_view key : {"source", "binary", "triton_cache"}) {
    if (kernel.find(key) == nullptr) continue;
    const Setting* path = for_target(kernel.at(key), target);
    if (path == nullptr) return fmt::format("the kernel '{}' has no {} for {}", kernel.key, key, target.name);
    if (key == "source")
      return path->text().ends_with(".hip") && !is_amd(target) ? std::optional(cannot_run("HIP")) : std::nullopt;
    const std::optional<bool> for_amd = is_for_amd(file.folder / path->text());
    if (!is_host && for_amd.value_or(is_amd(target)) == is_amd(target)) return std::nullopt;
    return cannot_run(for_amd.value_or(false) ? "code for an AMD GPU" : "code for an NVIDIA GPU");
  }
  return is_host ? std::optional(cannot_run("Triton")) : std::nullopt;
}

std::string binary_for(const Path& file, const Target& target, Toolbox& toolbox) {
  try {
    const Bytes bytes = Bytes::map(file);
    return is_amd(target) ? code_object_for(bytes.view(), target) : cubin_for(bytes.view(), target, toolbox);
  } catch (const UserError& error) {
    fail("{}: {}", file.string(), error.what());
  }
}

std::vector<BinaryKernel> kernels_in(std::string_view binary) {
  return is_amd_binary(binary) ? parse_code_object(binary).kernels : parse_cubin(binary).kernels;
}

UserKernel kernel_in_binary(const BinaryKernel& found, const std::string& binary) {
  UserKernel kernel{.name = found.symbol, .limits = found, .binary = binary};
  if (const std::optional<std::string> declaration = demangle(found.symbol)) {
    const Declarator parts = split_declarator(*declaration);
    kernel.name = parts.name;
    kernel.signature = parse_signature(parts.parameters, false);
    return kernel;
  }
  for (const int bytes : found.parameter_bytes)
    kernel.signature.push_back({.spelling = fmt::format("<{} bytes>", bytes), .bytes = bytes});
  return kernel;
}

void check_against_binary(UserKernel& kernel, const Setting& where) {
  const std::vector<int>& sizes = kernel.limits.parameter_bytes;
  where.expect(kernel.signature.size() == sizes.size(),
               "the signature of {} has {} parameters, but its binary has {}, of [{}] bytes", kernel.name,
               kernel.signature.size(), sizes.size(), join(sizes));
  for (size_t i = 0; i < sizes.size(); ++i) {
    Parameter& parameter = kernel.signature[i];
    if (parameter.kind == Parameter::Kind::kOpaque) parameter.bytes = sizes[i];
    const std::string name = parameter.name.empty() ? std::to_string(i + 1) : parameter.name;
    where.expect(parameter.bytes == sizes[i],
                 "parameter '{}' of {} is {}, of {} bytes, but it has {} bytes in the binary", name, kernel.name,
                 parameter.spelling, parameter.bytes, sizes[i]);
    // A struct of one pointer may be passed as either.
    const bool is_pointer = parameter.kind == Parameter::Kind::kPointer;
    if (kernel.limits.parameter_is_pointer.empty() || (!is_pointer && parameter.kind != Parameter::Kind::kNumber))
      continue;
    where.expect(is_pointer == kernel.limits.parameter_is_pointer[i],
                 "parameter '{}' of {} is {}, but it is {} in the binary", name, kernel.name, parameter.spelling,
                 is_pointer ? "not a pointer" : "a pointer");
  }
}

std::vector<UserKernel> load_binary_kernels(const KernelRequest& request) {
  const Setting& path = *for_target(request.kernel.at("binary"), request.target);
  const std::string binary =
      path.blame([&] { return binary_for(request.scope.file().existing_path(path), request.target, request.toolbox); });
  const std::vector<BinaryKernel> all = kernels_in(binary);
  const Setting* entry = request.kernel.find("entry");
  const std::string wanted = request.entry();
  std::vector<UserKernel> kernels;
  std::vector<std::string> names;
  for (const BinaryKernel& each : all) {
    names.push_back(split_declarator(demangle(each.symbol).value_or(each.symbol)).name);
    const bool is_only_choice = all.size() == 1 && entry == nullptr;
    if (is_only_choice || each.symbol == wanted || names_function(wanted, names.back()))
      kernels.push_back(kernel_in_binary(each, binary));
  }
  (entry != nullptr ? *entry : path)
      .expect(!kernels.empty(), "{} has no kernel '{}'{}", path.text(), wanted, suggestion(wanted, names));

  if (const Setting* written = request.kernel.find("signature")) {
    written->expect(kernels.size() == 1, "'{}' names {} kernels; give one's symbol as the entry", wanted,
                    kernels.size());
    apply_written_signature(kernels[0], *written);
    return kernels;
  }
  for (UserKernel& kernel : kernels) {
    path.expect(demangle(kernel.limits.symbol) || kernel.signature.empty(),
                "the symbol {} does not say what types the kernel takes, so the plan must give its `signature`; its "
                "parameters have [{}] bytes",
                kernel.name, join(kernel.limits.parameter_bytes));
    check_against_binary(kernel, path);
  }
  return kernels;
}

}  // namespace ingot
