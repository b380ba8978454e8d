// NVIDIA's limits and images.
#include "tests/support/stand_in_driver/state.h"

namespace stand_in {
namespace {

void check_grid(const Launch& launch) {
  const auto& [x, y, z] = launch.grid;
  valid(x <= INT32_MAX && y <= 65535 && z <= 65535, "the grid is too large");
  valid(launch.block[2] <= 64, "the block is too deep");
}

bool runs_on(const Image& image, int capability) {
  return (image.compiles_at_load ||
          (capability == 87 ? image.capability == 87 : image.capability / 10 == capability / 10)) &&
         image.capability <= capability;
}

}  // namespace

const Rules kRules = {227 * 1024, 48 * 1024, false, check_grid, read_cubin, runs_on};

}  // namespace stand_in
