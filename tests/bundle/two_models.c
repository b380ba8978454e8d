/* Runs two statically linked host models on one input, and names a third that is for CUDA. */
#include <stdio.h>
#include <stdlib.h>

#include "first.h"
#include "second.h"
#include "third.h"

static void run(const IngotApi* api, const char* weights_file) {
  float x[4] = {1, 2, 3, 4};
  float y[4];
  int64_t shape[2] = {1, 4};
  DLTensor input = {x, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  DLTensor output = {y, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  IngotWeights weights = {weights_file, NULL, 0};
  IngotModel* model;
  IngotRunner* runner;
  if (api->model_create(0, &weights, &model) || api->runner_create(model, NULL, &runner) ||
      api->run(runner, &input, 1, &output, 1, NULL) || api->synchronize(runner, NULL)) {
    fprintf(stderr, "%s\n", api->last_error());
    exit(1);
  }
  printf("%s %f %f %f %f\n", api->name, y[0], y[1], y[2], y[3]);
  api->runner_destroy(runner);
  api->model_destroy(model);
}

int main(void) {
  run(first_api(), "first/weights.safetensors");
  run(second_api(), "second/weights.safetensors");
  puts(third_api()->name);
  return 0;
}
