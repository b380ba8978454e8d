// The pieces of GPU code in a cubin, a fatbin or a PTX file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "codegen/user_kernels/binaries/cubin.h"

namespace ingot {

struct Image {
  CudaArchitecture architecture;
  bool is_ptx;
  std::string bytes;

  std::string name() const { return architecture.name() + (is_ptx ? " PTX" : ""); }
};

bool is_fatbin(std::string_view bytes);

// Tells the three apart by content, and throws UserError for anything else.
std::vector<Image> parse_images(std::string_view bytes);

// The newest cubin that runs on the target, else the newest PTX that compiles for it, else null.
const Image* best_image(const std::vector<Image>& images, CudaArchitecture target);

}  // namespace ingot
