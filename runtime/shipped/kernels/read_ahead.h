// Keeps memory busy between two products, by asking L2 for the weights that come next.
#pragma once

#include "tile.h"

namespace ingot_device {

// It starts on a multiple of 16 bytes.
struct Span {
  const void* start;
  int bytes;

  // One of so many equal parts, to within 16 bytes each.
  INGOT_DEVICE Span part(unsigned which, unsigned count) const {
    const unsigned each = static_cast<unsigned>(bytes) / count / 16 * 16;
    return {static_cast<const char*>(start) + which * each, static_cast<int>(each)};
  }

  // Up to `most` bytes, from `at` on.
  INGOT_DEVICE void ask_for([[maybe_unused]] int at, [[maybe_unused]] int most) const {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(__cvta_generic_to_global(start) + at),
                 "r"(min_of(most, bytes - at)));
#endif
  }
};

// Holds one thread's requests to its block's share of what memory can serve, or the loads that everything waits for
// would queue behind them.
class Pacer {
 public:
  // Another thread adds 1 at `stop`. `in_flight` counts what the block has just asked for in other ways.
  INGOT_DEVICE Pacer(uint32_t* stop, int in_flight)
      : stop_(stop), start_(now()), asked_(in_flight), most_(in_flight + kMostBytes) {}

  // Waits for the time to ask for so many more bytes. Returns false once that is no longer of use.
  INGOT_DEVICE bool may_ask(int bytes) {
    while (compare_and_swap(stop_, 1U, 1U) == 0 && asked_ < most_) {
      if (now() - start_ >= static_cast<unsigned>(asked_) / kBytesPerCycle) {
        asked_ += bytes;
        return true;
      }
#ifdef __CUDA_ARCH__
      __nanosleep(20);
#endif
    }
    return false;
  }

 private:
  static constexpr int kBytesPerCycle = 13;
  // The blocks together then fill about half of L2.
  static constexpr int kMostBytes = 200 << 10;

  static INGOT_DEVICE unsigned now() {
#ifdef __CUDA_ARCH__
    return static_cast<unsigned>(clock());
#else
    return 0;
#endif
  }

  uint32_t* stop_;
  unsigned start_;
  int asked_;
  int most_;
};

}  // namespace ingot_device
