// Loads, runs and destroys a model 1,000 times, and prints how much more memory the process then has, in kB.
// Device memory shows as address space. The model takes i64[1] and gives f32[1, 256].
#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "ingot_loader.h"

namespace {

struct Footprint {
  long addresses = 0;
  long resident = 0;
};

Footprint footprint() {
  Footprint pages;
  std::ifstream("/proc/self/statm") >> pages.addresses >> pages.resident;
  return {pages.addresses * (getpagesize() / 1024), pages.resident * (getpagesize() / 1024)};
}

void cycle(const char* bundle) {
  const ingot_loader::Model model(bundle);
  const int64_t id = 7;
  int64_t shape[] = {1, 256};
  const auto input = model.allocate(sizeof id);
  const auto output = model.allocate(256 * sizeof(float));
  model.copy_to_device(input.get(), &id, sizeof id);
  ingot_loader::Runner runner(model);
  for (int run = 0; run < 2; ++run) {
    runner.run({{input.get(), model.device(), 1, {kDLInt, 64, 1}, shape, nullptr, 0}},
               {{output.get(), model.device(), 2, {kDLFloat, 32, 1}, shape, nullptr, 0}});
  }
}

}  // namespace

int main(int, char** argv) {
  // Holds the context, whose end would hide a leak.
  const ingot_loader::Model anchor(argv[1]);
  for (int i = 0; i < 50; ++i) cycle(argv[1]);
  const Footprint before = footprint();
  for (int i = 0; i < 1000; ++i) cycle(argv[1]);
  std::printf("%ld %ld\n", footprint().addresses - before.addresses, footprint().resident - before.resident);
}
