// The tables in NAME.cpp that describe the model to the runtime.
#include <algorithm>
#include <ranges>
#include <set>
#include <tuple>

#include "codegen/emit/bundle.h"
#include "codegen/emit/spelling.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

// Writes an array, and returns how to refer to it; C++ has no empty ones.
std::string define_array(CodeWriter& out, std::string_view type, const std::string& name,
                         const std::vector<std::string>& rows) {
  if (rows.empty()) return "{}";
  out.open("{} const {}[] =", type, name);
  for (const std::string& row : rows) out.line("{},", row);
  out.close(";");
  out.blank();
  return name;
}

std::string transfer(int64_t from, int64_t to, int64_t bytes) {
  return braced({named("from", from), named("to", to), named("bytes", bytes)});
}

std::string define_tensors(CodeWriter& out, const BundleEntry& entry, Role role, const std::string& name) {
  std::vector<std::string> rows;
  for (const Buffer* buffer : entry.plans[0].buffers_in_role(role)) {
    int alignment = 1;
    for (const Plan& plan : entry.plans)
      alignment = std::max(alignment, plan.buffers_in_role(role)[buffer->position]->alignment);
    const std::string shape = buffer->shape.empty() ? "nullptr" : fmt::format("{}Shape{}", name, buffer->position);
    if (!buffer->shape.empty()) {
      out.line("const Index {}[] = {{{}}};", shape,
               join(buffer->shape, ", ", [](Expr size) { return std::to_string(size.constant().value_or(-1)); }));
    }
    rows.push_back(
        braced({to_string_literal(buffer->name), type_constant(buffer->dtype), named("ndim", buffer->shape.size()),
                shape, named("alignment", alignment), named("on_host", buffer->on_host)}));
  }
  return define_array(out, "IngotTensorInfo", name + "s", rows);
}

void define_shape_resolver(CodeWriter& out, const BundleEntry& entry, const std::string& function) {
  const Plan& plan = entry.plans[0];
  const std::vector<const Buffer*> inputs = plan.buffers_in_role(Role::kInput);
  out.open("void {}([[maybe_unused]] ShapeResolver& shapes)", function);
  for (const SizeVariable& size : plan.sizes) {
    if (size.input < 0) continue;
    const Range range = size.symbol.range();
    const std::string place = inputs.at(size.input)->name + (size.axis < 0 ? "" : fmt::format(".shape[{}]", size.axis));
    std::vector<std::string> arguments = {
        named("input", size.input), named("axis", size.axis),
        named("low", range.low > -Range::kUnbounded ? std::to_string(range.low) : "-kUnbounded"),
        named("high", range.high < Range::kUnbounded ? std::to_string(range.high) : "kUnbounded")};
    if (size.scale != 1 || size.offset != 0)
      arguments.insert(arguments.end(), {named("scale", size.scale), named("offset", size.offset)});
    out.line("[[maybe_unused]] const Index {} = shapes.size({});  // {}", size.name(), join(arguments),
             to_comment(place));
  }
  for (const Buffer* input : inputs) out.line("shapes.expect_input({}, {});", input->position, cpp_list(input->shape));
  std::set<Expr> written;
  for (const Plan& each : entry.plans) {
    for (const auto& [condition, reason] : each.requirements) {
      if (written.insert(condition).second)
        out.line("shapes.require({}, {});", to_cpp(condition, true), to_string_literal(reason));
    }
  }
  for (const Buffer* output : plan.buffers_in_role(Role::kOutput)) {
    out.line("shapes.add_output({});  // {}", cpp_list(output->shape), to_comment(output->name));
  }
  out.close();
  out.blank();
}

