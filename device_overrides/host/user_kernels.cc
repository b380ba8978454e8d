#include "device_overrides/host/user_kernels.h"

#include "codegen/support/text.h"
#include "device_overrides/host/host_source.h"
#include "device_overrides/user_kernels.h"

namespace ingot {
namespace {

// Its names are given as the user wrote them, without the namespaces that Clang reads them in.
std::string list_kernels(const HostSource& source, const std::string& ending, const Target& target, Toolbox& toolbox) {
  Invocation clang{{"-xc++", "-DINGOT_READING_KERNELS"}};
  for (const auto& [name, text] : target.device->shipped_files()) clang.files[fmt::format("include/{}", name)] = text;
  clang.files["include/scalar_types.h"] = toolbox.runtime_header("scalar_types.h");
  const std::string listing = toolbox.run_helper({}, clang, {source.text("probe", ending)});
  return replace_all(replace_all(listing, "ingot_cuda::probe::", ""), "ingot_cuda::", "");
}

KernelCode code_of(const HostSource& source, const std::string& function, const std::string& types) {
  const std::string pointer = fmt::format("constexpr void (*ingot_entry)({}) = {};", types, function);
  return {.source = [source, pointer](const std::string& entry) {
    return source.text(entry, pointer) +
           fmt::format("namespace ingot_device {{\nconstexpr auto {0} = ingot_cuda::{0}::ingot_entry;\n}}\n", entry);
  }};
}

class HostUserKernels final : public UserKernelOverrides {
 public:
  SourceFormat source_format() const override { return {.language = "CUDA C++", .extensions = {}}; }

  UserSource read_source(Unit unit, const Path& /*file*/, const std::string& ending, const Target& target,
                         Toolbox& toolbox) const override {
    const HostSource source(unit, target);
    return {list_kernels(source, ending, target, toolbox), std::bind_front(code_of, source)};
  }
};

}  // namespace

const UserKernelOverrides& host_user_kernels() {
  static const HostUserKernels overrides;
  return overrides;
}

}  // namespace ingot
