#include "codegen/driver/request_line.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "codegen/support/error.h"

namespace ingot {
namespace {

int32_t whole_number(const Json& value, const std::string& name) {
  require(value.is_number() && std::trunc(value.get<double>()) == value.get<double>(), "{} must be a whole number",
          name);
  require(std::abs(value.get<double>()) <= INT32_MAX, "{} is out of range: {}", name, value.dump());
  return value.get<int32_t>();
}

std::vector<int32_t> token_list(const Json& value, const std::string& name) {
  require(value.is_array(), "{} must be a list of token ids", name);
  std::vector<int32_t> tokens;
  // An empty list has an address too, since a null one stands for the model's own.
  tokens.reserve(value.size() + 1);
  for (const Json& token : value) tokens.push_back(whole_number(token, "a token in " + name));
  return tokens;
}

}  // namespace

RequestLine::RequestLine(std::string_view text, int vocabulary_size) {
  const Json line = parse_json(text, "the request");
  require(line.is_object() && line.contains("tokens"), "a request must be an object with \"tokens\"");
  for (const auto& [name, value] : line.items()) {
    if (!value.is_null()) read_field(name, value, vocabulary_size);
  }
}

void RequestLine::read_field(const std::string& name, const Json& value, int vocabulary_size) {
  static const std::map<std::string, int32_t IngotRequest::*> counts = {
      {"max_new_tokens", &IngotRequest::max_new_tokens},
      {"min_new_tokens", &IngotRequest::min_new_tokens},
      {"top_k", &IngotRequest::top_k},
      {"logprobs", &IngotRequest::logprobs},
      {"draft_tokens", &IngotRequest::draft_tokens}};
  static const std::map<std::string, float IngotRequest::*> reals = {
      {"temperature", &IngotRequest::temperature},
      {"top_p", &IngotRequest::top_p},
      {"min_p", &IngotRequest::min_p},
      {"repetition_penalty", &IngotRequest::repetition_penalty},
      {"frequency_penalty", &IngotRequest::frequency_penalty},
      {"presence_penalty", &IngotRequest::presence_penalty}};
  if (counts.contains(name)) {
    request_.*counts.at(name) = whole_number(value, name);
    require(request_.*counts.at(name) >= 0, "{} must be 0 or more", name);
  } else if (reals.contains(name)) {
    require(value.is_number(), "{} must be a number", name);
    request_.*reals.at(name) = value.get<float>();
  } else if (name == "seed") {
    require(value.is_number_integer(), "seed must be a whole number of up to 64 bits");
    request_.has_seed = 1;
    request_.seed = value.get<uint64_t>();
  } else if (name == "adapter") {
    require(value.is_string(), "adapter must be a name");
    request_.adapter = (adapter_ = value.get<std::string>()).c_str();
  } else if (name == "tokens") {
    tokens_ = token_list(value, name);
    request_.tokens = tokens_.data();
    request_.token_count = tokens_.size();
  } else if (name == "stop_tokens") {
    stop_tokens_ = token_list(value, name);
    request_.stop_tokens = stop_tokens_.data();
    request_.stop_token_count = stop_tokens_.size();
  } else {
    require(name == "allowed_tokens", "a request has no field \"{:.40}\"", name);
    allowed_.resize((vocabulary_size + 31) / 32);
    for (const int32_t token : token_list(value, name)) {
      require(token >= 0 && token < vocabulary_size, "the allowed token {} is outside the vocabulary of {}", token,
              vocabulary_size);
      allowed_[token / 32] |= 1U << token % 32;
    }
    request_.allowed = allowed_.data();
  }
}

}  // namespace ingot
