#include "codegen/emit/bundle.h"
#include "codegen/support/json.h"

namespace ingot {
namespace {

Json describe_tensors(const Plan& plan, Role role) {
  Json list = Json::array();
  for (const Buffer* buffer : plan.buffers_in_role(role)) {
    Json shape = Json::array();
    Json example = Json::array();
    for (const Expr& size : buffer->shape) {
      shape.push_back(size.constant() ? Json(example_value(size, {})) : Json(format_as(size)));
      example.push_back(example_value(size, plan.sizes));
    }
    list.push_back({{"name", buffer->name},
                    {"dtype", info(buffer->dtype).name},
                    {"shape", shape},
                    {"example_shape", example},
                    {"on_host", buffer->on_host}});
  }
  return list;
}

Json describe_sizes(const Plan& plan) {
  Json list = Json::array();
  for (const SizeVariable& size : plan.sizes) {
    const Range range = size.symbol.range();
    list.push_back({{"name", size.name()},
                    {"min", range.low > -Range::kUnbounded ? Json(range.low) : Json()},
                    {"max", range.high < Range::kUnbounded ? Json(range.high) : Json()},
                    {"example", size.example},
                    {"input", size.input},
                    {"axis", size.axis},
                    {"scale", size.scale},
                    {"offset", size.offset}});
  }
  return list;
}

// The arguments through which a launch writes a buffer from its start.
Json describe_writes(const Plan& plan, const Launch& launch) {
  Json list = Json::array();
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    const auto* map = std::get_if<argument::TensorMap>(&launch.arguments[i]);
    for (const auto& [id, access] : Launch{.arguments = {launch.arguments[i]}}.uses()) {
      if (access == Access::kRead || (map != nullptr && map->start != 0)) continue;
      const Buffer& buffer = plan.buffers[id];
      Json shape = Json::array();
      for (const Expr& size : buffer.shape) shape.push_back(format_as(size));
      list.push_back({{"argument", i}, {"name", buffer.name}, {"dtype", info(buffer.dtype).name}, {"shape", shape}});
    }
  }
  return list;
}

// Of the rate for 16-bit products.
double share_of_peak(Arithmetic arithmetic, const Target& target) {
  if (arithmetic == Arithmetic::kScalar) return target.scalar_share_of_peak;
  return arithmetic == Arithmetic::kTf32 ? 0.5 : 1;
}

Json describe_plan(const Plan& plan) {
  Json kernels = Json::array();
  for (const Kernel& kernel : plan.kernels)
    kernels.push_back({{"name", kernel.name}, {"file", image_path(kernel, plan.target)}});
  Json launches = Json::array();
  for (const Launch& launch : plan.launches) {
    if (launch.is_fallback) continue;
    launches.push_back({{"kernel", plan.kernels[launch.kernel].name},
                        {"layer", launch.layer},
                        {"condition", launch.condition == 1 ? Json() : Json(format_as(launch.condition))},
                        {"blocks", format_as(launch.grid[0] * launch.grid[1] * launch.grid[2])},
                        {"bytes", format_as(launch.bytes)},
                        {"flops", format_as(launch.flops)},
                        {"share_of_peak", share_of_peak(launch.arithmetic, plan.target)},
                        {"problem", launch.problem},
                        {"writes", describe_writes(plan, launch)},
                        {"runs_on_example", example_value(launch.condition, plan.sizes) != 0}});
  }
  Json decisions = Json::array();
  for (const Decision& decision : plan.decisions) {
    decisions.push_back({{"layer", decision.layer},
                         {"operation", decision.operation},
                         {"executor", decision.executor},
                         {"declined", decision.declined}});
  }
  return {{"target", plan.target.name},
          {"kernels", kernels},
          {"launches", launches},
          {"decisions", decisions},
          {"example_workspace_bytes", example_workspace_bytes(plan)}};
}

}  // namespace

std::string emit_manifest(const Bundle& bundle, const std::vector<std::string>& files, const std::string& toolkit) {
  const Plan& first = bundle.plans.at(0);
  Json plans = Json::array();
  for (const Plan& plan : bundle.plans) plans.push_back(describe_plan(plan));
  Json requirements = Json::array();
  for (const Requirement& requirement : first.requirements) requirements.push_back(format_as(requirement.condition));
  Json kept = Json::array();
  for (const auto& [layer, reason] : bundle.kept_float) kept.push_back({{"layer", layer}, {"reason", reason}});
  const Json manifest = {{"format_version", kBundleFormatVersion},
                         {"name", bundle.name},
                         {"inputs", describe_tensors(first, Role::kInput)},
                         {"outputs", describe_tensors(first, Role::kOutput)},
                         {"state", describe_tensors(first, Role::kState)},
                         {"baked_inputs", bundle.baked_inputs},
                         {"kept_f32", kept},
                         {"toolkit", toolkit},
                         {"sizes", describe_sizes(first)},
                         {"requirements", requirements},
                         {"weights_bytes", bundle.weights.device_bytes},
                         {"state_bytes", StateLayout::of(first).bytes},
                         {"plans", plans},
                         {"files", files}};
  return manifest.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace ingot
