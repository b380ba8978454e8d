#include <strings.h>

#include <algorithm>

#include "codegen/driver/pipeline.h"
#include "codegen/executors/lower.h"
#include "codegen/frontends/checkpoint/import.h"
#include "codegen/frontends/onnx/import.h"
#include "codegen/frontends/pt2/import.h"
#include "codegen/graph/packed.h"
#include "codegen/shape/parse.h"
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

ImportedModel import_file(const Path& input, const SizeRanges& sizes, OperatorClaims& claims) {
  const Bytes file = Bytes::map(input);
  try {
    return is_onnx(input, file) ? import_onnx(file, input.parent_path(), sizes, &claims) : import_pt2(file, &claims);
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
  result.bundle = {name, {{"forward"}}, layout_of(weights)};
  for (const Target& target : targets)
    result.bundle.entries[0].plans.push_back(lower_library(file, stored, target, toolbox));
  print_warnings(toolbox.warnings());
  return result;
}

struct EntryFile {
  std::string name;
  Path file;

  // A folder's name has no extension, whatever dots are in it.
  std::string stem() const {
    return (is_checkpoint(file) ? (std::filesystem::absolute(file) / "").lexically_normal().parent_path().filename()
                                : file.stem())
        .string();
  }
};

std::vector<EntryFile> parse_entries(const std::vector<std::string>& inputs) {
  std::vector<EntryFile> entries;
  for (const std::string& input : inputs) {
    const size_t equals = std::filesystem::exists(input) ? std::string::npos : input.find('=');
    EntryFile entry{inputs.size() == 1 ? "forward" : to_identifier(Path(input).stem().string()), input};
    if (equals != std::string::npos) entry = {input.substr(0, equals), input.substr(equals + 1)};
    require(entry.name == to_identifier(entry.name), "an entry's name must be a C identifier, such as {}",
            to_identifier(entry.name));
    require(std::ranges::count(entries, entry.name, &EntryFile::name) == 0, "two entries are named '{}'", entry.name);
    entries.push_back(entry);
  }
  return entries;
}

// Pads the graph to the bounds that --size gives, or else to modest ones.
Graph with_bounds(const Graph& graph, const SizeRanges& sizes, std::set<std::string>& used) {
  Bounds bounds;
  for (const CountedSize& count : graph.counts) {
    const std::string& name = count.symbol.atom()->name;
    if (sizes.contains(name)) bounds[*used.insert(name).first] = sizes.at(name).high;
  }
  for (const auto& [name, bound, source] : default_bounds(graph, bounds)) {
    print_warnings(
        {fmt::format("nothing bounds the size {0} that comes from {1}, so a run may take it up to {2}; "
                     "give its real bound with --size {0}=0:N, or with torch._check(n <= N) in a PyTorch model",
                     name, to_comment(source), bound)});
    bounds[name] = bound;
  }
  return pad_to_bounds(graph, bounds);
}

void check_flags(const ModelOptions& options, bool generates) {
  require(options.dtype || options.quantize || options.keep_f32.empty(),
          "--keep-f32 exempts layers from --dtype or --quantize, which is not given");
  require(options.quantize || options.no_quantize.empty(),
          "--no-quantize exempts layers from --quantize, which is not given");
  require(!generates || options.quantize || options.keep_f32.empty(),
          "a language model's folder takes --dtype whole, with no --keep-f32");
  require(generates || options.dtype != "f32",
          "--dtype f32 is for a language model's folder; an export keeps its types");
  require(generates || (!options.kv_dtype && options.adapters.empty()),
          "--kv-dtype and --adapter are for a language model's folder");
}

void require_layers(const char* flag, const std::vector<std::string>& globs, const std::vector<NamedGraph>& entries) {
  for (const std::string& glob : globs) {
    const auto has_it = [&](const NamedGraph& entry) {
      return std::ranges::any_of(entry.graph.nodes, [&](const Node& node) { return is_named(node, {glob}); });
    };
    require(std::ranges::any_of(entries, has_it), "{} '{}' matches no layer; `ingot inspect` lists them", flag, glob);
  }
}

std::optional<Quantizing> quantizing_of(const ModelOptions& options) {
  if (!options.quantize) return std::nullopt;
  Quantizing quantizing{options.quantize == "int4" ? Code::kU4 : (options.quantize == "int8" ? Code::kI8 : Code::kE4M3),
                        options.no_quantize};
  quantizing.exempt.insert(quantizing.exempt.end(), options.keep_f32.begin(), options.keep_f32.end());
  return quantizing;
}

}  // namespace

