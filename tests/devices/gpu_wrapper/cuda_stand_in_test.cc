// The other tests prove something only if the stand-in does refuse what the driver refuses.
#include "tests/devices/gpu_wrapper/fixture.h"

namespace wrapper_test {
namespace {

TEST_CASE_FIXTURE(Machine, "the stand-in enforces the rules of contexts, launches, tensor maps and capture") {
  static const char kImage[] = "image";
  stand_in::define_image(kImage, {90, {{"kernel", {{8}}}}});
  const Application app;
  const Application other(1);
  CUdeviceptr address = 0;
  CHECK(cuMemAlloc(&address, 16) == CUDA_ERROR_INVALID_CONTEXT);
  app.in_context([&] {
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    cuModuleLoadData(&module, kImage);
    cuModuleGetFunction(&function, module, "kernel");
    cuMemAlloc(&address, 16);
    const auto launch = [&](unsigned grid_y, unsigned threads, unsigned shared, CUstream stream, unsigned cluster = 1) {
      CUlaunchAttribute attribute{CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
      attribute.value.clusterDim = {1, cluster, 1};
      const CUlaunchConfig config{1, grid_y, 1, threads, 1, 1, shared, stream, &attribute, 1};
      void* arguments[] = {&address};
      return cuLaunchKernelEx(&config, function, arguments, nullptr);
    };
    CHECK(launch(65535, 1024, 48 * 1024, app.stream) == CUDA_SUCCESS);
    CHECK(launch(0, 32, 0, app.stream) == CUDA_ERROR_INVALID_VALUE);
    CHECK(launch(65536, 32, 0, app.stream) == CUDA_ERROR_INVALID_VALUE);
    CHECK(launch(1, 1025, 0, app.stream) == CUDA_ERROR_INVALID_VALUE);
    CHECK(launch(1, 32, 48 * 1024 + 1, app.stream) == CUDA_ERROR_INVALID_VALUE);
    CHECK(launch(3, 32, 0, app.stream, 2) == CUDA_ERROR_INVALID_CLUSTER_SIZE);
    CHECK(launch(16, 32, 0, app.stream, 16) == CUDA_ERROR_INVALID_CLUSTER_SIZE);
    CHECK(launch(1, 32, 0, other.stream) == CUDA_ERROR_INVALID_CONTEXT);
    cuMemFree(address);
    CHECK(launch(1, 32, 0, app.stream) == CUDA_ERROR_INVALID_VALUE);
    CHECK(count_live("module") == 1);
    cuModuleUnload(module);
    CHECK(cuModuleUnload(module) == CUDA_ERROR_INVALID_HANDLE);

    CUtensorMap map;
    const cuuint64_t sizes[] = {64};
    const cuuint32_t box[] = {64};
    const cuuint32_t steps[] = {1};
    CHECK(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 1, app.x.data, sizes, sizes, box, steps, {},
                                 CU_TENSOR_MAP_SWIZZLE_64B, {}, {}) == CUDA_ERROR_INVALID_VALUE);

    app.begin_capture();
    CHECK(cuMemAlloc(&address, 16) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    CHECK(cuStreamSynchronize(app.stream) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    CUgraph graph = nullptr;
    CHECK(cuStreamEndCapture(app.stream, &graph) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  });
  CHECK(history().violations.size() == 13);
  stand_in::reset_history();
}

}  // namespace
}  // namespace wrapper_test
