// What every call of the C API shares: checks of its handles, and the boundary that no exception crosses.
#pragma once

#include <new>

#include "failure.h"
#include "model.h"

namespace ingot_runtime {

// Keeps the message for `last_error`.
IngotStatus report(IngotStatus status, const char* message);

template <class Action>
IngotStatus guarded(Action action) noexcept {
  try {
    action();
    return INGOT_OK;
  } catch (const Failure& failure) {
    return report(failure.status, failure.message.c_str());
  } catch (const std::bad_alloc&) {
    return report(INGOT_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    return report(INGOT_INTERNAL_ERROR, error.what());
  } catch (...) {
    return report(INGOT_INTERNAL_ERROR, "an unknown exception");
  }
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) reject(name, " is null");
  return *pointer;
}

using SharedModel = std::shared_ptr<Model>;
inline SharedModel& model_of(IngotModel* handle) {
  return required(reinterpret_cast<SharedModel*>(handle), "the model");
}

}  // namespace ingot_runtime
