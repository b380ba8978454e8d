#include "codegen/user_kernels/loaders/starter.h"

#include <algorithm>

#include "codegen/support/text.h"
#include "codegen/user_kernels/extensions/extension.h"
#include "codegen/user_kernels/loaders/instances.h"
#include "device_overrides/registry.h"

namespace ingot {
namespace {

Unit unit_of(const Path& file, const Target& target) {
  require(std::filesystem::exists(file), "{} does not exist", file.string());
  if (const auto what = foreign_source(file, target))
    fail("{} is {}, which {} cannot run", file.string(), *what, target.name);
  return {include_line(file)};
}

SourceListing list_kernels(const Path& file, const Target& target, Toolbox& toolbox) {
  if (is_source_file(file)) return list_source_kernels(unit_of(file, target), file, "", target, toolbox);
  const std::string binary = binary_for(file, target, toolbox);
  SourceListing listing;
  for (const BinaryKernel& kernel : binaries_of(target).kernels_in(binary))
    listing.kernels.push_back(kernel_in_binary(kernel, ""));
  return listing;
}

std::string describe_limits(const BinaryKernel& limits) {
  std::string text;
  if (limits.block) text += fmt::format(", a block of [{}]", join(*limits.block));
  if (limits.cluster) text += fmt::format(", a cluster of [{}]", join(*limits.cluster));
  if (limits.most_threads > 0) text += fmt::format(", at most {} threads", limits.most_threads);
  if (limits.registers > 0) text += fmt::format(", {} registers", limits.registers);
  if (limits.static_shared_bytes > 0) text += fmt::format(", {} bytes of shared memory", limits.static_shared_bytes);
  if (limits.warp_size != 32) text += fmt::format(", wavefronts of {}", limits.warp_size);
  return text;
}

// An extern "C" cubin gives only sizes, so all of 8 bytes are guessed to be pointers. The last is taken as the output.
std::string guess_signature(const BinaryKernel& kernel) {
  const std::vector<int>& sizes = kernel.parameter_bytes;
  std::vector<bool> pointers = kernel.parameter_is_pointer;
  while (pointers.size() < sizes.size()) pointers.push_back(sizes[pointers.size()] == 8);
  std::vector<std::string> types;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const int bytes = sizes[i];
    const bool is_last_pointer = std::count(pointers.begin() + static_cast<int>(i), pointers.end(), true) == 1;
    const std::string words =
        join(std::vector<std::string>(bytes % 4 == 0 ? bytes / 4 : bytes, bytes % 4 == 0 ? "i32" : "u8"));
    if (pointers[i]) {
      types.emplace_back(is_last_pointer ? "f32*" : "const f32*");
    } else if (bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8) {
      types.push_back(fmt::format("i{}", 8 * bytes));
    } else {
      types.push_back(bytes == 128 && kernel.parameter_is_pointer.empty() ? "tensor_map" : "{" + words + "}");
    }
  }
  return join(types);
}

class Declarations {
 public:
  std::string argument(const Parameter& parameter) {
    const bool is_named = is_identifier(parameter.name) && names_.insert(parameter.name).second;
    const std::string name = is_named ? parameter.name : fmt::format("arg{}", ++unnamed_);
    const DType dtype = parameter.dtype.value_or(DType::kF32);
    if (parameter.is_accessor) return accessor(parameter, name);
    switch (parameter.kind) {
      case Parameter::Kind::kStruct:
        return "[" + join(parameter.fields, ", ", [&](const Parameter& field) { return argument(field); }) + "]";
      case Parameter::Kind::kTensorMap:
        inputs += fmt::format("{} = \"f16[n, 64]\"\n", name);
        return fmt::format("{{ tensor_map = \"{}\", box = [64, 64] }}", name);
      case Parameter::Kind::kPointer:
        (parameter.use == Parameter::Use::kReads ? inputs : outputs) += fmt::format("{} = \"{}[n]\"\n", name, dtype);
        break;
      default:
        if (!parameter.dtype || !is_float(dtype)) return "\"n\"";
        scalars += fmt::format("{} = \"{}\"\n", name, dtype);
    }
    return '"' + name + '"';
  }

  std::string inputs;
  std::string scalars;
  std::string outputs;

 private:
  std::string accessor(const Parameter& parameter, const std::string& name) {
    const Parameter& data = parameter.fields[0];
    std::string axes = "n";
    for (size_t axis = 1; axis < parameter.fields[1].fields.size(); ++axis) axes += ", n";
    (data.use == Parameter::Use::kWrites ? outputs : inputs) +=
        fmt::format("{} = \"{}[{}]\"\n", name, data.dtype.value_or(DType::kF32), axes);
    return '"' + name + '"';
  }

