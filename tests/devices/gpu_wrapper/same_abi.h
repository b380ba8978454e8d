// Compares declarations that were written by hand with a vendor's own.
#pragma once

#include <cstddef>
#include <type_traits>

template <class T>
constexpr bool kIsComplete = requires { sizeof(T); };

// Passed in the same kind of register, and pointing at the same number of bytes.
template <class Ours, class Theirs>
constexpr bool same_passing() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using Our = std::remove_pointer_t<Ours>;
    using Their = std::remove_pointer_t<Theirs>;
    if constexpr (!std::is_void_v<Our>) return kIsComplete<Their> && sizeof(Our) == sizeof(Their);
  }
  return sizeof(Ours) == sizeof(Theirs) && std::is_scalar_v<Theirs> && !std::is_floating_point_v<Theirs>;
}

template <class OurResult, class... Ours, class TheirResult, class... Theirs>
constexpr bool same_call(OurResult (*)(Ours...), TheirResult (*)(Theirs...)) {
  return sizeof(OurResult) == sizeof(TheirResult) && (same_passing<Ours, Theirs>() && ...);
}

#define SAME_PLACE(Ours, our_field, Theirs, their_field) \
  static_assert(offsetof(Ours, our_field) == offsetof(Theirs, their_field) && sizeof(Ours) == sizeof(Theirs))
#define SAME_VALUE(ours, theirs) static_assert(int{ours} == static_cast<int>(theirs))
