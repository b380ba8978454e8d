// Runs a host model from a .pt2, and links a GPU one from a plan.
#include <cstdio>

#include "app/leaky.h"
#include "app/pair.h"
#include "app/twice.h"
#include "ingot_loader.h"

int main() {
  const IngotApi* api = leaky_api();
  const IngotWeights weights = {"app/leaky.safetensors", nullptr, 0};
  alignas(256) float x[] = {-4, -2, 4, 8};
  alignas(256) float y[4] = {};
  int64_t shape[] = {4};
  const DLTensor input = {x, {kDLCPU, 0}, 1, api->inputs[0].dtype, shape, nullptr, 0};
  const DLTensor output = {y, {kDLCPU, 0}, 1, api->outputs[0].dtype, shape, nullptr, 0};
  IngotModel* model = nullptr;
  IngotRunner* runner = nullptr;
  if (api->model_create(0, &weights, &model) || api->runner_create(model, nullptr, &runner) ||
      api->run(runner, &input, 1, &output, 1, nullptr)) {
    std::fprintf(stderr, "%s\n", api->last_error());
    return 1;
  }
  std::printf("%g %g %g %g %s %s\n", y[0], y[1], y[2], y[3], twice_api()->name, pair_api()->entries[1].name);
  api->runner_destroy(runner);
  api->model_destroy(model);
}
