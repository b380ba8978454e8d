// Which device a user's file is for. Each device says what its own files look like.
#pragma once

#include <optional>
#include <string>

#include "device_overrides/user_kernels.h"

namespace ingot {

// These two go by the file's name.
bool is_source_file(const Path& file);
bool is_kernel_file(const Path& file);

// The device that a file is for, and the architecture of the best code in a binary. A source has none.
struct KernelFileTarget {
  std::string device;
  std::optional<std::string> architecture;
};
KernelFileTarget target_of(const Path& file);

// What a source is, if the target cannot read it: "HIP".
std::optional<std::string> foreign_source(const Path& file, const Target& target);
// What a binary or an entry of Triton's cache is, if the target cannot run it: "code for an AMD GPU".
// A file that is missing or is nobody's passes; loading it then says what is wrong.
std::optional<std::string> foreign_binary(const Path& path, const Target& target);

// Throws for a target that runs only sources.
const UserBinaries& binaries_of(const Target& target);
// The binary in a file that runs on the target.
std::string binary_for(const Path& file, const Target& target, Toolbox& toolbox);

}  // namespace ingot
