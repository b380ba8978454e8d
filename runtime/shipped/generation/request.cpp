#include "request.h"

#include <cmath>

namespace ingot_runtime {
namespace {

constexpr int kMostDrafts = 16;

std::vector<int32_t> checked_tokens(const int32_t* tokens, size_t count, int vocabulary_size, const char* what) {
  if (tokens == nullptr && count > 0) reject("the ", what, "s are null");
  for (size_t i = 0; i < count; ++i) {
    if (tokens[i] < 0 || tokens[i] >= vocabulary_size)
      reject("the ", what, " ", tokens[i], " at position ", i, " is outside the vocabulary of ", vocabulary_size);
  }
  return {tokens, tokens + count};
}

template <class Number>
Number within(Number value, Number low, Number high, const char* name) {
  if (value >= low && value <= high) return value;
  reject(name, " must be from ", static_cast<int>(low), " to ", static_cast<int>(high));
}

step::Sampling checked_sampling(const IngotRequest& given, int vocabulary_size) {
  if (!std::isfinite(given.repetition_penalty) || given.repetition_penalty <= 0)
    reject("repetition_penalty must be finite and above 0");
  if (!std::isfinite(given.frequency_penalty) || !std::isfinite(given.presence_penalty))
    reject("frequency_penalty and presence_penalty must be finite");
  if (!std::isfinite(given.temperature) || given.temperature < 0) reject("temperature must be finite, and 0 or more");
  if (given.top_k < -1) reject("top_k must be 1 or more, or 0 for no limit");
  return {given.repetition_penalty,
          given.frequency_penalty,
          given.presence_penalty,
          given.temperature,
          given.top_k < vocabulary_size ? std::max(given.top_k, 0) : 0,
          within(given.top_p, 0.0F, 1.0F, "top_p"),
          within(given.min_p, 0.0F, 1.0F, "min_p"),
          within(given.logprobs, -1, std::min(step::kMostAlternatives, vocabulary_size), "logprobs")};
}

int checked_length(const IngotRequest& given, int64_t context_length, int64_t cache_tokens) {
  if (given.token_count == 0) reject("the prompt is empty");
  if (given.max_new_tokens < -1) reject("max_new_tokens must be 0 or more");
  const auto prompt = static_cast<int64_t>(std::min<size_t>(given.token_count, INT64_MAX / 2));
  const int64_t wanted = given.max_new_tokens < 0 ? std::max(given.min_new_tokens, 1) : given.max_new_tokens;
  const std::string request = concatenate("a prompt of ", prompt, " tokens and ", wanted, " new ones");
  if (prompt + wanted > context_length) reject(request, " exceed the model's context of ", context_length);
  // The last token is never fed back, so it takes no room.
  if (prompt + wanted - 1 > cache_tokens) reject(request, " can never fit the cache of ", cache_tokens, " tokens");
  return static_cast<int>(given.max_new_tokens < 0 ? std::min(context_length, cache_tokens + 1) - prompt : wanted);
}

int adapter_number(const char* name, const IngotGenerationInfo& model) {
  std::string known;
  for (size_t i = 0; i < model.adapter_count; ++i) {
    if (std::strcmp(name, model.adapters[i]) == 0) return static_cast<int>(i) + 1;
    known += concatenate(i == 0 ? "" : ", ", model.adapters[i]);
  }
  reject("the model has no adapter '", name, "'; it was compiled with ", known.empty() ? "none" : known.c_str());
}

}  // namespace

std::vector<uint32_t> check_mask(const uint32_t* allowed, int vocabulary_size) {
  if (allowed == nullptr) reject("the mask is null");
  std::vector<uint32_t> mask(allowed, allowed + (vocabulary_size + 31) / 32);
  mask.back() &= ~0U >> (-vocabulary_size & 31);
  if (std::all_of(mask.begin(), mask.end(), [](uint32_t word) { return word == 0; }))
    reject("the mask allows no token");
  return mask;
}

Request check_request(const IngotRequest& given, const IngotGenerationInfo& model, int64_t cache_tokens) {
  check_size(given, "the request");
  Request request;
  request.max_new_tokens = checked_length(given, model.context_length, cache_tokens);
  request.min_new_tokens = within(given.min_new_tokens, 0, request.max_new_tokens, "min_new_tokens");
  request.tokens = checked_tokens(given.tokens, given.token_count, model.vocabulary_size, "token");
  std::vector<int32_t>& stops = request.stop_tokens;
  stops = given.stop_tokens == nullptr
              ? std::vector<int32_t>(model.stop_tokens, model.stop_tokens + model.stop_token_count)
              : checked_tokens(given.stop_tokens, given.stop_token_count, model.vocabulary_size, "stop token");
  std::sort(stops.begin(), stops.end());
  stops.erase(std::unique(stops.begin(), stops.end()), stops.end());
  if (given.allowed != nullptr) request.allowed = check_mask(given.allowed, model.vocabulary_size);
  request.sampling = checked_sampling(given, model.vocabulary_size);
  request.seed = given.seed;
  if (given.adapter != nullptr) request.adapter = adapter_number(given.adapter, model);
  request.draft_tokens = within(given.draft_tokens, 0, kMostDrafts, "draft_tokens");
  return request;
}

}  // namespace ingot_runtime
