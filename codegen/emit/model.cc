// The tables in NAME.cpp that describe the model to the runtime.
#include <algorithm>
#include <set>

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

std::string define_tensors(CodeWriter& out, const Bundle& bundle, Role role, const std::string& name) {
  std::vector<std::string> rows;
  for (const Buffer* buffer : bundle.plans[0].buffers_in_role(role)) {
    int alignment = 1;
    for (const Plan& plan : bundle.plans)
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

void define_shape_resolver(CodeWriter& out, const Bundle& bundle) {
  const Plan& plan = bundle.plans[0];
  const std::vector<const Buffer*> inputs = plan.buffers_in_role(Role::kInput);
  out.open("void resolve_shapes([[maybe_unused]] ShapeResolver& shapes)");
  for (const SizeVariable& size : plan.sizes) {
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
  for (const Plan& each : bundle.plans) {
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
    kernels.push_back(
        braced({to_string_literal(kernel.entry), device.kernel_image(symbol, kernel.entry),
                named("block", "{" + join(kernel.block) + "}"), named("cluster", "{" + join(kernel.cluster) + "}"),
                named("overlaps", kernel.waits && plan.target.has_dependent_launch),
                named("cooperative", kernel.cooperative)}));
  }
  return define_array(out, "Kernel", "kKernels_" + suffix, kernels);
}

// One for each form of the plan's kernels.
std::vector<std::string> define_variants(CodeWriter& out, CodeWriter& includes, const Bundle& bundle,
                                         const Plan& plan) {
  const std::string suffix = to_identifier(plan.target.name);
  std::vector<std::string> fault_layers;
  for (const Launch& launch : plan.launches) {
    for (const LaunchArgument& given : launch.arguments) {
      if (const auto* flag = std::get_if<argument::FaultFlag>(&given))
        fault_layers.push_back(to_string_literal(flag->layer));
    }
  }
  const std::string fault_table = define_array(out, "const char*", "kFaultLayers_" + suffix, fault_layers);
  out.lines(emit_launches(plan, bundle.weights, "record_" + suffix));
  out.blank();
  const std::string records = define_array(out, "Record", "kRecords_" + suffix, {"record_" + suffix});
  std::vector<std::string> variants;
  for (const Target& form : code_forms(plan)) {
    const std::string kernels = define_kernels(out, includes, bundle, plan, form);
    variants.push_back(braced({to_string_literal(form.name), kernels, records, named("fault_layers", fault_table)}));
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

}  // namespace

StateLayout StateLayout::of(const Plan& plan) {
  StateLayout layout;
  for (const Buffer* buffer : plan.buffers_in_role(Role::kState)) {
    layout.offsets[buffer->name] = layout.bytes;
    layout.bytes += round_up(buffer->bytes(), 256).constant().value_or(0);
  }
  return layout;
}

ModelSource emit_model(const Bundle& bundle) {
  CodeWriter includes;
  CodeWriter out;
  const std::string inputs = define_tensors(out, bundle, Role::kInput, "kInput");
  const std::string outputs = define_tensors(out, bundle, Role::kOutput, "kOutput");
  define_shape_resolver(out, bundle);
  std::vector<std::string> variants;
  for (const Plan& plan : bundle.plans)
    std::ranges::copy(define_variants(out, includes, bundle, plan), std::back_inserter(variants));
  define_array(out, "Variant", "kVariants", variants);

  const StateLayout state = StateLayout::of(bundle.plans[0]);
  std::vector<std::string> initial_state;
  for (const auto& [name, offset] : state.offsets) {
    if (const auto* entry = bundle.weights.find(name))
      initial_state.push_back(transfer(entry->device_offset, offset, entry->bytes));
  }
  const std::string from_file = define_array(out, "Transfer", "kWeightsFromFile", weight_transfers(bundle.weights));
  const std::string from_weights = define_array(out, "Transfer", "kStateFromWeights", initial_state);
  const std::string in_place = define_array(out, "int", "kInPlaceOf", in_place_rows(bundle.plans[0]));

  define_array(out, "Entry", "kEntries",
               {braced({to_string_literal("forward"), named("inputs", inputs), named("outputs", outputs),
                        "resolve_shapes", named("in_place_of", in_place)})});

  out.open("const Program kProgram =");
  for (const std::string& field :
       {named("name", to_string_literal(bundle.name)), bundle.device().dlpack_device(), std::string("kEntries"),
        std::string("kVariants"), named("weights_layout", to_string_literal(bundle.weights.fingerprint)),
        named("weights_bytes", bundle.weights.device_bytes), named("weights_from_file", from_file),
        named("state_bytes", state.bytes), named("state_from_weights", from_weights)}) {
    out.line("{},", field);
  }
  out.close(";");
  return {wrapped(includes.text()), wrapped(out.text())};
}

}  // namespace ingot
