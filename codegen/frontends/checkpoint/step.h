// Turns an export from (tokens, positions, rows) to logits into the step of runtime/shipped/generation/step_format.h.
#pragma once

#include "codegen/frontends/claims.h"

namespace ingot {

// Takes ingot::paged_attention, and adds each layer's cache to the graph's inputs. Other operators go to `others`.
class PagedClaims final : public OperatorClaims {
 public:
  PagedClaims(OperatorClaims& others, bool has_fp8_cache) : others_(others), has_fp8_cache_(has_fp8_cache) {}

  bool implements(const std::string& name) const override;
  std::optional<Claim> offer(const std::string& name, const Call& call) override;
  std::string reason() const override { return others_.reason(); }

 private:
  OperatorClaims& others_;
  bool has_fp8_cache_;
};

Value input_at(Graph& graph, size_t position);

// Samples from the logits, and lets a token stand for one that the last step sampled.
Graph with_sampling(const Graph& graph);

}  // namespace ingot
