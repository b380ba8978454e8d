#include "codegen/driver/launches.h"

#include <algorithm>
#include <cstring>

#include "codegen/shape/parse.h"
#include "codegen/support/error.h"
#include "device_overrides/registry.h"

namespace ingot {

const Json& running_plan(const Json& manifest) {
  const Json& plans = manifest.at("plans");
  if (plans.size() == 1) return plans[0];
  const std::string wanted = default_target().name;
  const auto found =
      std::find_if(plans.begin(), plans.end(), [&](const Json& plan) { return plan.at("target") == wanted; });
  require(found != plans.end(), "to look inside a bundle with several targets, one of them must be {}", wanted);
  return *found;
}

RunSizes::RunSizes(const Json& manifest, const NamedTensors& inputs) {
  for (const Json& size : manifest.at("sizes")) {
    const Tensor& input = inputs.at(manifest.at("inputs").at(size.at("input").get<size_t>()).at("name"));
    const int axis = size.at("axis");
    int64_t given = axis < 0 ? 0 : input.shape.at(axis);
    if (axis < 0) std::memcpy(&given, input.bytes.data(), sizeof given);
    sizes_[size.at("name")] = (given - size.at("offset").get<int64_t>()) / size.at("scale").get<int64_t>();
  }
}

int64_t RunSizes::value(const Json& expression) const {
  const auto size = [&](const std::string& name) { return Expr(sizes_.at(name)); };
  return parse_expr(expression.get<std::string>(), size).constant().value_or(0);
}

std::vector<Json> RunSizes::launches(const Json& plan) const {
  std::vector<Json> running;
  for (const Json& launch : plan.at("launches")) {
    const bool chosen = launch.at("condition").is_null() || value(launch.at("condition")) != 0;
    if (chosen && value(launch.at("blocks")) != 0) running.push_back(launch);
  }
  return running;
}

}  // namespace ingot