std::string define_kernels(CodeWriter& out, CodeWriter& includes, const Bundle& bundle, const Plan& plan,
                           const Target& form) {
  const std::string suffix = to_identifier(form.name);
  const DeviceOpOverrides& device = *plan.target.device;
  std::vector<std::string> kernels;
  for (const Kernel& kernel : plan.kernels) {
    const std::string symbol = fmt::format("{}_{}_{}", bundle.name, kernel.name, suffix);
    includes.lines(device.include_kernel(symbol, image_path(kernel, form)));
    kernels.push_back(braced(
        {to_string_literal(kernel.entry), device.kernel_image(symbol, kernel.entry),
         named("block", "{" + join(kernel.block) + "}"), named("cluster", "{" + join(kernel.cluster) + "}"),
         named("overlaps", kernel.waits && plan.target.has_dependent_launch), named("cooperative", kernel.cooperative),
         named("together", kernel.together), named("shares_multiprocessor", kernel.shares_multiprocessor)}));
  }
  return define_array(out, "Kernel", "kKernels_" + suffix, kernels);
}

// One for each form of a target's kernels.
std::vector<std::string> define_variants(CodeWriter& out, CodeWriter& includes, const Bundle& bundle, size_t target) {
  const Plan& plan = bundle.plans()[target];
  const std::string suffix = to_identifier(plan.target.name);
  out.open("namespace for_{}", suffix);
  if (!plan.kernels.empty()) {
    out.open("enum");
    for (const Kernel& kernel : plan.kernels) out.line("{},", kernel.name);
    out.close(";");
  }
  std::vector<std::string> faults;
  std::vector<std::string> functions;
  for (const BundleEntry& entry : bundle.entries) {
    out.blank();
    out.lines(emit_launches(entry.plans[target], bundle, "record_" + entry.name, faults));
    functions.push_back(fmt::format("for_{}::record_{}", suffix, entry.name));
  }
  out.close();
  out.blank();
  for (std::string& message : faults) message = to_string_literal(message);
  const std::string fault_table = define_array(out, "const char*", "kFaultMessages_" + suffix, faults);
  const std::string records = define_array(out, "Record", "kRecords_" + suffix, functions);
  std::vector<std::string> variants;
  for (const Target& form : code_forms(plan)) {
    const std::string kernels = define_kernels(out, includes, bundle, plan, form);
    variants.push_back(braced({to_string_literal(form.name), kernels, records, named("fault_messages", fault_table)}));
  }
  return variants;
}

std::vector<std::string> weight_transfers(const WeightLayout& weights) {
  std::vector<std::array<int64_t, 3>> runs;
  for (const WeightLayout::Entry& entry : weights.entries) {
    if (entry.bytes == 0) continue;
    const bool continues = !runs.empty() && runs.back()[1] + runs.back()[2] == entry.device_offset;
    if (!continues) runs.push_back({entry.file_offset, entry.device_offset, 0});
    runs.back()[2] += entry.bytes;
  }
  std::vector<std::string> rows;
  rows.reserve(runs.size());
  for (const auto& run : runs) rows.push_back(transfer(run[0], run[1], run[2]));
  return rows;
}

std::vector<std::string> in_place_rows(const Plan& plan) {
  std::vector<std::string> rows;
  if (std::ranges::all_of(plan.buffers, [](const Buffer& buffer) { return buffer.in_place_of < 0; })) return rows;
  for (const Buffer* output : plan.buffers_in_role(Role::kOutput)) rows.push_back(std::to_string(output->in_place_of));
  return rows;
}

// Its rows in the runtime's table and in the C API's.
std::pair<std::string, std::string> define_entry(CodeWriter& out, const BundleEntry& entry, const std::string& suffix) {
  const Plan& plan = entry.plans[0];
  const std::string inputs = define_tensors(out, entry, Role::kInput, "kInput" + suffix);
  const std::string outputs = define_tensors(out, entry, Role::kOutput, "kOutput" + suffix);
  define_shape_resolver(out, entry, "resolve_shapes" + suffix);
  std::vector<std::string> counted;
  for (const auto& [output, axis] : plan.counted_axes)
    counted.push_back(braced({named("output", output), named("axis", axis)}));
  const std::string in_place = define_array(out, "int", "kInPlaceOf" + suffix, in_place_rows(plan));
  const std::string counted_axes = define_array(out, "CountedAxis", "kCountedAxes" + suffix, counted);
  const std::string name = to_string_literal(entry.name);
  return {braced({name, named("inputs", inputs), named("outputs", outputs), "resolve_shapes" + suffix,
                  named("in_place_of", in_place), named("counted_axes", counted_axes)}),
          braced({name, named("input_count", plan.buffers_in_role(Role::kInput).size()), inputs,
                  named("output_count", plan.buffers_in_role(Role::kOutput).size()), outputs,
                  named("has_counted_outputs", !counted.empty())})};
}

}  // namespace

