#include <algorithm>
#include <utility>

#include "codegen/plan/plan.h"

namespace ingot {

void link_streamed_weights(Plan& plan) {
  constexpr int64_t kMostBytes = 1 << 30;
  std::optional<BufferId> next;
  std::optional<BufferId> present;
  for (size_t i = plan.launches.size(); i-- > 0;) {
    Launch& launch = plan.launches[i];
    // A product's launches for other sizes lie together.
    if (launch.streams && launch.streams != present) next = std::exchange(present, launch.streams);
    if (launch.ahead_argument < 0 || !next) continue;
    const int64_t bytes = std::min(plan.buffers[*next].bytes().constant().value_or(0), kMostBytes);
    launch.arguments.at(launch.ahead_argument) = argument::Pointer{*next, Access::kRead};
    launch.arguments.at(launch.ahead_argument + 1) = argument::Size{bytes, DType::kI32};
  }
}

}  // namespace ingot
