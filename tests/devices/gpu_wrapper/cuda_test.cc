// NVIDIA's part of the suite, and what only CUDA has.
#include <chrono>
#include <future>

#include "tests/devices/gpu_wrapper/fixture.h"

namespace wrapper_test {

const Vendor& vendor() {
  static const Vendor cuda = {
      .device_type = kDLCUDA,
      .device_name = "cuda",
      .newer = {"cuda:sm_90a", 90, 90},
      .older = {"cuda:sm_80", 80, 86},
      .unserved = {{75, "sm_75"}, {91, "sm_91"}, {100, "sm_100"}},
      .most_shared_bytes = Index{227} * 1024,
      .has_hopper_features = true,
      .launch_call = "cuLaunchKernelEx",
      .instantiate_call = "cuGraphInstantiateWithFlags",
      .patch_call = "cuGraphExecKernelNodeSetParams_v2",
      .warm_run = {"cuCtxGetCurrent", "cuStreamGetCtx", "cuStreamIsCapturing", "cuGraphLaunch"},
      .guard_calls = {"cuCtxGetCurrent", "cuCtxPushCurrent_v2", "cuCtxPopCurrent_v2", "cuCtxSynchronize"},
      .unknown_error = "CUDA_ERROR_UNKNOWN (999): unknown error",
      .memory_error = "CUDA_ERROR_OUT_OF_MEMORY (2)",
      .foreign_stream = "the stream is not in the primary context of the model's device",
  };
  return cuda;
}

namespace {

TEST_CASE_FIXTURE(Machine, "shared memory over 48 KiB is asked for, and the cap never falls") {
  Loaded app;
  for (const Index rows : {243, 1000, 300, 1000}) {
    app.set_rows(rows);
    CHECK_OK(app.run());
    CHECK(last_run(kMiddle).shared_bytes == rows * shared_bytes_per_row());
  }
}

TEST_CASE_FIXTURE(Machine, "a cluster must divide the grid, and may have 16 blocks") {
  Loaded app;
  launch_only(kPaired, {3});
  CHECK_FAILS(app.run(), INGOT_INVALID_ARGUMENT, "bare in layer has a grid of (3, 1, 1)");
  launch_only(kWideCluster, {8, 4, 65535});
  CHECK_OK(app.run());
  CHECK(history().launches.at(0).cluster == stand_in::Triple{4, 4, 1});
}

TEST_CASE_FIXTURE(Machine, "a run whose own capture is broken by other code launches plainly, and tries again") {
  for (const char* moment : {"cuLaunchKernelEx", "cuStreamGetCaptureInfo_v3", "cuStreamEndCapture"}) {
    Loaded app;
    CHECK_OK(app.run());
    stand_in::interpose(moment, [] { cuCtxSynchronize(); });
    CHECK_OK(app.run());
    CHECK(history().violations.at(0).starts_with("cuCtxSynchronize"));
    CHECK(history().launches.size() == 6);
    stand_in::reset_history();
    CHECK_OK(app.run());
    CHECK(history().launches.at(0).from_graph);
    stand_in::reset_history();
  }
}

TEST_CASE_FIXTURE(Machine, "destroying one runner does not break the capture of another's graph") {
  Loaded app;
  IngotRunner* other = nullptr;
  CHECK_OK(api().runner_create(app.model, nullptr, &other));
  CHECK_OK(app.run());
  std::future<void> destroyed;
  stand_in::interpose("cuStreamEndCapture", [&] {
    destroyed = std::async(std::launch::async, api().runner_destroy, other);
    destroyed.wait_for(std::chrono::milliseconds(100));
  });
  CHECK_OK(app.run());
  destroyed.get();
  CHECK(history().launches.back().from_graph);
}

}  // namespace
}  // namespace wrapper_test
