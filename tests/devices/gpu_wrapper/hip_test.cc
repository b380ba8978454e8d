// AMD's part of the suite, and what only HIP has.
#include "tests/devices/gpu_wrapper/fixture.h"

extern "C" int hipGetLastError();

namespace wrapper_test {

const Vendor& vendor() {
  static const Vendor hip = {
      .device_type = kDLROCM,
      .device_name = "hip",
      .newer = {"hip:gfx942", 0x942, 0x942},
      .older = {"hip:gfx90a", 0x90a, 0x90a},
      .unserved = {{0x908, "gfx908"}, {0x950, "gfx950"}, {0x1100, "gfx1100"}},
      .most_shared_bytes = Index{64} * 1024,
      .has_hopper_features = false,
      .launch_call = "hipModuleLaunchKernel",
      .instantiate_call = "hipGraphInstantiateWithFlags",
      .patch_call = "hipGraphExecKernelNodeSetParams",
      .warm_run = {"hipGetDevice", "hipStreamGetDevice", "hipStreamIsCapturing", "hipGraphLaunch"},
      .guard_calls = {"hipGetDevice", "hipSetDevice", "hipDeviceSynchronize"},
      .unknown_error = "hipErrorUnknown (999): unknown error",
      .memory_error = "hipErrorOutOfMemory (2)",
      .foreign_stream = "the stream is of GPU 1, and the model's device is 0",
  };
  return hip;
}

namespace {

TEST_CASE_FIXTURE(Machine, "a grid has fewer than 2^32 threads on each axis") {
  Loaded app;
  launch_only(kPaired, {Index{1} << 25});
  CHECK_FAILS(app.run(), INGOT_INVALID_ARGUMENT, "the grid limit is (33554431, 65535, 65535)");
  launch_only(kPaired, {(Index{1} << 25) - 1, 65535, 65535});
  CHECK_OK(app.run());
}

TEST_CASE_FIXTURE(Machine, "a cooperative kernel stays out of graphs and captures") {
  record_instead([](Recorder& run, Index) {
    for (const KernelName kernel : {kPaired, kCooperative}) run.launch(kernel, {2}, 0, {}, "layer");
  });
  Loaded app;
  for (int i = 0; i < 3; ++i) CHECK_OK(app.run());
  CHECK(history().launches.back().cooperative);
  CHECK(!history().launches.back().from_graph);
  app.begin_capture();
  CHECK_FAILS(app.run(), INGOT_INVALID_ARGUMENT, "bare in layer is cooperative, which HIP cannot capture");
  app.replay_and_destroy(app.end_capture());
}

TEST_CASE_FIXTURE(Machine, "a tensor map is refused") {
  record_instead([](Recorder& run, Index rows) {
    const ingot_runtime::TensorMap map{run.input(0), {kDLFloat, 32, 1}, 2, {8, rows}, {32}, {8, 1}};
    run.launch(kMapped, {1}, 0, {ingot_runtime::int32(rows), map}, "layer");
  });
  CHECK_FAILS(Loaded().run(), INGOT_INVALID_ARGUMENT, "an AMD GPU has no TMA");
  CHECK(history().launches.empty());
}

TEST_CASE_FIXTURE(Machine, "a graph that is patched very often is made afresh, with its newest arguments") {
  Loaded app;
  for (int i = 0; i < 5000; ++i) {
    app.x.byte_offset = std::min(i, 100) * size_t{16};
    app.gain = static_cast<float>(i);
    REQUIRE(app.run() == INGOT_OK);
    REQUIRE(argument<float>(last_run(kMiddle), 1) == app.gain);
  }
  CHECK(count_calls(vendor().instantiate_call) == 2);
  CHECK(count_live("executable graph") == 1);
  CHECK(argument<char*>(last_run(kFirst), 0) == static_cast<char*>(app.x.data) + 1600);
}

TEST_CASE_FIXTURE(Machine, "a reported error is not left for the caller's next check") {
  Loaded app;
  stand_in::plan_failure(1, CUDA_ERROR_UNKNOWN);
  CHECK_FAILS(app.run(), INGOT_DEVICE_ERROR, "hipStreamGetDevice failed");
  CHECK(hipGetLastError() == 0);
}

}  // namespace
}  // namespace wrapper_test
