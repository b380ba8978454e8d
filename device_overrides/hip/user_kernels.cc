#include "device_overrides/hip/user_kernels.h"

#include <algorithm>

#include "codegen/support/error.h"
#include "codegen/support/text.h"
#include "codegen/user_kernels/binaries/code_object.h"
#include "device_overrides/hip/retarget.h"
#include "device_overrides/hip/source_commands.h"
#include "device_overrides/user_kernels.h"

namespace ingot {
namespace {

class HipBinaries final : public UserBinaries {
 public:
  BinaryFormat format() const override {
    return {.description = "code for an AMD GPU",
            .extensions = {".hsaco", ".co", ".hipfb"},
            .triton_backend = "hip",
            .triton_options = "amd.compiler.HIPOptions"};
  }

  bool recognises(std::string_view bytes) const override { return is_amd_binary(bytes); }

  std::string best_architecture(std::string_view bytes) const override {
    return parse_code_object(code_objects_in(bytes)[0]).architecture();
  }

  std::string binary_for(std::string_view bytes, const Target& target, Toolbox& /*toolbox*/) const override {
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

  std::vector<BinaryKernel> kernels_in(std::string_view binary) const override {
    return parse_code_object(binary).kernels;
  }

  std::variant<int, std::string> triton_architecture(const Target& target) const override {
    return target.architecture;
  }
};

class HipUserKernels final : public UserKernelOverrides {
 public:
  SourceFormat source_format() const override {
    return {
        .language = "HIP", .extensions = {".hip"}, .type_names = {{DType::kBF16, "__hip_bfloat16"}}, .retargets = true};
  }

  UserSource read_source(Unit unit, const Path& file, const std::string& ending, const Target& target,
                         Toolbox& toolbox) const override {
    unit.text += ending;
    if (file.extension() != ".hip") unit = retarget_to_hip(std::move(unit), target, toolbox);
    const auto build = [unit, &target, &toolbox](const std::string& /*function*/, const std::string& /*types*/) {
      return KernelCode{.binary = toolbox.compile(hip_compile_command(unit, target, toolbox), unit)};
    };
    return {toolbox.run_helper({}, hip_reading_flags(unit, target, toolbox), unit), build};
  }

  std::map<Path, std::string> retargeted_files(const Unit& unit, const Target& target,
                                               Toolbox& toolbox) const override {
    Unit retargeted = retarget_to_hip(unit, target, toolbox);
    retargeted.replaced[{}] = retargeted.text;
    return retargeted.replaced;
  }

  const UserBinaries* binaries() const override { return &binaries_; }

 private:
  HipBinaries binaries_ = {};
};

}  // namespace

const UserKernelOverrides& hip_user_kernels() {
  static const HipUserKernels overrides;
  return overrides;
}

}  // namespace ingot
