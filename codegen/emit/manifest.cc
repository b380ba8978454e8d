#include "codegen/emit/bundle.h"
#include "codegen/support/json.h"

namespace ingot {
namespace {

Json describe_tensors(const Plan& plan, Role role) {
  Json list = Json::array();
  for (const Buffer* buffer : plan.buffers_in_role(role)) {
    if (buffer->name == kGeneratorState) continue;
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
    for (const auto& [output, axis] : plan.counted_axes) {
      if (role == Role::kOutput && output == buffer->position) list.back()["counted_axes"].push_back(axis);
    }
  }
  return list;
}

Json describe_sizes(const Plan& plan) {
  Json list = Json::array();
  for (const SizeVariable& size : plan.sizes) {
    if (size.input < 0) continue;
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
  if (arithmetic == Arithmetic::kBytes) return 2;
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
  Json loops = Json::array();
  const auto listed = [&](size_t end) {
    return std::count_if(plan.launches.begin(), plan.launches.begin() + static_cast<ptrdiff_t>(end),
                         [](const Launch& launch) { return !launch.is_fallback; });
  };
  for (const Block& block : plan.blocks) {
    if (block.kind == Block::kRepeat && listed(block.first) < listed(block.end))
      loops.push_back({{"first", listed(block.first)}, {"end", listed(block.end)}, {"trips", format_as(block.trips)}});
  }
  Json decisions = Json::array();
  for (const Decision& decision : plan.decisions) {
    decisions.push_back({{"layer", decision.layer},
                         {"operation", decision.operation},
                         {"executor", decision.executor},
                         {"declined", decision.declined}});
  }
  return {{"target", plan.target.name}, {"kernels", kernels},
          {"launches", launches},       {"loops", loops},
          {"decisions", decisions},     {"example_workspace_bytes", example_workspace_bytes(plan)}};
}

Json describe_entry(const BundleEntry& entry) {
  const Plan& first = entry.plans.at(0);
  Json plans = Json::array();
  for (const Plan& plan : entry.plans) plans.push_back(describe_plan(plan));
  Json requirements = Json::array();
  for (const Requirement& requirement : first.requirements) requirements.push_back(format_as(requirement.condition));
  return {{"entry", entry.name},
          {"inputs", describe_tensors(first, Role::kInput)},
          {"outputs", describe_tensors(first, Role::kOutput)},
          {"state", describe_tensors(first, Role::kState)},
          {"baked_inputs", entry.baked_inputs},
          {"sizes", describe_sizes(first)},
          {"requirements", requirements},
          {"plans", plans}};
}

}  // namespace

// The first entry's fields stand at the top, as they do in a bundle from before there were entries.
std::string emit_manifest(const Bundle& bundle, const std::vector<std::string>& files, const std::string& toolkit) {
  Json kept = Json::array();
  for (const auto& [layer, reason] : bundle.kept_float) kept.push_back({{"layer", layer}, {"reason", reason}});
  Json manifest = {{"format_version", kBundleFormatVersion},
                   {"name", bundle.name},
                   {"kept_f32", kept},
                   {"toolkit", toolkit},
                   {"weights_bytes", bundle.weights.device_bytes},
                   {"state_bytes", StateLayout::of(bundle).bytes},
                   {"files", files}};
  if (const auto& model = bundle.language_model) {
    manifest["generation"] = {{"vocabulary_size", model->vocabulary_size},
                              {"context_length", model->context_length},
                              {"stop_tokens", model->stop_tokens},
                              {"adapters", model->adapters},
                              {"token_bytes", cached_token_bytes(bundle.plans()[0])}};
  }
  manifest.update(describe_entry(bundle.entries[0]));
  for (size_t i = 1; i < bundle.entries.size(); ++i)
    manifest["other_entries"].push_back(describe_entry(bundle.entries[i]));
  return manifest.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace ingot
