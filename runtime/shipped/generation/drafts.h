// Guesses at a sequence's next tokens, which the model then checks all in one step.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace ingot_runtime {

// What followed the longest ending of `tokens` that they have had before, at its latest place.
inline std::vector<int32_t> look_up_drafts(const std::vector<int32_t>& tokens, int most) {
  constexpr size_t kShortestMatch = 2;
  constexpr size_t kLongestMatch = 4;
  size_t best = kShortestMatch - 1;
  size_t source = 0;
  for (size_t end = tokens.size() - 1; most > 0 && end > 0 && best < kLongestMatch; --end) {
    size_t length = 0;
    while (length < std::min(end, kLongestMatch) && tokens[end - 1 - length] == tokens[tokens.size() - 1 - length])
      ++length;
    if (length <= best) continue;
    best = length;
    source = end;
  }
  std::vector<int32_t> drafts;
  // A match near the end is a cycle, which goes on into the drafts themselves.
  for (int i = 0; source > 0 && i < most; ++i) drafts.push_back(tokens[source + i % (tokens.size() - source)]);
  return drafts;
}

}  // namespace ingot_runtime
