#include <strings.h>

#include <algorithm>

#include "codegen/driver/pipeline.h"
#include "codegen/executors/lower.h"
#include "codegen/frontends/pt2/import.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"
#include "codegen/user_kernels/launches/library.h"
#include "codegen/user_kernels/operators/user_operators.h"
#include "codegen/weights/weights.h"
#include "device_overrides/registry.h"

namespace ingot {
namespace {

std::vector<Target> parse_targets(const std::vector<std::string>& names) {
  if (names.empty()) return {default_target()};
  std::vector<Target> targets;
  for (const std::string& name : names) {
    const Target target = parse_target(name);
    if (std::ranges::count(targets, target.name, &Target::name) == 0) targets.push_back(target);
    require(target.device == targets[0].device, "{} and {} cannot share a library", targets[0].name, target.name);
  }
  return targets;
}

ImportedModel import_file(const Path& input, OperatorClaims& claims) {
  const Bytes file = Bytes::map(input);
  try {
    return import_pt2(file, &claims);
  } catch (const UserError& error) {
    fail("{}: {}", input.string(), error.what());
  }
}

// One warning for each reason, with the first layer that it holds for.
std::vector<std::string> slow_work(const Plan& plan) {
  std::map<std::string, std::vector<const Decision*>> by_reason;
  for (const Decision& decision : plan.decisions) {
    if (decision.is_slow) by_reason[join(decision.declined, "; ")].push_back(&decision);
  }
  std::vector<std::string> warnings;
  for (const auto& [reason, all] : by_reason) {
    warnings.push_back(
        fmt::format("{} in {}{} falls to portable kernels on {}, and will be slow ({})", all[0]->operation,
                    all[0]->layer.empty() ? "the top module" : to_comment(all[0]->layer),
                    all.size() > 1 ? fmt::format(", like {} more,", all.size() - 1) : "", plan.target.name, reason));
  }
  return warnings;
}

Translation translate_plan(const Path& input, const std::string& name, const std::vector<Target>& targets,
                           Toolbox& toolbox) {
  const PlanFile file = read_plan(input);
  const NamedTensors stored = read_plan_weights(file);
  Translation result;
  Graph& weights = result.graphs.weights;
  for (const auto& [key, tensor] : stored) {
    weights.stored[key] = {tensor, true};
    weights.outputs.push_back({key, weights.add(op::Weight{key}, {}, tensor.dtype, to_shape(tensor.shape))});
  }
  result.bundle = {name, {}, layout_of(weights), {}};
  for (const Target& target : targets) result.bundle.plans.push_back(lower_library(file, stored, target, toolbox));
  print_warnings(toolbox.warnings());
  return result;
}

}  // namespace

void print_warnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) fmt::print(stderr, "ingot: warning: {}\n", warning);
}

Translation translate(const Path& input, const ModelOptions& options, const CompilerChoices& compilers) {
  Tuning tuning = options.tuning ? Tuning::parse(read_file(*options.tuning), *options.tuning) : Tuning{};
  const std::vector<Target> targets = parse_targets(options.targets);
  const std::string name = to_identifier(options.name.value_or(input.stem().string()));
  require(name == options.name.value_or(name), "--name must be a C identifier, such as {}", name);

  require(options.dtype || options.keep_f32.empty(), "--keep-f32 exempts layers from --dtype, which is not given");
  Toolbox toolbox(compilers, runtime_files());
  if (strcasecmp(input.extension().c_str(), ".toml") == 0) {
    require(!options.dtype && options.kernels.empty(), "--dtype and --kernels are for a model, and {} is a plan",
            input.string());
    return translate_plan(input, name, targets, toolbox);
  }
  UserOperators user_operators(options.kernels, targets, toolbox);
  ImportedModel model = import_file(input, user_operators);
  std::ranges::copy(user_operators.warnings(), std::back_inserter(model.warnings));
  print_warnings(model.warnings);
  std::optional<Narrowing> narrowing;
  if (const auto half = parse_dtype(options.dtype.value_or(""))) narrowing = {*half, options.keep_f32};
  Translation result{prepare(std::move(model.graph), narrowing), {}, std::move(tuning)};
  result.bundle = {name, {}, layout_of(result.graphs.weights), model.baked_inputs};
  for (const auto& [layer, reason] : result.graphs.kept_float) result.bundle.kept_float.emplace_back(layer, reason);
  result.unsaved = model.unsaved;
  for (const Target& target : targets) {
    const LowerOptions lowering{.user_executors = {&user_operators}, .fuse = !options.no_fusion, .tf32 = options.tf32};
    user_operators.record_decisions(
        result.bundle.plans.emplace_back(lower(result.graphs.model, target, result.tuning, lowering)));
    print_warnings(slow_work(result.bundle.plans.back()));
  }
  print_warnings(toolbox.warnings());
  return result;
}

}  // namespace ingot
