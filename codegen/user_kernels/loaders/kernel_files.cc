#include "codegen/user_kernels/loaders/kernel_files.h"

#include <algorithm>

#include "codegen/support/error.h"
#include "device_overrides/registry.h"

namespace ingot {
namespace {

using Device = const DeviceOpOverrides*;

Device find_device(const std::function<bool(const UserKernelOverrides&)>& matches) {
  const auto found =
      std::ranges::find_if(all_devices(), [&](Device device) { return matches(device->user_kernels()); });
  return found != all_devices().end() ? *found : nullptr;
}

bool has_extension(const Path& file, const std::vector<std::string>& extensions) {
  return std::ranges::count(extensions, file.extension().string()) > 0;
}

Device owner_of_source(const Path& file) {
  return find_device([&](const auto& kernels) { return has_extension(file, kernels.source_format().extensions); });
}

Device owner_by_name(const Path& binary) {
  return find_device([&](const auto& kernels) {
    return kernels.binaries() != nullptr && has_extension(binary, kernels.binaries()->format().extensions);
  });
}

Device owner_by_content(const Path& binary) {
  const Bytes bytes = Bytes::map(binary);
  return find_device([&](const auto& kernels) {
    return kernels.binaries() != nullptr && kernels.binaries()->recognises(bytes.view());
  });
}

Device owner_of_binary(const Path& path) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) {
    const Device owner = owner_by_content(path);
    return owner != nullptr ? owner : owner_by_name(path);
  }
  for (const auto& file : std::filesystem::directory_iterator(path, ignored)) {
    if (const Device owner = owner_by_name(file.path())) return owner;
  }
  return nullptr;
}

Device or_usual(Device owner) { return owner != nullptr ? owner : &usual_device(); }

template <class Read>
auto read_binary(const Path& file, const Read& read) {
  try {
    return read(Bytes::map(file).view());
  } catch (const UserError& error) {
    fail("{}: {}", file.string(), error.what());
  }
}

}  // namespace

bool is_source_file(const Path& file) { return owner_of_source(file) != nullptr; }

bool is_kernel_file(const Path& file) { return is_source_file(file) || owner_by_name(file) != nullptr; }

KernelFileTarget target_of(const Path& file) {
  if (const Device owner = owner_of_source(file)) return {owner->name(), std::nullopt};
  const Device by_content = owner_by_content(file);
  const Device owner = by_content != nullptr ? by_content : or_usual(owner_by_name(file));
  return {owner->name(), read_binary(file, [&](std::string_view bytes) {
            return owner->user_kernels().binaries()->best_architecture(bytes);
          })};
}

std::optional<std::string> foreign_source(const Path& file, const Target& target) {
  const Device owner = or_usual(owner_of_source(file));
  if (owner == &usual_device() || owner->name() == target.device->name()) return std::nullopt;
  return owner->user_kernels().source_format().language;
}

std::optional<std::string> foreign_binary(const Path& path, const Target& target) {
  const UserBinaries* own = target.device->user_kernels().binaries();
  const Device owner = owner_of_binary(path);
  if (own != nullptr && (owner == nullptr || owner->user_kernels().binaries() == own)) return std::nullopt;
  return or_usual(owner)->user_kernels().binaries()->format().description;
}

const UserBinaries& binaries_of(const Target& target) {
  const UserBinaries* binaries = target.device->user_kernels().binaries();
  if (binaries == nullptr) fail("{} runs no precompiled kernels", target.name);
  return *binaries;
}

std::string binary_for(const Path& file, const Target& target, Toolbox& toolbox) {
  return read_binary(file, [&](std::string_view bytes) {
    if (const auto what = foreign_binary(file, target)) fail("it is {}, which {} cannot run", *what, target.name);
    return binaries_of(target).binary_for(bytes, target, toolbox);
  });
}

}  // namespace ingot
