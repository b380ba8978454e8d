/* The C API of every model library that Ingot generates. Valid C99.
 *
 * NAME.h declares `const IngotApi* NAME_api(void)`. A library opened at run time also exports it as `ingot_api`.
 * No call exits, prints, writes a file or throws, and each leaves the caller's device and context as they were.
 */
#ifndef INGOT_H_
#define INGOT_H_

#include <stddef.h>
#include <stdint.h>

#include "dlpack/dlpack.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Later versions only append to IngotApi, and to the structs that start with their own size. The other structs and the
 * status codes never change. */
#define INGOT_API_VERSION 3

typedef enum IngotStatus {
  INGOT_OK = 0,
  INGOT_INVALID_ARGUMENT = 1, /* A tensor or option does not fit. Nothing ran, and the next call will work. */
  INGOT_BAD_WEIGHTS = 2,      /* The weights are missing, damaged or from another model. */
  INGOT_NO_DEVICE = 3,        /* No driver, too old a driver, no GPU, or a GPU that the library was not built for. */
  INGOT_OUT_OF_MEMORY = 4,
  INGOT_DEVICE_ERROR = 5,       /* A driver call failed. */
  INGOT_CONTEXT_LOST = 6,       /* The context is unusable until the process restarts. */
  INGOT_INDEX_OUT_OF_RANGE = 7, /* A run met a bad index or count. It touched nothing outside its tensors. */
  INGOT_INTERNAL_ERROR = 8
} IngotStatus;

/* Kernels and weights on one device. Any number of threads may share one. */
typedef struct IngotModel IngotModel;

/* The workspace, state and cached graphs for one stream of runs. One thread uses it at a time, and its runs must be
 * ordered: on one stream, or synchronised when the stream changes. */
typedef struct IngotRunner IngotRunner;

typedef struct IngotTensorInfo {
  const char* name;
  DLDataType dtype;
  int32_t ndim;
  const int64_t* shape; /* -1 for a size that varies. */
  int32_t alignment;    /* Of the data pointer, in bytes. */
  int32_t on_host;      /* Non-zero for a number that is passed as a 0-d tensor in host memory. */
} IngotTensorInfo;

/* One way to call the model. All entries share its weights and a runner's state. */
typedef struct IngotEntryInfo {
  const char* name;
  size_t input_count;
  const IngotTensorInfo* inputs;
  size_t output_count;
  const IngotTensorInfo* outputs;
  int32_t has_counted_outputs; /* Non-zero if an output's size depends on data. */
} IngotEntryInfo;

/* A weights file by path or, if `path` is null, its bytes. They are not needed once the call returns. */
typedef struct IngotWeights {
  const char* path;
  const void* data;
  size_t size;
} IngotWeights;

/* Device memory for a runner's workspace, aligned to 256 bytes. `allocate` returns null on failure. */
typedef struct IngotAllocator {
  void* (*allocate)(void* context, size_t size);
  void (*release)(void* context, void* memory);
  void* context;
} IngotAllocator;

/* Called once a launch has finished. `addresses` has an entry for each of the kernel's arguments: the device memory
 * that it refers to, or null. bundle.json says which of them the launch writes. */
typedef void (*IngotObserver)(void* context, size_t launch, void* const* addresses);

/* A language model's requests, and the pool of pages that holds their keys and values. One thread uses it at a time. */
typedef struct IngotGenerator IngotGenerator;

typedef struct IngotGenerationInfo {
  int32_t vocabulary_size;
  int32_t context_length; /* The most tokens of one request, prompt and answer together. */
  int32_t page_tokens;
  int64_t page_bytes;
  size_t stop_token_count;
  const int32_t* stop_tokens;
  size_t adapter_count;
  const char* const* adapters; /* Their names. */
} IngotGenerationInfo;

/* Zero stands for a member's default. */
typedef struct IngotGeneratorOptions {
  size_t size;
  int64_t cache_tokens;    /* The pool. By default, what `memory_share` holds, or less if no more could be used. */
  float memory_share;      /* Of the device's free memory: 0.9. */
  int32_t step_tokens;     /* The most that one step computes: 8192. Fewer shorten the wait between tokens. */
  int32_t most_running;    /* Requests in one step: 1024. */
  int32_t no_prefix_cache; /* Non-zero keeps requests from sharing pages. */
  void* stream;
} IngotGeneratorOptions;

