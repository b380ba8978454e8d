/* A program of API version 2. It is built against the header in bundle.tar.xz, and uses every call that version added.
 * Usage: client LIBRARY WEIGHTS. `add` adds its input to the state, and `large` lists what is past 2. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ingot.h"

static const IngotApi* api;
static IngotModel* model;

#define EXPECT(condition) ((condition) ? (void)0 : fail(#condition))
#define OK(call) EXPECT((call) == INGOT_OK)

static void fail(const char* what) {
  fprintf(stderr, "not true: %s\n%s\n", what, api != NULL ? api->last_error() : dlerror());
  exit(1);
}

static DLTensor vector(int64_t* size, const float* values) {
  DLTensor tensor;
  memset(&tensor, 0, sizeof tensor);
  OK(api->device_allocate(model, 4 * sizeof(float), &tensor.data));
  OK(api->copy_to_device(model, tensor.data, values, 4 * sizeof(float)));
  tensor.device.device_type = api->device_type;
  tensor.ndim = 1;
  tensor.dtype = api->inputs[0].dtype;
  tensor.shape = size;
  return tensor;
}

/* Gives the first of the random numbers that `add` returns. */
static float add(IngotRunner* runner) {
  float values[4] = {1, 2, 3, 0.5F};
  int64_t size = 4;
  double microseconds = -1;
  const DLTensor input = vector(&size, values);
  const DLTensor output = vector(&size, values);
  OK(api->run_timed(runner, 0, &input, 1, &output, 1, NULL, &microseconds, 1));
  EXPECT(microseconds >= 0);
  OK(api->copy_to_host(model, values, output.data, sizeof values));
  return values[0];
}

static void print_large(IngotRunner* runner) {
  float values[4] = {0};
  int64_t size = 0;
  int64_t i;
  DLTensor output = vector(&size, values);
  OK(api->entry_output_shapes(1, NULL, 0, &output, 1));
  EXPECT(size == 4);
  OK(api->run_entry(runner, 1, NULL, 0, &output, 1, NULL));
  OK(api->synchronize(runner, NULL));
  OK(api->runner_real_shapes(runner, &output, 1));
  OK(api->copy_to_host(model, values, output.data, sizeof values));
  for (i = 0; i < size; ++i) printf("%g ", values[i]);
  printf("\n");
}

int main(int argc, char** argv) {
  const IngotApi* (*entry)(void);
  void* library = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
  void* symbol = library != NULL ? dlsym(library, "ingot_api") : NULL;
  IngotWeights weights = {NULL, NULL, 0};
  IngotRunner* runners[3];
  char* state;
  float drawn;
  int i;
  EXPECT(symbol != NULL);
  memcpy(&entry, &symbol, sizeof entry);
  api = entry();
  EXPECT(api->version >= 2 && api->entry_count == 2 && strcmp(api->entries[1].name, "large") == 0);
  EXPECT(api->entries[1].input_count == 0 && api->entries[1].has_counted_outputs &&
         !api->entries[0].has_counted_outputs);
  weights.path = argv[2];
  OK(api->model_create(0, &weights, &model));
  for (i = 0; i < 3; ++i) OK(api->runner_create(model, NULL, &runners[i]));

  OK(api->runner_seed(runners[0], 7, NULL));
  drawn = add(runners[0]);
  OK(api->runner_copy_state(runners[1], runners[0], NULL));
  OK(api->runner_seed(runners[1], 7, NULL));
  EXPECT(add(runners[1]) == drawn);
  state = malloc(api->state_bytes);
  OK(api->runner_save_state(runners[1], state, api->state_bytes, NULL));
  OK(api->runner_restore_state(runners[2], state, api->state_bytes, NULL));
  free(state);
  print_large(runners[0]);
  print_large(runners[2]);
  return 0;
}
