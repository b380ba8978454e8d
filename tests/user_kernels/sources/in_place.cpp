// Gives a library one array as both the input and the output of its [inout] tensor, then two that partly overlap.
#include <cstdio>

#include "ingot_loader.h"

int main(int, char** argv) {
  const ingot_loader::Model model(argv[1]);
  ingot_loader::Runner runner(model);
  float x[2] = {1, 2};
  float total[3] = {10, 20, 30};
  int64_t length = 2;
  const auto vector = [&](float* data) {
    return DLTensor{data, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, nullptr, 0};
  };
  runner.run({vector(x), vector(total)}, {vector(total)});
  std::printf("%g %g %g\n", total[0], total[1], total[2]);
  try {
    runner.run({vector(x), vector(total)}, {vector(total + 1)});
  } catch (const ingot_loader::Error& error) {
    std::puts(error.what());
  }
}
