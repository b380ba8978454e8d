#include "hip_driver.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iterator>

namespace ingot_runtime {
namespace hip {
namespace {

// Launch failure (719) is not among them, since HIP also gives it for a launch that it merely refuses.
constexpr Result kStickyErrors[] = {214, 700, 702, 710};

// Version 5 is opened only to be called too old.
constexpr const char* kLibraryNames[] = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so", "libamdhip64.so.5"};

std::string version_text(int version) { return concatenate(version / 10000000, ".", version / 100000 % 100); }

std::string result_text(const Driver& table, Result result) {
  return concatenate(table.hipGetErrorName(result), " (", result, "): ", table.hipGetErrorString(result));
}

// Never closed: the runtime keeps threads of its own.
void* open_library() {
  // Streams and memory belong to one copy of the runtime, so the one that the process already has comes first.
  for (const char* name : kLibraryNames) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD)) return library;
  }
  const char* named = std::getenv("ROCM_PATH");
  const std::string rocm = concatenate(named != nullptr && *named != '\0' ? named : "/opt/rocm", "/lib/");
  std::string reason;
  for (const std::string& folder : {std::string(), rocm}) {
    for (const char* name : kLibraryNames) {
      const std::string path = folder + name;
      if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
      // A runtime that is there but lacks a dependency says more than one that is not there.
      const std::string error = dlerror();
      if (error.rfind(path + ": cannot open", 0) != 0) reason = concatenate(" (", error, ")");
    }
  }
  fail(INGOT_NO_DEVICE, "no HIP runtime is installed: libamdhip64.so cannot be opened from the library path or ", rocm,
       reason);
}

Driver open_driver() {
  void* library = open_library();
  const auto get_version = reinterpret_cast<Result (*)(int*)>(dlsym(library, "hipRuntimeGetVersion"));
  int version = 0;
  if (get_version != nullptr && get_version(&version) == 0 && version < kOldestRuntime) {
    fail(INGOT_NO_DEVICE, "the HIP runtime is too old: it is version ", version_text(version), ", and ",
         version_text(kOldestRuntime), " is needed");
  }

  Driver table{};
#define INGOT_RESOLVE(name, ...)                                              \
  table.name = reinterpret_cast<decltype(table.name)>(dlsym(library, #name)); \
  if (table.name == nullptr) fail(INGOT_NO_DEVICE, "the HIP runtime is too old: it lacks " #name);
  INGOT_HIP_CALLS(INGOT_RESOLVE)
  INGOT_RESOLVE(hipGetErrorName, Result)
  INGOT_RESOLVE(hipGetErrorString, Result)
#undef INGOT_RESOLVE

  const Result result = table.hipInit(0);
  if (result == kNoDevice || result == kInvalidDevice)
    fail(INGOT_NO_DEVICE, "the HIP runtime finds no GPU; it needs the amdgpu driver, and access to /dev/kfd");
  if (result != 0) fail(INGOT_NO_DEVICE, "hipInit failed with ", result_text(table, result));
  return table;
}

}  // namespace

const Driver& driver() {
  static const Driver table = open_driver();
  return table;
}

Gpu describe_gpu(int ordinal) {
  int count = 0;
  INGOT_HIP(hipGetDeviceCount, &count);
  if (ordinal < 0 || ordinal >= count) fail(INGOT_NO_DEVICE, "there is no GPU ", ordinal, "; the driver finds ", count);
  DeviceProperties properties{};
  INGOT_HIP(hipGetDevicePropertiesR0600, &properties, ordinal);
  const std::string name(properties.architecture, strnlen(properties.architecture, sizeof properties.architecture));
  return {name.substr(0, name.find(':')), properties.shared_bytes};
}

}  // namespace hip

gpu::Explanation gpu::explain(Result result) {
  using namespace hip;
  // HIP also keeps the error for the thread, where the caller's next check would take it for its own.
  driver().hipGetLastError();
  return {result_text(driver(), result), std::count(std::begin(kStickyErrors), std::end(kStickyErrors), result) > 0};
}

const gpu::CommonCalls& gpu::common_calls() {
  const hip::Driver& table = hip::driver();
  static const CommonCalls calls = {
      INGOT_NAMED_CALL(table, hipThreadExchangeStreamCaptureMode),
      INGOT_NAMED_CALL(table, hipMemGetInfo),
      INGOT_NAMED_CALL(table, hipMalloc),
      INGOT_NAMED_CALL(table, hipFree),
      INGOT_NAMED_CALL(table, hipHostMalloc),
      INGOT_NAMED_CALL(table, hipHostFree),
      INGOT_NAMED_CALL(table, hipMemcpyHtoDAsync),
      INGOT_NAMED_CALL(table, hipMemcpyDtoHAsync),
      INGOT_NAMED_CALL(table, hipMemcpyDtoDAsync),
      INGOT_NAMED_CALL(table, hipMemsetD8Async),
      INGOT_NAMED_CALL(table, hipStreamCreateWithFlags),
      INGOT_NAMED_CALL(table, hipStreamDestroy),
      INGOT_NAMED_CALL(table, hipStreamSynchronize),
      INGOT_NAMED_CALL(table, hipEventCreateWithFlags),
      INGOT_NAMED_CALL(table, hipEventRecord),
      INGOT_NAMED_CALL(table, hipEventQuery),
      INGOT_NAMED_CALL(table, hipEventSynchronize),
      INGOT_NAMED_CALL(table, hipEventElapsedTime),
      INGOT_NAMED_CALL(table, hipEventDestroy),
      INGOT_NAMED_CALL(table, hipModuleLoadData),
      INGOT_NAMED_CALL(table, hipModuleUnload),
      INGOT_NAMED_CALL(table, hipModuleGetFunction),
      INGOT_NAMED_CALL(table, hipFuncGetAttribute),
  };
  return calls;
}

}  // namespace ingot_runtime
