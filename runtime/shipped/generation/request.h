#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "failure.h"
#include "page_pool.h"

namespace ingot_runtime {

// A request that has been checked, and owns its arrays.
struct Request {
  std::vector<int32_t> tokens;
  int max_new_tokens = 0;
  int min_new_tokens = 0;
  std::vector<int32_t> stop_tokens;  // Sorted, and each once.
  std::vector<uint32_t> allowed;
  step::Sampling sampling = {1, 0, 0, 0, 0, 1, 0, -1};
  uint64_t seed = 0;
  int draft_tokens = 0;
  int adapter = 0;  // Counted from 1.

  bool has_penalties() const {
    return sampling.repetition_penalty != 1 || sampling.frequency_penalty != 0 || sampling.presence_penalty != 0;
  }
};

// Throws if the request is wrong, or could never fit.
Request check_request(const IngotRequest& given, const IngotGenerationInfo& model, int64_t cache_tokens);
std::vector<uint32_t> check_mask(const uint32_t* allowed, int vocabulary_size);

// A struct that starts with its own size. A caller that was built with a later header may have more.
template <class Struct>
void check_size(const Struct& given, const char* name) {
  if (given.size < sizeof given) reject(name, " has a size of ", given.size, ", expected ", sizeof given);
}

}  // namespace ingot_runtime
