// A hand-written model for the runtime, and a caller of it, on a stand-in driver. The caller uses CUDA's calls, which
// both stand-ins answer.
//
// The model takes x f32[rows, 8] and a host number `gain`, and gives y f32[rows, 8]. Its launches are
//   first(x, weights, temporary, rows)  middle(temporary, gain, fault flag, state)  last(temporary, y)
// unless a test records its own.
#pragma once

#include <doctest/doctest.h>

#include <cstring>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "program.h"
#include "tests/support/stand_in_driver/stand_in.h"

namespace wrapper_test {

using ingot_runtime::Index;
using ingot_runtime::Recorder;
using stand_in::history;

enum KernelName : uint8_t { kFirst, kMiddle, kLast, kMapped, kPaired, kWideCluster, kCooperative };

struct Vendor {
  struct Target {
    const char* name;
    int image;
    int gpu;  // One that runs the image.
  };

  DLDeviceType device_type;
  std::string device_name;
  Target newer;
  Target older;
  std::map<int, std::string> unserved;
  Index most_shared_bytes;
  bool has_hopper_features;  // Tensor maps, clusters, dependent launch, and cooperative kernels in graphs.
  std::string launch_call;
  std::string instantiate_call;
  std::string patch_call;
  std::vector<std::string> warm_run;
  std::set<std::string> guard_calls;  // These also surround each release.
  std::string unknown_error;
  std::string memory_error;
  std::string foreign_stream;
};
const Vendor& vendor();

inline constexpr Index kMostRows = 1000;
inline constexpr int kMiddleStaticShared = 1024;

inline Index shared_bytes_per_row() { return (vendor().most_shared_bytes - kMiddleStaticShared) / kMostRows; }

const IngotApi& api();
// A valid weights file in which every byte of data is `fill`.
std::string weights_file(char fill);
// How often this program has called operator new. The stand-in has its own.
size_t allocation_count();

size_t count_calls(const std::string& name);
size_t count_live(const std::string& kind);
CUcontext current_context();
// Of the last run's three launches.
inline const stand_in::Launch& last_run(KernelName kernel) { return history().launches.end()[kernel - 3]; }

template <class T = void*>
T argument(const stand_in::Launch& launch, size_t position) {
  T value;
  std::memcpy(static_cast<void*>(&value), launch.arguments.at(position).data(), sizeof value);
  return value;
}

#define CHECK_OK(call) CHECK_MESSAGE((call) == INGOT_OK, std::string(::wrapper_test::api().last_error()))
#define CHECK_FAILS(call, status, words)                                                                         \
  do {                                                                                                           \
    CHECK((call) == (status));                                                                                   \
    CHECK(doctest::String(::wrapper_test::api().last_error()) == doctest::Contains(std::string(words).c_str())); \
  } while (false)

// Each test has one. At its end no rule may have been broken, nothing may be alive, and the context is as it was.
class Machine {
 public:
  Machine();
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  static void give_model_state();
  static void record_instead(std::function<void(Recorder&, Index rows)> record);
  static void launch_only(KernelName kernel, ingot_runtime::Dim3 grid);

 private:
  CUcontext first_context_;
};

// What an application has of one device: a context, a stream and tensors.
class Application {
 public:
  explicit Application(int device = 0);
  Application(const Application&) = delete;
  Application& operator=(const Application&) = delete;
  ~Application();

  void in_context(const std::function<void()>& action) const;
  void set_rows(Index rows) { x_shape[0] = y_shape[0] = rows; }
  void* allocate();
  IngotStatus run(IngotRunner* runner) { return api().run(runner, inputs, 2, outputs, 1, stream); }

  void begin_capture() const;
  CUgraphExec end_capture() const;
  void replay_and_destroy(CUgraphExec graph) const;

  int ordinal;
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  float gain = 2;
  Index x_shape[2] = {4, 8};
  Index y_shape[2] = {4, 8};
  DLTensor inputs[2];
  DLTensor outputs[1];
  DLTensor& x = inputs[0];
  DLTensor& y = outputs[0];

 private:
  std::vector<CUdeviceptr> memory_;
};

IngotStatus create_model(int device, const std::string& weights, IngotModel** model);
IngotStatus swap_weights(IngotModel* model, const std::string& weights);

// An application with the model loaded.
struct Loaded : Application {
  explicit Loaded(int device = 0, const IngotAllocator* allocator = nullptr);
  ~Loaded();

  IngotStatus run() { return Application::run(runner); }
  char byte_at(const void* address) const;

  IngotModel* model = nullptr;
  IngotRunner* runner = nullptr;
};

}  // namespace wrapper_test
