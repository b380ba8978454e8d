// The driver calls and numbers that mean the same in CUDA and HIP. A library holds one of the two.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "failure.h"

namespace ingot_runtime::gpu {

using Result = int;
using Handle = void*;

enum CommonConstant : int {
  kOutOfMemory = 2,
  kNoDevice = 100,
  kNotReady = 600,

  kFunctionStaticShared = 1,
  kNonBlockingStream = 1,
  kCaptureRelaxed = 2,
  kEventWithoutTiming = 2,
  kPortableAndMapped = 3,
};

struct Explanation {
  std::string words;
  bool is_sticky;  // Every later call on the context fails too.
};

// The vendor's driver file defines this, and `common_calls` below.
Explanation explain(Result result);

[[noreturn]] __attribute__((noinline, cold)) inline void fail_call(Result result, const char* call,
                                                                   const char* subject) {
  const auto [words, sticky] = explain(result);
  const IngotStatus status =
      sticky ? INGOT_CONTEXT_LOST : (result == kOutOfMemory ? INGOT_OUT_OF_MEMORY : INGOT_DEVICE_ERROR);
  fail(status, call, subject != nullptr ? concatenate(" of ", subject) : "", " failed with ", words,
       sticky ? "; this may come from earlier work, and the context is unusable until the process restarts" : "");
}

inline void check(Result result, const char* call, const char* subject = nullptr) {
  if (result != 0) fail_call(result, call, subject);
}

template <class... Parameters>
struct Call {
  Result (*unchecked)(Parameters...);
  const char* name;

  void operator()(Parameters... arguments) const { check(unchecked(arguments...), name); }
};

#define INGOT_NAMED_CALL(table, name) {(table).name, #name}

struct CommonCalls {
  Call<int*> exchange_capture_mode;
  Call<size_t*, size_t*> count_memory;
  Call<void**, size_t> allocate;
  Call<void*> release;
  Call<void**, size_t, unsigned> allocate_on_host;
  Call<void*> release_on_host;
  Call<void*, const void*, size_t, Handle> copy_to_device;
  Call<void*, const void*, size_t, Handle> copy_to_host;
  Call<void*, const void*, size_t, Handle> copy;
  Call<void*, unsigned char, size_t, Handle> set_bytes;
  Call<Handle*, unsigned> create_stream;
  Call<Handle> destroy_stream;
  Call<Handle> synchronize_stream;
  Call<Handle*, unsigned> create_event;
  Call<Handle, Handle> record_event;
  Call<Handle> query_event;
  Call<Handle> synchronize_event;
  Call<float*, Handle, Handle> time_between;
  Call<Handle> destroy_event;
  Call<Handle*, const void*> load_module;
  Call<Handle> unload_module;
  Call<Handle*, Handle, const char*> find_function;
  Call<int*, int, Handle> function_attribute;
};

const CommonCalls& common_calls();

// A driver object, with the call that destroys it.
using Owned = std::unique_ptr<void, Result (*)(Handle)>;

// Allocation and the like would otherwise break a capture that any thread has under way.
// It never fails, since releases depend on it; if the mode mattered, the call that follows says so.
class OutsideCaptures {
 public:
  OutsideCaptures() : exchanged_(common_calls().exchange_capture_mode.unchecked(&mode_) == 0) {}
  OutsideCaptures(const OutsideCaptures&) = delete;
  OutsideCaptures& operator=(const OutsideCaptures&) = delete;
  ~OutsideCaptures() {
    if (exchanged_) common_calls().exchange_capture_mode.unchecked(&mode_);
  }

 private:
  int mode_ = kCaptureRelaxed;
  bool exchanged_;
};

// A stream that does not wait for the legacy default stream.
inline Owned create_stream() {
  Handle stream = nullptr;
  common_calls().create_stream(&stream, kNonBlockingStream);
  return {stream, common_calls().destroy_stream.unchecked};
}

}  // namespace ingot_runtime::gpu
