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

/* Later versions only append to IngotApi. The other structs and the status codes never change. */
#define INGOT_API_VERSION 2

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
} IngotApi;

#ifdef __cplusplus
}
#endif

#endif /* INGOT_H_ */