  std::set<std::string> names_ = {"n", "null"};
  int unnamed_ = 0;
};

std::string plan_for(UserKernel kernel, const Path& file, bool is_overloaded) {
  const bool is_untyped = !is_source_file(file) && !demangle(kernel.limits.symbol);
  const std::string guess = is_untyped ? guess_signature(kernel.limits) : "";
  if (is_untyped) kernel.signature = parse_signature(guess, true);
  Declarations declared;
  const std::string arguments =
      join(kernel.signature, ", ", [&](const Parameter& parameter) { return declared.argument(parameter); });
  if (declared.inputs.empty()) declared.scalars += "n = \"i64\"\n";

  CodeWriter out;
  out.line("# A starter plan. The shapes, the integer arguments and the grid are guesses.");
  for (const auto& [title, entries] :
       {std::pair("inputs", declared.inputs), {"scalars", declared.scalars}, {"outputs", declared.outputs}}) {
    if (!entries.empty()) out.line("[{}]\n{}", title, entries);
  }
  const std::string key = to_identifier(kernel.name.substr(0, std::min<size_t>(kernel.name.find('<'), 32)));
  out.line("[kernels.{}]\n{} = {}", key, is_source_file(file) ? "source" : "binary",
           "'" + file.filename().string() + "'");
  if (key != kernel.name || is_overloaded)
    out.line("entry = {}", to_string_literal(is_overloaded ? kernel.limits.symbol : kernel.name));
  if (is_untyped) out.line("signature = \"{}\"  # A guess: the binary gives only the sizes.", guess);
  const auto threads =
      static_cast<int>(kernel.limits.most_threads > 0 ? std::min<int64_t>(kernel.limits.most_threads, 256) : 256);
  const Extent block = kernel.limits.block.value_or(Extent{threads, 1, 1});
  out.line("\n[[launch]]\nkernel = \"{}\"\ngrid = [\"cdiv(n, {})\"]\nblock = [{}]\nargs = [{}]", key, block[0],
           join(block), arguments);
  return out.text();
}

// The first guess that compiles; failing that, a plan whose entry is left to be filled in.
std::string plan_for(const KernelTemplate& kernel, const Path& file, const Target& target, Toolbox& toolbox) {
  for (const std::string& instance : guess_instances(kernel)) {
    try {
      const SourceListing listing = list_source_kernels(unit_of(file, target), file, instance, target, toolbox);
      if (!listing.requested) continue;
      UserKernel found = *listing.requested;
      listing.build(found);
      found.name = instance;
      return "# The template's arguments in the entry are guesses.\n" + plan_for(found, file, false);
    } catch (const UserError&) {  // NOLINT(bugprone-empty-catch): the next guess may do.
    }
  }
  return "# No guess at the template's arguments compiles: put the real ones in the entry.\n" +
         plan_for(UserKernel{kernel.pattern(), kernel.signature}, file, false);
}

}  // namespace

const DeviceOpOverrides& retargeting_device() {
  for (const DeviceOpOverrides* device : all_devices()) {
    if (device->user_kernels().source_format().retargets) return *device;
  }
  bug("no device retargets sources");
}

std::string starter_plan(const Path& file, const Target& target, Toolbox& toolbox) {
  const SourceListing listing = list_kernels(file, target, toolbox);
  require(!listing.kernels.empty() || !listing.templates.empty(), "{} has no kernels{}", file.string(),
          join(listing.left_out, "", [](const std::string& reason) { return "\n  " + reason; }));
  std::string text = fmt::format("# The kernels in {}, for {}:\n", to_comment(file.filename().string()), target.name);
  for (const UserKernel& kernel : listing.kernels) {
    text +=
        fmt::format("#   {}({})\n#     symbol {}{}\n", to_comment(kernel.name), to_comment(describe(kernel.signature)),
                    to_comment(kernel.limits.symbol), describe_limits(kernel.limits));
  }
  for (const KernelTemplate& kernel : listing.templates)
    text += fmt::format("#   {}, a template: give its arguments in the entry\n", kernel.pattern());
  for (const std::string& reason : listing.left_out) text += fmt::format("#   {}\n", to_comment(reason));
  if (listing.kernels.empty()) return text + "\n" + plan_for(listing.templates[0], file, target, toolbox);
  const UserKernel& first = listing.kernels[0];
  return text + "\n" + plan_for(first, file, std::ranges::count(listing.kernels, first.name, &UserKernel::name) > 1);
}

std::string retargeted_text(const Path& file, const Target& target, Toolbox& toolbox) {
  const UserKernelOverrides& kernels = target.device->user_kernels();
  require(kernels.source_format().retargets, "--retargeted needs a {} target, not {}", retargeting_device().name(),
          target.name);
  const PreparedSource prepared = prepare_source(unit_of(file, target));
  std::map<Path, std::string> replaced = kernels.retargeted_files(prepared.unit, target, toolbox);
  // An extension's files are within the unit, whose own text has no path.
  if (prepared.is_extension) replaced[file] = replaced.at({});
  replaced.erase(Path());
  if (replaced.empty())
    return fmt::format("// Nothing in {} changes for {}.\n", to_comment(file.string()), target.name);
  return join(replaced, "\n", [](const auto& changed) {
    return fmt::format("// ---- {}\n{}", to_comment(changed.first.string()), changed.second);
  });
}

}  // namespace ingot