StateLayout StateLayout::of(const Bundle& bundle) {
  StateLayout layout;
  bool draws = false;
  for (const BundleEntry& entry : bundle.entries) {
    for (const Buffer* buffer : entry.plans[0].buffers_in_role(Role::kState)) {
      draws |= buffer->name == kGeneratorState;
      if (buffer->name != kGeneratorState && layout.offsets.emplace(buffer->name, layout.bytes).second)
        layout.bytes += round_up(buffer->bytes(), 256).constant().value_or(0);
    }
  }
  if (draws) layout.offsets[kGeneratorState] = layout.bytes;
  return layout;
}

void share_kernels(std::vector<BundleEntry>& entries) {
  for (size_t target = 0; target < entries.at(0).plans.size(); ++target) {
    Plan& first = entries[0].plans[target];
    for (BundleEntry& entry : std::views::drop(entries, 1)) {
      Plan& plan = entry.plans[target];
      for (Launch& launch : plan.launches) {
        launch.kernel = first.add_kernel(plan.kernels[launch.kernel]);
        if (launch.doubtful_kernel >= 0)
          launch.doubtful_kernel = first.add_kernel(plan.kernels[launch.doubtful_kernel]);
      }
    }
    for (BundleEntry& entry : std::views::drop(entries, 1)) entry.plans[target].kernels = first.kernels;
  }
}

ModelSource emit_model(const Bundle& bundle) {
  CodeWriter includes;
  CodeWriter out;
  std::vector<std::string> entries;
  std::vector<std::string> entry_infos;
  for (const BundleEntry& entry : bundle.entries)
    std::tie(entries.emplace_back(), entry_infos.emplace_back()) =
        define_entry(out, entry, bundle.entries.size() > 1 ? "_" + entry.name + "_" : "");
  std::vector<std::string> variants;
  for (size_t target = 0; target < bundle.plans().size(); ++target)
    std::ranges::copy(define_variants(out, includes, bundle, target), std::back_inserter(variants));
  define_array(out, "Variant", "kVariants", variants);

  const StateLayout state = StateLayout::of(bundle);
  std::vector<std::string> initial_state;
  for (const auto& [name, offset] : state.offsets) {
    if (const auto* entry = bundle.weights.find(name))
      initial_state.push_back(transfer(entry->device_offset, offset, entry->bytes));
  }
  const std::string from_file = define_array(out, "Transfer", "kWeightsFromFile", weight_transfers(bundle.weights));
  const std::string from_weights = define_array(out, "Transfer", "kStateFromWeights", initial_state);
  define_array(out, "Entry", "kEntries", entries);
  define_array(out, "IngotEntryInfo", "kEntryInfos", entry_infos);
  const std::string generation = define_generation(out, bundle);
  out.open("const Program kProgram =");
  for (const std::string& field :
       {named("name", to_string_literal(bundle.name)), bundle.device().dlpack_device(), std::string("kEntries"),
        std::string("kVariants"), named("weights_layout", to_string_literal(bundle.weights.fingerprint)),
        named("weights_bytes", bundle.weights.device_bytes), named("weights_from_file", from_file),
        named("state_bytes", state.bytes), named("state_from_weights", from_weights),
        named("draws_random_numbers", state.offsets.contains(kGeneratorState)), std::string("kEntryInfos"),
        named("generation", generation)}) {
    out.line("{},", field);
  }
  out.close(";");
  return {wrapped(includes.text()), wrapped(out.text())};
}

}  // namespace ingot
