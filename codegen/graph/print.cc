#include <array>

#include "codegen/graph/packed.h"
#include "codegen/support/overloaded.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

std::string describe_lookup(const op::Lookup& lookup) {
  return fmt::format("[{}] below [{}]{}", join(lookup.index), join(lookup.bounds),
                     lookup.negative_wraps ? " wrapping" : "");
}

}  // namespace

std::string_view format_as(Combine combine) {
  constexpr std::array kNames = {"replace", "sum", "product", "max", "min", "spread", "argmax", "argmin"};
  return kNames.at(static_cast<size_t>(combine));
}

std::string describe(const Op& op) {
  return std::visit(
      Overloaded{
          [](const op::Input& o) { return fmt::format("input {}", o.position); },
          [](const op::Weight& o) { return "weight " + to_string_literal(o.name); },
          [](const op::State& o) { return "state " + to_string_literal(o.name); },
          [](const op::Constant& o) {
            return std::visit([](auto v) { return fmt::format("constant {}", v); }, o.value);
          },
          [](const op::Formula& o) { return fmt::format("formula {}", o.value); },
          [](const op::Elementwise& o) { return std::string(info(o.op).name); },
          [](const op::Cast& o) { return std::string(o.bits_of ? "bits" : (o.saturate ? "saturate" : "cast")); },
          [](const op::View& o) {
            return fmt::format("view [{}]{}", join(o.index), o.valid == 1 ? "" : fmt::format(" if {}", o.valid));
          },
          [](const op::Concat& o) { return fmt::format("concat {}", o.axis); },
          [](const op::Piece& o) {
            return fmt::format("piece of {} start={} run={} stride={}", o.whole, o.start, o.run, o.stride);
          },
          [](const op::Assembly&) { return std::string("assembly"); },
          [](const op::Gather& o) { return "gather " + describe_lookup(o); },
          [](const op::Scatter& o) { return fmt::format("scatter {} {}", o.combine, describe_lookup(o)); },
          [](const op::Reduce& o) { return fmt::format("reduce {}", o.combine); },
          [](const op::Scan& o) { return fmt::format("scan {}", o.combine); },
          [](const op::ArgSort& o) { return std::string(o.descending ? "argsort descending" : "argsort"); },
          [](const op::Matmul&) { return std::string("matmul"); },
          [](const op::GroupedMatmul&) { return std::string("grouped_matmul"); },
          [](const op::Packed& o) {
            return fmt::format("packed {} group={} zero={}{}", name_of(o.code), o.group, o.zero,
                               o.rounds_input ? " rounds_input" : "");
          },
          [](const op::Coding& o) {
            const bool rounds = o.kind >= op::Coding::kScales;
            return fmt::format("{}{}", kCodingNames.at(o.kind),
                               rounds ? fmt::format(" {} group={}", name_of(o.code), o.group) : "");
          },
          [](const op::External& o) { return fmt::format("{} call {}", to_comment(o.name), o.site); },
          [](const op::Result& o) { return fmt::format("result {}", o.position); },
          [](const op::Routine& o) {
            constexpr std::array kNames = {"eliminate", "cholesky", "suppress", "align_regions"};
            return fmt::format("{} [{}]", kNames.at(o.kind), join(o.parameters));
          },
          [](const op::Recurrence& o) {
            return std::string(std::array{"rnn_tanh", "rnn_relu", "gru", "lstm"}.at(o.cell));
          },
          [](const op::Count& o) { return fmt::format("count u{}", o.position); },
          [](const op::Carried& o) { return fmt::format("carried {} of region {}", o.slot, o.region); },
          [](const op::Next& o) { return fmt::format("next {}", o.slot); },
          [](const op::Close& o) { return fmt::format("close region {}", o.region); },
          [](const op::Exit& o) { return fmt::format("exit {}", o.slot); },
          [](const op::Softmax&) { return std::string("softmax"); },
          [](const op::Attention& o) {
            return fmt::format("attention scale={}{}{}{}{}", o.scale, o.causal ? " causal" : "",
                               o.masked_rows_are_zero ? "" : " plain_softmax", o.has_spans ? " spans" : "",
                               o.has_slots ? " slots" : "");
          },
          [](const op::PagedAttention& o) {
            return fmt::format("paged_attention scale={} window={} cap={}", o.scale, o.window, o.cap);
          },
          [](const op::Sample&) { return std::string("sample"); },
          [](const op::Conv& o) {
            return fmt::format("conv stride=[{}] padding=[{}] dilation=[{}] groups={}{}", join(o.stride),
                               join(o.padding), join(o.dilation), o.groups,
                               o.more_padding.empty() ? "" : fmt::format(" more_padding=[{}]", join(o.more_padding)));
          },
      },
      op);
}

std::string describe_type(DType dtype, const Shape& shape) { return fmt::format("{}[{}]", dtype, join(shape)); }

std::string print(const Graph& graph) {
  CodeWriter out;
  for (const GraphInput& input : graph.inputs) {
    out.line("input {}: {}", to_comment(input.name), describe_type(input.dtype, input.shape));
  }
  for (const Requirement& requirement : graph.requirements) out.line("require {}", requirement.condition);
  for (size_t id = 1; id < graph.regions.size(); ++id) {
    const Region& region = graph.regions[id];
    const std::string repeats = fmt::format("for {} below {}", region.step, region.trips);
    out.line("region {}: {}", id,
             region.kind == Region::kRepeat ? repeats : (region.kind == Region::kIf ? "if" : "while"));
  }
  const std::vector<bool> live = graph.live_nodes();
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!live[id]) continue;
    const Node& node = graph[id];
    out.line("{}%{}: {} = {}{}{}", node.region == 0 ? "" : fmt::format("  in {}: ", node.region), id,
             describe_type(node.dtype, node.shape), describe(node.op),
             join(node.inputs, "", [](NodeId input) { return fmt::format(" %{}", input); }),
             node.origin.layer.empty() ? "" : "  # " + to_comment(node.origin.layer));
  }
  for (const NamedNode& output : graph.outputs) out.line("output {} = %{}", to_comment(output.name), output.node);
  for (const NamedNode& update : graph.state_updates) out.line("state {} = %{}", to_comment(update.name), update.node);
  for (const NamedNode& report : graph.reports) out.line("report {} = %{}", to_comment(report.name), report.node);
  return out.text();
}

}  // namespace ingot
