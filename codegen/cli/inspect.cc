#include <algorithm>

#include "codegen/cli/commands.h"
#include "codegen/cli/describe.h"
#include "codegen/driver/manifest.h"
#include "codegen/driver/pipeline.h"
#include "codegen/support/error.h"
#include "codegen/user_kernels/loaders/starter.h"
#include "device_overrides/registry.h"

namespace ingot {
namespace {

using Table = std::vector<std::vector<std::string>>;

std::string plain(const Json& value) { return value.is_string() ? to_comment(value.get<std::string>()) : value.dump(); }

void write_table(CodeWriter& out, const std::string& title, const Table& rows) {
  if (rows.empty()) return;
  std::vector<size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  out.line("{}", title);
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += fmt::format("  {:{}}", row[i], widths[i]);
    out.lines(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

Table tensor_rows(const Json& tensors) {
  Table rows;
  for (const Json& tensor : tensors) {
    rows.push_back({plain(tensor.at("name")),
                    fmt::format("{}[{}]", plain(tensor.at("dtype")), join(tensor.at("shape"), ", ", plain)),
                    tensor.at("on_host") ? "in host memory" : (tensor.contains("counted_axes") ? "at most" : "")});
  }
  return rows;
}

Table size_rows(const Json& manifest) {
  Table rows;
  for (const Json& size : manifest.at("sizes")) {
    rows.push_back(
        {plain(size.at("name")), fmt::format("{} to {}", size.at("min").is_null() ? "any" : plain(size.at("min")),
                                             size.at("max").is_null() ? "any" : plain(size.at("max"))) +
                                     ", exported at " + plain(size.at("example"))});
  }
  for (const Json& condition : manifest.at("requirements")) rows.push_back({"requires", plain(condition)});
  return rows;
}

void describe_plan(CodeWriter& out, const Json& plan) {
  const Json& launches = plan.at("launches");
  Table kernels;
  for (const Json& kernel : plan.at("kernels")) {
    const auto uses = [&](const Json& launch) { return launch.at("kernel") == kernel.at("name"); };
    const auto first = std::find_if(launches.begin(), launches.end(), uses);
    if (first == launches.end()) continue;
    const bool conditional = !first->at("condition").is_null();
    kernels.push_back({plain(kernel.at("name")),
                       fmt::format("x{}", std::count_if(launches.begin(), launches.end(), uses)),
                       conditional ? "if " + plain(first->at("condition")) : ""});
  }
  Table decisions;
  for (const Json& decision : plan.at("decisions")) {
    const Json& declined = decision.at("declined");
    decisions.push_back({plain(decision.at("layer")), plain(decision.at("operation")), plain(decision.at("executor")),
                         declined.empty() ? "" : "declined by " + join(declined, "; ", plain)});
  }
  out.blank();
  out.line("{}: {} launches and {} of workspace at the exported sizes", plain(plan.at("target")),
           std::count_if(launches.begin(), launches.end(),
                         [](const Json& launch) { return launch.at("runs_on_example").get<bool>(); }),
           human_bytes(plan.at("example_workspace_bytes")));
  write_table(out, "kernels", kernels);
  write_table(out, "executors", decisions);
}

// A binary is read for its own architecture, unless --target picks another out of a fatbin.
void inspect_kernels(const InspectOptions& options) {
  const std::vector<std::string>& targets = options.model.targets;
  const KernelFileTarget own = targets.empty() ? target_of(options.inputs[0]) : KernelFileTarget{targets[0], {}};
  Target target = parse_target(options.retargeted && targets.empty() ? retargeting_device().name() : own.device);
  if (own.architecture) target.name = own.device + ":" + (target.architecture = *own.architecture);
  Toolbox toolbox({}, runtime_files());
  fmt::print("{}", (options.retargeted ? retargeted_text : starter_plan)(options.inputs[0], target, toolbox));
  print_warnings(toolbox.warnings());
}

}  // namespace

std::string describe_bundle(const Json& manifest) {
  CodeWriter out;
  out.line("{}: {} of weights, {} of state", plain(manifest.at("name")), human_bytes(manifest.at("weights_bytes")),
           human_bytes(manifest.at("state_bytes")));
  if (manifest.contains("generation")) {
    const Json& facts = manifest.at("generation");
    out.line("a language model of {} tokens, with a context of {}; each token's cache takes {}",
             plain(facts.at("vocabulary_size")), plain(facts.at("context_length")),
             human_bytes(facts.at("token_bytes")));
  }
  Table kept;
  for (const Json& layer : manifest.value("kept_f32", Json::array()))
    kept.push_back({plain(layer.at("layer")), plain(layer.at("reason"))});
  write_table(out, "kept in float32", kept);
  for (const Json& entry : by_entry(manifest)) {
    if (manifest.contains("other_entries")) out.line("\nentry {}", plain(entry.at("entry")));
    write_table(out, "inputs", tensor_rows(entry.at("inputs")));
    Table baked;
    for (const Json& input : entry.at("baked_inputs")) baked.push_back({plain(input)});
    write_table(out, "baked in at export", baked);
    write_table(out, "outputs", tensor_rows(entry.at("outputs")));
    write_table(out, "state", tensor_rows(entry.at("state")));
    write_table(out, "sizes", size_rows(entry));
    for (const Json& plan : entry.at("plans")) describe_plan(out, plan);
  }
  return out.text();
}

void inspect_command(const InspectOptions& options) {
  require(!options.retargeted || options.inputs[0].ends_with(".cu") || options.inputs[0].ends_with(".cuh"),
          "--retargeted needs a .cu or .cuh file");
  const bool shows_stages = options.graph || options.plan || options.candidates;
  if (std::filesystem::is_directory(options.inputs[0]) &&
      !std::filesystem::exists(Path(options.inputs[0]) / "config.json")) {
    require(!shows_stages, "--graph, --plan and --candidates need the model, not its bundle");
    return fmt::print("{}", describe_bundle(read_manifest(options.inputs[0])));
  }
  if (is_kernel_file(options.inputs[0])) return inspect_kernels(options);
  const Translation translation = translate(options.inputs, options.model);
  for (const NamedGraph& entry : translation.graphs.models) {
    if (options.graph) fmt::print("{}", print(entry.graph));
  }
  for (const BundleEntry& entry : translation.bundle.entries) {
    if (options.plan) fmt::print("{}", join(entry.plans, "", [](const Plan& plan) { return print(plan); }));
  }
  for (const auto& [problem, candidates] : translation.tuning.choices) {
    if (options.candidates) fmt::print("{}: {}\n", problem, join(candidates, " "));
  }
  if (!shows_stages)
    fmt::print("{}", describe_bundle(parse_json(emit_manifest(translation.bundle, {}), kManifestFile)));
}

}  // namespace ingot
