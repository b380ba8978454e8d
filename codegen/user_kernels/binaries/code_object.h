// What an AMD code object records of its kernels. LLVM's AMDGPU guide documents the layout; versions 4 to 6 are read.
#pragma once

#include <string_view>

#include "codegen/user_kernels/binaries/binary_kernel.h"

namespace ingot {

struct CodeObject {
  std::string target;  // "gfx942", or with the features that it demands, "gfx942:xnack-".
  std::vector<BinaryKernel> kernels;

  std::string architecture() const { return target.substr(0, target.find(':')); }
};

// Whether the bytes begin as a code object or an offload bundle does.
bool is_amd_binary(std::string_view bytes);

// Throws UserError for anything but a whole code object.
CodeObject parse_code_object(std::string_view bytes);

// The code objects in an offload bundle, compressed or not, or the one that the bytes are.
std::vector<std::string> code_objects_in(std::string_view bytes);

// The position of the one that best suits a GPU such as "gfx942", if any runs on it.
std::optional<size_t> best_code_object(const std::vector<CodeObject>& objects, std::string_view architecture);

}  // namespace ingot
