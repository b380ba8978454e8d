// Kernels that come as a cubin, a fatbin, PTX, a code object or an offload bundle.
#include <algorithm>

#include "codegen/support/text.h"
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

}  // namespace

const Setting* for_target(const Setting& paths, const Target& target) {
  if (!paths.is_table()) return &paths;
  for (const std::string& key : {target.name, target.architecture, target.device->name()}) {
    if (const Setting* named = paths.find(key)) return named;
  }
  return nullptr;
}

std::optional<std::string> why_unavailable(const PlanFile& file, const Setting& kernel, const Target& target) {
  const auto cannot_run = [&](const std::optional<std::string>& what) -> std::optional<std::string> {
    if (!what) return std::nullopt;
    return fmt::format("the kernel '{}' is {}, which {} cannot run", kernel.key, *what, target.name);
  };
  for (const std::string_view key : {"source", "binary", "triton_cache"}) {
    if (kernel.find(key) == nullptr) continue;
    const Setting* path = for_target(kernel.at(key), target);
    if (path == nullptr) return fmt::format("the kernel '{}' has no {} for {}", kernel.key, key, target.name);
    const Path place = file.folder / path->text();
    return cannot_run(key == "source" ? foreign_source(place, target) : foreign_binary(place, target));
  }
  return target.device->user_kernels().binaries() == nullptr ? cannot_run("Triton") : std::nullopt;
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
  const std::vector<BinaryKernel> all = binaries_of(request.target).kernels_in(binary);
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