/* Start from ingot_request(). The arrays are not needed once `generator_add` returns. */
typedef struct IngotRequest {
  size_t size;
  const int32_t* tokens;
  size_t token_count;
  int32_t max_new_tokens;     /* -1 for as many as fit. */
  int32_t min_new_tokens;     /* No stop token is chosen before there are so many. */
  const int32_t* stop_tokens; /* Null for the model's own. */
  size_t stop_token_count;

  /* These apply in this order. */
  const uint32_t* allowed;  /* Null, or a bit for each token: bit t % 32 of word t / 32. See `generator_allow`. */
  float repetition_penalty; /* For tokens of the prompt or the answer. */
  float frequency_penalty;  /* These two, for tokens of the answer. */
  float presence_penalty;
  float temperature; /* 0 takes the likeliest token. */
  int32_t top_k;     /* 0 for no limit. */
  float top_p;
  float min_p;

  int32_t has_seed;
  uint64_t seed;
  int32_t logprobs;     /* -1 for none. Otherwise each token comes with its own, and so many of the likeliest. */
  int32_t draft_tokens; /* The most to guess in a step, from what followed the same tokens earlier. */
  const char* adapter;  /* One of the model's, or null for none. */
} IngotRequest;

/* A greedy request for as many tokens as fit. */
static inline IngotRequest ingot_request(const int32_t* tokens, size_t token_count) {
  IngotRequest request = {
      sizeof(IngotRequest), tokens, token_count, -1, 0, NULL, 0, NULL, 1, 0, 0, 0, 0, 1, 0, 0, 0, -1, 0, NULL};
  return request;
}

typedef enum IngotFinish {
  INGOT_FINISH_NONE = 0,
  INGOT_FINISH_STOP = 1, /* The token is a stop token. */
  INGOT_FINISH_LENGTH = 2,
  INGOT_FINISH_ERROR = 3 /* No token could be chosen: the logits held a NaN or an infinity, or all were ruled out. */
} IngotFinish;

typedef struct IngotToken {
  uint64_t request;
  int32_t token; /* -1 if the request ends without one. */
  IngotFinish finish;
  /* From the model's own distribution, before any mask, penalty or temperature. */
  float logprob;
  int32_t top_count;
  const int32_t* top_tokens;
  const float* top_logprobs;
} IngotToken;

typedef struct IngotGeneratorStats {
  size_t size;
  int64_t pages;
  int64_t free_pages; /* With those that only the prefix cache holds. */
  int64_t running;
  int64_t waiting;
  /* The rest count from the generator's start. */
  int64_t steps;
  int64_t preemptions;
  int64_t reused_tokens; /* Found in the prefix cache. */
  int64_t drafted_tokens;
  int64_t accepted_drafts;
} IngotGeneratorStats;

