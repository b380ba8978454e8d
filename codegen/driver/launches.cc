#include "codegen/driver/launches.h"

#include <algorithm>
#include <cstring>
#include <utility>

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
  const Json& listed = plan.at("launches");
  std::vector<std::vector<Json>> running(listed.size());
  for (size_t i = 0; i < listed.size(); ++i) {
    const bool chosen = listed[i].at("condition").is_null() || value(listed[i].at("condition")) != 0;
    if (chosen && value(listed[i].at("blocks")) != 0) running[i].push_back(listed[i]);
  }
  const auto take = [&](size_t first, size_t end) {
    std::vector<Json> taken;
    for (size_t i = first; i < end; ++i) std::ranges::move(std::exchange(running.at(i), {}), std::back_inserter(taken));
    return taken;
  };
  for (const Json& loop : plan.value("loops", Json::array())) {
    const std::vector<Json> turn = take(loop.at("first"), loop.at("end"));
    for (int64_t trips = value(loop.at("trips")); trips > 0; --trips)
      std::ranges::copy(turn, std::back_inserter(running.at(loop.at("first"))));
  }
  return take(0, running.size());
}

}  // namespace ingot
