#include "codegen/user_kernels/binaries/images.h"
#include "tests/fuzz/fuzz.h"

void read_input(const std::string& input) {
  for (const ingot::Image& image : ingot::parse_images(input)) {
    if (!image.is_ptx) ingot::parse_cubin(image.bytes);
  }
}
