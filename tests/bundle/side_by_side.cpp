// Opens the libraries that it is given side by side, runs each on [1, 2, 3, 4], and unloads them, many times over.
// It prints each one's outputs; then its glibc's version, the bytes that a round leaks, and the libraries left loaded.
#include <gnu/libc-version.h>
#include <link.h>
#include <malloc.h>

#include <cstdio>
#include <cstdlib>

#include "ingot_loader.h"

namespace {

template <class Action>
void expect_status(IngotStatus status, Action action) {
  try {
    action();
  } catch (const ingot_loader::Error& error) {
    if (error.status == status) return;
  }
  std::fprintf(stderr, "expected the status %d\n", status);
  std::exit(1);
}

void run(const ingot_loader::Model& model, bool prints) {
  float values[] = {1, 2, 3, 4};
  int64_t shape[] = {1, 4};
  const auto input = model.allocate(sizeof values);
  const auto output = model.allocate(sizeof values);
  model.copy_to_device(input.get(), values, sizeof values);
  const DLTensor x{input.get(), model.device(), 2, {kDLFloat, 32, 1}, shape, nullptr, 0};
  const DLTensor y{output.get(), model.device(), 2, {kDLFloat, 32, 1}, shape, nullptr, 0};

  // This program's exception, which the library catches before it has thrown any of its own.
  const IngotAllocator failing{[](void*, size_t) -> void* { throw std::bad_alloc(); }, [](void*, void*) {}, nullptr};
  expect_status(INGOT_OUT_OF_MEMORY, [&] { ingot_loader::Runner(model, &failing).run({x}, {y}); });
  ingot_loader::Runner runner(model);
  expect_status(INGOT_INVALID_ARGUMENT, [&] { runner.run({x, x}, {y}); });
  runner.run({x}, {y});
  runner.synchronize();
  model.copy_to_host(values, output.get(), sizeof values);
  if (prints) std::printf("%f %f %f %f\n", values[0], values[1], values[2], values[3]);
}

void run_all(const std::vector<const char*>& bundles, bool prints) {
  const std::vector<ingot_loader::Model> models(bundles.begin(), bundles.end());
  for (const ingot_loader::Model& model : models) run(model, prints);
}

int loaded_objects() {
  int count = 0;
  dl_iterate_phdr([](dl_phdr_info*, size_t, void* total) { return ++*static_cast<int*>(total) * 0; }, &count);
  return count;
}

}  // namespace

int main(int argc, char** argv) {
  constexpr int kRounds = 100;
  const std::vector<const char*> bundles(argv + 1, argv + argc);
  const int objects = loaded_objects();
  run_all(bundles, true);
  const int heap = mallinfo().uordblks;
  for (int round = 0; round < kRounds; ++round) run_all(bundles, false);
  std::printf("%s %d %d\n", gnu_get_libc_version(), (mallinfo().uordblks - heap) / kRounds, loaded_objects() - objects);
}
