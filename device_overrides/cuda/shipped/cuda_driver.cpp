#include "cuda_driver.h"

#include <dlfcn.h>

#include <algorithm>
#include <iterator>

#include "failure.h"

namespace ingot_runtime {
namespace cuda {
namespace {

// After these, every later call on the context fails too.
constexpr Result kStickyErrors[] = {214, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};

std::string result_text(const Driver& table, Result result) {
  const char* name = nullptr;
  const char* words = nullptr;
  if (table.cuGetErrorName(result, &name) != 0 || table.cuGetErrorString(result, &words) != 0) {
    return concatenate("error ", result);
  }
  return concatenate(name, " (", result, "): ", words);
}

Driver open_driver() {
  // Never closed: the driver keeps threads of its own.
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(INGOT_NO_DEVICE, "no NVIDIA driver is installed: ", dlerror());
  const auto get_version = reinterpret_cast<Result (*)(int*)>(dlsym(library, "cuDriverGetVersion"));
  int version = 0;
  if (get_version == nullptr || get_version(&version) != 0) {
    fail(INGOT_NO_DEVICE, "no NVIDIA driver is installed: libcuda.so.1 is a stub, and cuDriverGetVersion failed");
  }
  if (version < kOldestDriver) {
    fail(INGOT_NO_DEVICE, "the NVIDIA driver is too old: it supports CUDA ", version_text(version), ", and ",
         version_text(kOldestDriver), " is needed");
  }

  Driver table{};
  table.version = version;
#define INGOT_RESOLVE(name, suffix, ...)                                             \
  table.name = reinterpret_cast<decltype(table.name)>(dlsym(library, #name suffix)); \
  if (table.name == nullptr) fail(INGOT_NO_DEVICE, "the NVIDIA driver is too old: it lacks " #name suffix);
  INGOT_CUDA_CALLS(INGOT_RESOLVE)
#undef INGOT_RESOLVE
  table.has_conditions = true;
#define INGOT_RESOLVE(name, suffix, ...)                                             \
  table.name = reinterpret_cast<decltype(table.name)>(dlsym(library, #name suffix)); \
  table.has_conditions &= table.name != nullptr;
  INGOT_CUDA_CONDITION_CALLS(INGOT_RESOLVE)
#undef INGOT_RESOLVE

  const Result result = table.cuInit(0);
  if (result == kNoDevice) fail(INGOT_NO_DEVICE, "the NVIDIA driver finds no GPU");
  if (result == kStubLibrary) fail(INGOT_NO_DEVICE, "no NVIDIA driver is installed: libcuda.so.1 is a stub");
  if (result != 0) fail(INGOT_NO_DEVICE, "cuInit failed with ", result_text(table, result));
  return table;
}

}  // namespace

std::string version_text(int version) { return concatenate(version / 1000, ".", version % 1000 / 10); }

const Driver& driver() {
  static const Driver table = open_driver();
  return table;
}

}  // namespace cuda

gpu::Explanation gpu::explain(Result result) {
  using namespace cuda;
  return {result_text(driver(), result), std::count(std::begin(kStickyErrors), std::end(kStickyErrors), result) > 0};
}

const gpu::CommonCalls& gpu::common_calls() {
  const cuda::Driver& table = cuda::driver();
  static const CommonCalls calls = {
      INGOT_NAMED_CALL(table, cuThreadExchangeStreamCaptureMode),
      INGOT_NAMED_CALL(table, cuMemGetInfo),
      INGOT_NAMED_CALL(table, cuMemAlloc),
      INGOT_NAMED_CALL(table, cuMemFree),
      INGOT_NAMED_CALL(table, cuMemHostAlloc),
      INGOT_NAMED_CALL(table, cuMemFreeHost),
      INGOT_NAMED_CALL(table, cuMemcpyHtoDAsync),
      INGOT_NAMED_CALL(table, cuMemcpyDtoHAsync),
      INGOT_NAMED_CALL(table, cuMemcpyDtoDAsync),
      INGOT_NAMED_CALL(table, cuMemsetD8Async),
      INGOT_NAMED_CALL(table, cuStreamCreate),
      INGOT_NAMED_CALL(table, cuStreamDestroy),
      INGOT_NAMED_CALL(table, cuStreamSynchronize),
      INGOT_NAMED_CALL(table, cuEventCreate),
      INGOT_NAMED_CALL(table, cuEventRecord),
      INGOT_NAMED_CALL(table, cuEventQuery),
      INGOT_NAMED_CALL(table, cuEventSynchronize),
      INGOT_NAMED_CALL(table, cuEventElapsedTime),
      INGOT_NAMED_CALL(table, cuEventDestroy),
      INGOT_NAMED_CALL(table, cuModuleLoadData),
      INGOT_NAMED_CALL(table, cuModuleUnload),
      INGOT_NAMED_CALL(table, cuModuleGetFunction),
      INGOT_NAMED_CALL(table, cuFuncGetAttribute),
  };
  return calls;
}

}  // namespace ingot_runtime
