// What NAME.cpp tells the runtime of a language model.
#include "codegen/emit/bundle.h"
#include "codegen/emit/spelling.h"
#include "step_format.h"

namespace ingot {

using ingot_device::step::kPageTokens;

int64_t cached_token_bytes(const Plan& plan) {
  int64_t bytes = 0;
  for (const Buffer* input : plan.buffers_in_role(Role::kInput)) {
    if (input->is_cache) bytes += example_value(input->shape[1] * input->shape[3], {}) * byte_size(input->dtype);
  }
  return bytes;
}

std::string define_generation(CodeWriter& out, const Bundle& bundle) {
  if (!bundle.language_model) return "nullptr";
  const auto& [vocabulary_size, context_length, stop_tokens, adapters] = *bundle.language_model;
  Paging paging = bundle.plans()[0].paging.value();
  for (const Plan& plan : bundle.plans()) paging = Paging::of(plan.paging, paging);
  if (!stop_tokens.empty()) out.line("const int32_t kStopTokens[] = {{{}}};", join(stop_tokens));
  if (!adapters.empty()) out.line("const char* const kAdapters[] = {{{}}};", join(adapters, ", ", to_string_literal));
  const std::string info = braced(
      {named("vocabulary_size", vocabulary_size), named("context_length", context_length),
       named("page_tokens", kPageTokens), named("page_bytes", kPageTokens * cached_token_bytes(bundle.plans()[0])),
       named("stop_token_count", stop_tokens.size()), stop_tokens.empty() ? "nullptr" : "kStopTokens",
       named("adapter_count", adapters.size()), adapters.empty() ? "nullptr" : "kAdapters"});
  out.line("const Generation kGeneration = {};",
           braced({info, named("narrow_tokens", paging.narrow_tokens), named("narrow_items", paging.narrow_items),
                   named("window", paging.window), "add_generator_calls"}));
  out.blank();
  return "&kGeneration";
}

}  // namespace ingot
