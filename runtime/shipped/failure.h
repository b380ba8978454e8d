#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>

#include "ingot.h"

namespace ingot_runtime {

// Thrown inside the runtime, and turned into a status at the C API.
struct Failure {
  IngotStatus status;
  std::string message;
};

// A piece of a message. One function joins all kinds, since a copy for each message takes long to compile.
class Phrase {
 public:
  template <class T>
  explicit Phrase(const T& part) {
    if constexpr (std::is_floating_point_v<T>) {
      kind_ = kReal, real_ = part;
    } else if constexpr (std::is_integral_v<T>) {
      kind_ = std::is_signed_v<T> ? kSigned : kUnsigned, whole_ = static_cast<uint64_t>(part);
    } else {
      kind_ = kText, text_ = part;
    }
  }

  std::string text() const {
    if (kind_ == kText) return std::string(text_);
    if (kind_ == kReal) return std::to_string(real_);
    return kind_ == kSigned ? std::to_string(static_cast<int64_t>(whole_)) : std::to_string(whole_);
  }

 private:
  enum : uint8_t { kText, kSigned, kUnsigned, kReal } kind_;
  std::string_view text_;
  uint64_t whole_ = 0;
  double real_ = 0;
};

__attribute__((noinline)) inline std::string joined(std::initializer_list<Phrase> phrases) {
  std::string text;
  for (const Phrase& phrase : phrases) text += phrase.text();
  return text;
}

[[noreturn]] __attribute__((noinline, cold)) inline void fail_saying(IngotStatus status,
                                                                     std::initializer_list<Phrase> phrases) {
  throw Failure{status, joined(phrases)};
}

template <class... Parts>
std::string concatenate(const Parts&... parts) {
  return joined({Phrase(parts)...});
}

template <class... Parts>
[[noreturn]] __attribute__((noinline, cold)) void fail(IngotStatus status, const Parts&... parts) {
  fail_saying(status, {Phrase(parts)...});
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
