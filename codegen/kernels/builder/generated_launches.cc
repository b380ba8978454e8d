#include "codegen/kernels/builder/generated_launches.h"

#include <algorithm>

#include "codegen/support/hash.h"
#include "codegen/support/text.h"
#include "device_overrides/overrides.h"

namespace ingot {
namespace {

using Parts = std::vector<KernelText>;

std::string declare(const KernelParameter& parameter) { return parameter.type + " " + parameter.name; }

std::vector<KernelParameter> prefixed_parameters(const KernelText& part, size_t position) {
  std::vector<KernelParameter> parameters = part.parameters;
  for (KernelParameter& parameter : parameters) parameter.name = fmt::format("part{}_{}", position, parameter.name);
  return parameters;
}

std::vector<KernelParameter> all_parameters(const Parts& parts) {
  if (parts.size() == 1) return parts[0].parameters;
  std::vector<KernelParameter> all;
  for (size_t i = 0; i < parts.size(); ++i) {
    all.push_back(
        {"unsigned", fmt::format("part{}_blocks", i), argument::Size{parts[i].description.blocks, DType::kI32}});
    std::ranges::copy(prefixed_parameters(parts[i], i), std::back_inserter(all));
  }
  return all;
}

std::string kernel_attributes(const KernelDescription& kernel, const Target& target) {
  if (kernel.spreading != Spreading::kAsItComes) {
    return fmt::format("INGOT_SHARING_KERNEL({}, {})", kernel.threads,
                       registers_for(kernel.spreading, kernel.threads, target));
  }
  return fmt::format("INGOT_KERNEL({}{})", kernel.threads,
                     kernel.blocks_per_multiprocessor > 0 ? fmt::format(", {}", kernel.blocks_per_multiprocessor) : "");
}

std::string source_of(const Parts& parts, const std::string& name, const Target& target) {
  const KernelDescription& first = parts[0].description;
  CodeWriter out;
  out.line("#include \"../include/{}\"", target.device->kernel_prelude());
  out.line("#include \"../include/{}\"\n\nnamespace ingot_device {{\n\n", first.header);
  if (!first.declarations.empty()) out.line("{}\n", first.declarations);
  for (size_t i = 0; parts.size() > 1 && i < parts.size(); ++i) {
    out.open("INGOT_DEVICE void {}_part{}(unsigned block, {})", name, i, join(parts[i].parameters, ", ", declare));
    out.lines(parts[i].body);
    out.close();
    out.blank();
  }
  out.line("{}", kernel_attributes(first, target));
  out.open("{}({})", name, join(all_parameters(parts), ", ", declare));
  if (first.spreading == Spreading::kByRegisters)
    out.line("hold_registers<{}>();", registers_for(first.spreading, first.threads, target));
  if (first.shares_launch) out.line("unsigned block = blockIdx.x;");
  if (parts.size() == 1) out.lines(parts[0].body);
  for (size_t i = 0; parts.size() > 1 && i < parts.size(); ++i) {
    if (i > 0) out.line("block -= part{}_blocks;", i - 1);
    out.line(
        "if (block < part{0}_blocks) return {1}_part{0}(block, {2});", i, name,
        join(prefixed_parameters(parts[i], i), ", ", [](const KernelParameter& parameter) { return parameter.name; }));
  }
  out.close();
  out.line("\n}}  // namespace ingot_device");
  return out.text();
}

Launch launch_of(const Parts& parts) {
  const KernelDescription& first = parts[0].description;
  Launch launch{.grid = {0, 1, 1},
                .shared_bytes = first.shared_bytes,
                .condition = first.condition,
                .layer = parts[0].layer,
                .arithmetic = first.arithmetic,
                .problem = first.problem,
                .streams = first.streams};
  for (const KernelText& part : parts) {
    launch.grid[0] = launch.grid[0] + part.description.blocks;
    launch.bytes = launch.bytes + part.bytes;
    launch.flops = launch.flops + part.description.flops;
  }
  for (const KernelParameter& parameter : all_parameters(parts)) {
    if (parameter.name == "ahead0") launch.ahead_argument = static_cast<int>(launch.arguments.size());
    launch.arguments.push_back(parameter.argument);
  }
  return launch;
}

}  // namespace

bool GeneratedLaunches::can_join_last(const KernelText& kernel) const {
  constexpr size_t kMostParts = 32;
  if (!may_share_ || parts_.empty() || parts_.size() == kMostParts || launch_count_ != plan_.launches.size())
    return false;
  const KernelDescription& a = parts_[0].description;
  const KernelDescription& b = kernel.description;
  if (!a.shares_launch || !b.shares_launch || a.threads != b.threads || a.header != b.header ||
      a.condition != b.condition)
    return false;
  constexpr size_t kMostParameters = 400;
  if (plan_.launches.back().arguments.size() + kernel.parameters.size() > kMostParameters) return false;
  const std::vector<BufferUse> uses = launch_of({kernel}).uses();
  for (const BufferUse& earlier : plan_.launches.back().uses()) {
    for (const BufferUse& later : uses) {
      // Two plain writes to one buffer are of different pieces.
      if (earlier.buffer == later.buffer && (earlier.access != later.access || later.access == Access::kReadWrite))
        return false;
    }
  }
  return true;
}

void GeneratedLaunches::remove_last() {
  const int kernel = plan_.launches.back().kernel;
  plan_.launches.pop_back();
  // A kernel that no other launch uses was added with this one, and so is the last.
  if (std::ranges::count(plan_.launches, kernel, &Launch::kernel) == 0) plan_.kernels.pop_back();
}

void GeneratedLaunches::add(KernelText kernel) {
  can_join_last(kernel) ? remove_last() : parts_.clear();
  parts_.push_back(std::move(kernel));
  const KernelDescription& first = parts_[0].description;
  const std::string name = fmt::format("{}_{}", parts_.size() == 1 ? first.family : "maps",
                                       content_hash(source_of(parts_, "", plan_.target)).substr(0, 12));
  Launch launch = launch_of(parts_);
  if (first.spreading == Spreading::kBySharedMemory)
    launch.shared_bytes = plan_.target.shared_bytes_apart(first.shared_bytes);
  launch.kernel = plan_.add_kernel({.name = name,
                                    .entry = name,
                                    .source = source_of(parts_, name, plan_.target),
                                    .block = {first.threads, 1, 1},
                                    .cluster = {first.cluster, 1, 1},
                                    .waits = true,
                                    .together = first.together,
                                    .shares_multiprocessor = first.spreading != Spreading::kAsItComes});
  plan_.launches.push_back(std::move(launch));
  launch_count_ = plan_.launches.size();
}

}  // namespace ingot
