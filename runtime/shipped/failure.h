#pragma once

#include <string>
#include <type_traits>

#include "ingot.h"

namespace ingot_runtime {

// Thrown inside the runtime, and turned into a status at the C API.
struct Failure {
  IngotStatus status;
  std::string message;
};

template <class... Parts>
std::string concatenate(const Parts&... parts) {
  std::string text;
  const auto append = [&](const auto& part) {
    if constexpr (std::is_arithmetic_v<std::decay_t<decltype(part)>>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

template <class... Parts>
[[noreturn]] __attribute__((noinline, cold)) void fail(IngotStatus status, const Parts&... parts) {
  throw Failure{status, concatenate(parts...)};
}

template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  fail(INGOT_INVALID_ARGUMENT, parts...);
}

// For clean-up, where there is nobody to tell.
template <class Action>
void ignoring_failure(Action action) noexcept {
  try {
    action();
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace ingot_runtime
