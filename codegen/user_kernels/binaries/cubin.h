// What a cubin records of its kernels. NVIDIA does not document the layout; this is what CUDA 12 and 13 write.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/user_kernels/binaries/binary_kernel.h"

namespace ingot {

struct CudaArchitecture {
  int capability = 0;
  bool exact = false;  // The "a" of sm_90a.

  // Reads "sm_90a".
  static CudaArchitecture named(std::string_view name);
  std::string name() const;
  // Whether code for this runs on a GPU of the target's capability. Jetson's share no cubins with any other.
  bool runs_on(CudaArchitecture target) const;
};

struct Cubin {
  CudaArchitecture architecture;
  std::vector<BinaryKernel> kernels;
};

bool is_elf(std::string_view bytes);
// Whether the bytes begin as a cubin does.
bool is_cubin(std::string_view bytes);
// Throws UserError for anything but a whole cubin.
Cubin parse_cubin(std::string_view bytes);

// The C++ declaration that a symbol stands for, or nothing for an extern "C" one.
std::optional<std::string> demangle(const std::string& symbol);

}  // namespace ingot