void print_warnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) fmt::print(stderr, "ingot: warning: {}\n", warning);
}

Translation translate(const std::vector<std::string>& inputs, const ModelOptions& options,
                      const CompilerChoices& compilers) {
  Tuning tuning = options.tuning ? Tuning::parse(read_file(*options.tuning), *options.tuning) : Tuning{};
  const std::vector<Target> targets = parse_targets(options.targets);
  const std::vector<EntryFile> files = parse_entries(inputs);
  const std::string name = to_identifier(options.name.value_or(files.size() > 1 ? "model" : files[0].stem()));
  require(name == options.name.value_or(name), "--name must be a C identifier, such as {}", name);
  const bool generates = std::ranges::any_of(files, [](const EntryFile& one) { return is_checkpoint(one.file); });
  require(!generates || files.size() == 1, "a language model's folder cannot be one of several entries");
  check_flags(options, generates);
  Toolbox toolbox(compilers, runtime_files());
  for (const auto& [entry, file] : files) {
    if (strcasecmp(file.extension().c_str(), ".toml") != 0) continue;
    require(
        !options.dtype && !options.quantize && options.kernels.empty() && options.sizes.empty() && files.size() == 1,
        "--dtype, --quantize, --kernels, --size and several entries are for models, and {} is a plan", file.string());
    if (options.tuning) print_warnings({*options.tuning + " has no effect: a plan's own kernels are not tuned"});
    Translation result = translate_plan(file, name, targets, toolbox);
    result.bundle.entries[0].name = entry;
    return result;
  }

  UserOperators user_operators(options.kernels, targets, toolbox);
  const SizeRanges sizes = parse_size_ranges(options.sizes);
  Translation result{.bundle = {name}, .tuning = std::move(tuning)};
  std::vector<NamedGraph> graphs;
  std::set<std::string> used_sizes;
  for (const auto& [entry, file] : files) {
    const ImportedModel model =
        generates
            ? import_checkpoint(file, {options.dtype, options.kv_dtype.has_value(), options.adapters}, user_operators)
            : import_file(file, sizes, user_operators);
    if (const auto& facts = model.language_model) {
      result.bundle.language_model = {facts->vocabulary_size, facts->context_length, facts->stop_tokens,
                                      facts->adapters};
      result.text_files = facts->text_files;
    }
    used_sizes.insert(model.set_sizes.begin(), model.set_sizes.end());
    print_warnings(model.warnings);
    graphs.push_back({entry, with_bounds(model.graph, sizes, used_sizes)});
    result.bundle.entries.push_back({entry, {}, model.baked_inputs});
    for (const std::string& tensor : model.unsaved) result.unsaved.insert({tensor, entry + "." + tensor});
    for (const std::string& tensor : model.foldable) result.foldable.insert({tensor, entry + "." + tensor});
  }
  print_warnings(user_operators.warnings());
  for (const auto& [size, range] : sizes)
    require(used_sizes.contains(size), "--size names '{}', which is no size of the model's that it can set", size);
  std::optional<Narrowing> narrowing;
  if (const auto half = generates ? std::nullopt : parse_dtype(options.dtype.value_or("")))
    narrowing = {*half, options.keep_f32};
  require_layers("--keep-f32", options.keep_f32, graphs);
  require_layers("--no-quantize", options.no_quantize, graphs);
  result.graphs = prepare_entries(std::move(graphs), narrowing, quantizing_of(options));
  const auto packs = [](const Node& node) {
    return node.is<op::Coding>() && node.as<op::Coding>()->kind == op::Coding::kCodes;
  };
  if (options.quantize && std::ranges::none_of(result.graphs.weights.nodes, packs))
    print_warnings({"--quantize found nothing to round: it takes the float weights of matrix products"});
  result.bundle.weights = layout_of(result.graphs.weights);
  for (const auto& [layer, reason] : result.graphs.kept_float) result.bundle.kept_float.emplace_back(layer, reason);
  for (size_t i = 0; i < files.size(); ++i) {
    for (const Target& target : targets) {
      const LowerOptions lowering{
          .user_executors = {&user_operators}, .fuse = !options.no_fusion, .tf32 = options.tf32};
      Plan& plan = result.bundle.entries[i].plans.emplace_back(
          lower(result.graphs.models[i].graph, target, result.tuning, lowering));
      user_operators.record_decisions(plan);
      print_warnings(slow_work(plan));
    }
  }
  share_kernels(result.bundle.entries);
  if (options.tuning) print_warnings(result.tuning.warnings(*options.tuning));
  print_warnings(toolbox.warnings());
  return result;
}

}  // namespace ingot
