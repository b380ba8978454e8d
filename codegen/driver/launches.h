// What a bundle launches for given inputs, worked out from its manifest.
#pragma once

#include <map>
#include <vector>

#include "codegen/support/json.h"
#include "codegen/support/tensor.h"

namespace ingot {

// The plan that the library chose: its only one, or the one for this machine's GPU.
const Json& running_plan(const Json& manifest);

class RunSizes {
 public:
  RunSizes(const Json& manifest, const NamedTensors& inputs);

  // The value of one of the manifest's expressions.
  int64_t value(const Json& expression) const;
  // The plan's launches that run at these sizes, in order.
  std::vector<Json> launches(const Json& plan) const;

 private:
  std::map<std::string, int64_t> sizes_;
};

}  // namespace ingot
