/* A program of API version 3. It is built against the header in bundle.tar.xz, and uses every call that version added.
 * Usage: client LIBRARY WEIGHTS. It prints a greedy answer, and then one that a mask dictates. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ingot.h"

static const IngotApi* api;

#define EXPECT(condition) ((condition) ? (void)0 : fail(#condition))
#define OK(call) EXPECT((call) == INGOT_OK)

static void fail(const char* what) {
  fprintf(stderr, "not true: %s\n%s\n", what, api != NULL ? api->last_error() : dlerror());
  exit(1);
}

static void print_answer(IngotGenerator* generator, uint64_t id, uint32_t* mask) {
  IngotFinish finish = INGOT_FINISH_NONE;
  while (finish == INGOT_FINISH_NONE) {
    const IngotToken* tokens;
    size_t count;
    OK(api->generator_step(generator, &tokens, &count));
    if (count == 0) continue;
    EXPECT(count == 1 && tokens->request == id && tokens->logprob < 0 && tokens->top_count == 2);
    printf("%d ", tokens->token);
    finish = tokens->finish;
    if (mask != NULL) {
      *mask <<= 1;
      OK(api->generator_allow(generator, id, mask));
    }
  }
  printf("%s\n", finish == INGOT_FINISH_STOP ? "stop" : "length");
}

int main(int argc, char** argv) {
  const IngotApi* (*entry)(void);
  void* library = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
  void* symbol = library != NULL ? dlsym(library, "ingot_api") : NULL;
  const int32_t prompt[] = {5, 6, 7};
  const int32_t stop = 12;
  uint32_t mask = 1 << 9;
  IngotWeights weights = {NULL, NULL, 0};
  IngotGeneratorOptions options = {sizeof options, 64, 0, 16, 4, 0, NULL};
  IngotRequest request = ingot_request(prompt, 3);
  IngotGeneratorStats stats;
  IngotModel* model;
  IngotGenerator* generator;
  uint64_t id;
  EXPECT(symbol != NULL);
  memcpy(&entry, &symbol, sizeof entry);
  api = entry();
  EXPECT(api->version >= 3 && api->generation->vocabulary_size == 32 && api->generation->adapter_count == 0);
  weights.path = argv[2];
  OK(api->model_create(0, &weights, &model));
  OK(api->generator_create(model, &options, &generator));

  request.max_new_tokens = 6;
  request.logprobs = 2;
  request.stop_tokens = &stop;
  OK(api->generator_add(generator, &request, &id));
  OK(api->generator_cancel(generator, id));
  OK(api->generator_add(generator, &request, &id));
  print_answer(generator, id, NULL);
  request.stop_token_count = 1;
  request.allowed = &mask;
  OK(api->generator_add(generator, &request, &id));
  print_answer(generator, id, &mask);
  request.adapter = "none";
  EXPECT(api->generator_add(generator, &request, &id) == INGOT_INVALID_ARGUMENT);

  stats.size = sizeof stats;
  OK(api->generator_stats(generator, &stats));
  EXPECT(stats.pages == 4 && stats.free_pages == 4 && stats.running == 0);
  api->generator_destroy(generator);
  api->model_destroy(model);
  return 0;
}
