// Start-up, errors, devices and contexts.
#include <cstdlib>

#include "tests/support/stand_in_driver/state.h"

using namespace stand_in;

namespace {

CUresult describe(CUresult result, bool by_name, const char** text) {
#define STAND_IN_ERROR(name, words) \
  case name: *text = by_name ? #name : words; return CUDA_SUCCESS
  switch (result) {
    STAND_IN_ERROR(CUDA_ERROR_INVALID_VALUE, "invalid argument");
    STAND_IN_ERROR(CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
    STAND_IN_ERROR(CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid");
    STAND_IN_ERROR(CUDA_ERROR_NOT_FOUND, "named symbol not found");
    STAND_IN_ERROR(CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered");
    STAND_IN_ERROR(CUDA_ERROR_UNKNOWN, "unknown error");
    default: *text = nullptr; return CUDA_ERROR_INVALID_VALUE;
  }
}

}  // namespace

std::vector<CUcontext>& stand_in::context_stack() {
  thread_local std::vector<CUcontext> stack(kRules.always_has_context ? 1 : 0, state().contexts.data());
  return stack;
}

CUctx_st& stand_in::primary_context(CUdevice device) {
  rule(device >= 0 && device < std::ssize(state().contexts), CUDA_ERROR_INVALID_DEVICE, "there is no such device");
  return state().contexts[device];
}

CUcontext stand_in::current_context() {
  rule(!context_stack().empty(), CUDA_ERROR_INVALID_CONTEXT, "no context is current");
  rule(context_stack().back()->references > 0, CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context was released");
  return context_stack().back();
}

CUresult cuGetErrorName(CUresult result, const char** text) { return describe(result, true, text); }
CUresult cuGetErrorString(CUresult result, const char** text) { return describe(result, false, text); }

CUresult cuDriverGetVersion(int* version) {
  const char* chosen = std::getenv("STAND_IN_VERSION");
  *version = chosen != nullptr ? static_cast<int>(std::strtol(chosen, nullptr, 10)) : CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  state().initialised = !state().contexts.empty();
  return state().initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int* count) {
  STAND_IN_CALL(kQuery, { *count = static_cast<int>(state().contexts.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  STAND_IN_CALL(kQuery, { *device = primary_context(ordinal).device; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  STAND_IN_CALL(kQuery, {
    const int capability = primary_context(device).capability;
    switch (attribute) {
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = capability / 10; break;
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = capability % 10; break;
      case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = kRules.most_shared_per_block; break;
      case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 132; break;
      default: valid(false, "the stand-in does not know this attribute");
    }
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  STAND_IN_CALL(kQuery, {
    *context = &primary_context(device);
    ++(*context)->references;
  });
}

// The real driver would reset the context; here its objects stay, and show as leaks.
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  STAND_IN_CALL(kUndo, {
    rule(primary_context(device).references > 0, CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    --primary_context(device).references;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  STAND_IN_CALL(kQuery, { *context = context_stack().empty() ? nullptr : context_stack().back(); });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  STAND_IN_CALL(kQuery, {
    rule(context != nullptr && context->references > 0, CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    context_stack().push_back(context);
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  STAND_IN_CALL(kUndo, {
    rule(!context_stack().empty(), CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    if (context != nullptr) *context = context_stack().back();
    context_stack().pop_back();
  });
}