typedef struct IngotApi {
  uint32_t version;
  const char* name;
  DLDeviceType device_type;
  size_t input_count;
  const IngotTensorInfo* inputs;
  size_t output_count;
  const IngotTensorInfo* outputs;
  size_t state_bytes; /* Non-zero if a run depends on the runs before it. */

  /* The message of this thread's last failed call. */
  const char* (*last_error)(void);

  /* `weights` may be null for a model that has none. */
  IngotStatus (*model_create)(int32_t device, const IngotWeights* weights, IngotModel** model);
  /* Later runs use the new weights; a runner with state moves to them at its next reset. */
  IngotStatus (*model_swap_weights)(IngotModel* model, const IngotWeights* weights);
  /* Its runners stay usable; the memory goes with the last of them. */
  void (*model_destroy)(IngotModel* model);

  /* `allocator` may be null. */
  IngotStatus (*runner_create)(IngotModel* model, const IngotAllocator* allocator, IngotRunner** runner);
  /* Restores the state to its exported value, in stream order. */
  IngotStatus (*runner_reset)(IngotRunner* runner, void* stream);
  /* A run inside the caller's stream capture keeps its weights and workspace alive until this is called. */
  IngotStatus (*runner_release_captures)(IngotRunner* runner);
  /* Waits for the device. */
  void (*runner_destroy)(IngotRunner* runner);

  /* Sets each output's dtype and ndim, and fills the array that its `shape` points to. It reads only the inputs'
   * types and shapes, and the values of those on the host. */
  IngotStatus (*output_shapes)(const DLTensor* inputs, size_t input_count, DLTensor* outputs, size_t output_count);

  /* Enqueues one run. Tensors are dense and row-major, in the order of `inputs` and `outputs` above. */
  IngotStatus (*run)(IngotRunner* runner, const DLTensor* inputs, size_t input_count, const DLTensor* outputs,
                     size_t output_count, void* stream);
  /* Waits for the stream, then reports any bad index that a run met since the last call. */
  IngotStatus (*synchronize)(IngotRunner* runner, void* stream);

  /* For a program that has no other way to the device. The copies return when they are complete. */
  IngotStatus (*device_allocate)(IngotModel* model, size_t size, void** memory);
  IngotStatus (*device_release)(IngotModel* model, void* memory);
  IngotStatus (*copy_to_device)(IngotModel* model, void* to, const void* from, size_t size);
  IngotStatus (*copy_to_host)(IngotModel* model, void* to, const void* from, size_t size);

  /* For profiling: later runs stop after this many launches, and so give no result. SIZE_MAX lifts the limit. */
  IngotStatus (*runner_limit_launches)(IngotRunner* runner, size_t count);
  /* For debugging: later runs wait after each launch, and call the observer. Null removes it. */
  IngotStatus (*runner_observe)(IngotRunner* runner, IngotObserver observer, void* context);

  /* From version 2 on. The members above describe and run the first entry. */

  size_t entry_count;
  const IngotEntryInfo* entries;
  IngotStatus (*entry_output_shapes)(size_t entry, const DLTensor* inputs, size_t input_count, DLTensor* outputs,
                                     size_t output_count);
  IngotStatus (*run_entry)(IngotRunner* runner, size_t entry, const DLTensor* inputs, size_t input_count,
                           const DLTensor* outputs, size_t output_count, void* stream);
  /* An output whose size depends on data is given room for its bound, and holds its elements dense in their real shape.
   * After `synchronize`, this turns the last run's output shapes into the real ones. */
  IngotStatus (*runner_real_shapes)(IngotRunner* runner, DLTensor* outputs, size_t output_count);

  /* Gives one runner the state of another of the same model, in stream order, with the weights that it is using. */
  IngotStatus (*runner_copy_state)(IngotRunner* to, IngotRunner* from, void* stream);
  /* These two wait for the stream, and copy `state_bytes` to or from host memory. */
  IngotStatus (*runner_save_state)(IngotRunner* runner, void* bytes, size_t size, void* stream);
  IngotStatus (*runner_restore_state)(IngotRunner* runner, const void* bytes, size_t size, void* stream);
  /* Waits for the stream, and restarts the random numbers. A model's runners start with the seeds 0, 1, 2 and so on. */
  IngotStatus (*runner_seed)(IngotRunner* runner, uint64_t seed, void* stream);

  /* For profiling: as `run_entry`, but launches do not overlap, and it waits for them. `microseconds` gets the device's
   * own time for each of the first `count`. */
  IngotStatus (*run_timed)(IngotRunner* runner, size_t entry, const DLTensor* inputs, size_t input_count,
                           const DLTensor* outputs, size_t output_count, void* stream, double* microseconds,
                           size_t count);

  /* From version 3 on. */

  /* Null unless the library was compiled from a language model's folder. */
  const IngotGenerationInfo* generation;
  /* `options` may be null. The generator keeps the weights that the model has now. */
  IngotStatus (*generator_create)(IngotModel* model, const IngotGeneratorOptions* options, IngotGenerator** generator);
  /* Waits for the device. */
  void (*generator_destroy)(IngotGenerator* generator);
  /* A request that is wrong, or could never fit, is refused here and harms no other. */
  IngotStatus (*generator_add)(IngotGenerator* generator, const IngotRequest* request, uint64_t* id);
  /* Frees its pages, and no more of its tokens come. A request that is over is ignored. */
  IngotStatus (*generator_cancel)(IngotGenerator* generator, uint64_t id);
  /* Replaces the mask of a request that was added with one, from its next token on. */
  IngotStatus (*generator_allow)(IngotGenerator* generator, uint64_t id, const uint32_t* allowed);
  /* Waits for one step, and gives its tokens, which last until the next step. There may be none, or several for one
   * request. After a failure the generator can only be destroyed. */
  IngotStatus (*generator_step)(IngotGenerator* generator, const IngotToken** tokens, size_t* count);
  /* The caller sets `size`. */
  IngotStatus (*generator_stats)(IngotGenerator* generator, IngotGeneratorStats* stats);
} IngotApi;

#ifdef __cplusplus
}
#endif

#endif /* INGOT_H_ */
