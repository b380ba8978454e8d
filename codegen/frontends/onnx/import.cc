// The model's boundary: inputs, named dimensions and outputs.
#include "codegen/frontends/onnx/import.h"

#include <strings.h>

#include <algorithm>

#include "codegen/frontends/onnx/scope.h"
#include "codegen/frontends/onnx/tensors.h"
#include "codegen/graph/control.h"
#include "codegen/graph/rewrite.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {

namespace onnx {
namespace {

constexpr int64_t kNewestOpset = 29;

std::string describe(const Refusals& refusals) {
  constexpr size_t kNodesShown = 8;
  std::string text = "the model has nodes that are not supported:";
  for (auto [reason, nodes] : refusals) {
    nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
    const size_t more = nodes.size() - std::min(nodes.size(), kNodesShown);
    nodes.resize(nodes.size() - more);
    text += fmt::format("\n  {} (at {}{})", reason, join(nodes), more > 0 ? fmt::format(" and {} more", more) : "");
  }
  return text;
}

class Importer {
 public:
  Importer(const Bytes& file, const Path& folder, const SizeRanges& sizes)
      : file_(read_model(file)), model_{{}, folder}, sizes_(sizes) {}

  ImportedModel run(OperatorClaims* claims) {
    if (file_.opsets[""] > kNewestOpset)
      result_.warnings.push_back(fmt::format("the model has opset {}, and its operators are read as in opset {}",
                                             file_.opsets[""], kNewestOpset));
    Scope::Shared shared{file_, model_, claims};
    const std::optional<Items> outputs = Scope(shared).run(file_.body, read_inputs());
    if (!outputs || !shared.refusals.empty()) fail("{}", describe(shared.refusals));
    for (size_t i = 0; i < outputs->size(); ++i) add_output(file_.body.outputs[i], (*outputs)[i]);
    keep_generator(model_.graph);
    result_.unsaved = model_.literals;
    result_.foldable = model_.foldable;
    if (model_.graph.draws) result_.unsaved.insert(kGeneratorState);
    result_.graph = Rewriter::run(model_.graph, [](Rewriter&, NodeId) { return std::nullopt; });
    return std::move(result_);
  }

 private:
  // A dimension with no name can be given as INPUT.AXIS.
  Expr size_of(const Port& input, const Dimension& dimension, int axis) {
    if (dimension.size) return *dimension.size;
    const std::string name =
        dimension.name.empty() || dimension.name == "?" ? fmt::format("{}.{}", input.name, axis) : dimension.name;
    if (named_.contains(name)) return named_.at(name);
    const bool is_given = sizes_.contains(name);
    if (is_given) result_.set_sizes.insert(name);
    const Range range = is_given ? sizes_.at(name) : Range{0, Range::kUnbounded};
    if (range.low == range.high) return named_[name] = range.low;
    // The file has no example. A first axis is usually a small batch, and another a length.
    const int64_t example = is_given ? range.high : (axis == 0 ? 1 : 128);
    Graph& graph = model_.graph;
    graph.sizes.push_back({Expr::size(fmt::format("s{}", graph.sizes.size()), range), example,
                           static_cast<int>(graph.inputs.size()), axis});
    return named_[name] = graph.sizes.back().symbol;
  }

  Items read_inputs() {
    std::set<std::string> known;
    for (const Bytes& message : file_.body.initializers) known.insert(read_tensor(message, model_.folder).name);
    Graph& graph = model_.graph;
    Values inputs;
    for (const Port& input : file_.body.inputs) {
      if (!known.insert(input.name).second) continue;
      if (input.element_type == 0 || !input.shape)
        fail("the input '{}' is not a tensor of a known rank; sequences and optionals are not supported there",
             input.name);
      Shape shape;
      for (const Dimension& dimension : *input.shape)
        shape.push_back(size_of(input, dimension, static_cast<int>(shape.size())));
      graph.current_origin = {input.name, ""};
      inputs.push_back(
          add_node(graph, op::Input{static_cast<int>(inputs.size())}, {}, element_type(input.element_type), shape));
      graph.inputs.push_back({input.name, inputs.back().dtype(), shape});
    }
    return as_items(inputs);
  }

  void add_output(const Port& port, const Item& item) {
    if (!item.tensor)
      fail("the output '{}' is not a tensor; sequences and optionals are not supported there", port.name);
    require(port.element_type == 0 || element_type(port.element_type) == item.tensor->dtype(),
            "the output '{}' is {}, which is not what the file declares", port.name, item.tensor->dtype());
    require(std::ranges::count(model_.graph.outputs, port.name, &NamedNode::name) == 0, "two outputs are named '{}'",
            port.name);
    model_.graph.outputs.push_back({port.name, item.tensor->id});
  }

  Model file_;
  Importing model_;
  const SizeRanges& sizes_;
  std::map<std::string, Expr> named_;
  ImportedModel result_;
};

}  // namespace
}  // namespace onnx

// A protocol buffer whose first field is a small number, the IR version, and whose second has a length.
bool is_onnx(const Path& path, const Bytes& file) {
  const std::string_view bytes = file.view();
  if (bytes.starts_with("version https://git-lfs") || bytes.starts_with("PK")) return false;
  return strcasecmp(path.extension().c_str(), ".onnx") == 0 ||
         (bytes.size() > 3 && bytes[0] == 0x08 && bytes[1] > 0 && bytes[1] < 32 && (bytes[2] & 7) == 2);
}

NamedTensors onnx_initializers(const Bytes& file, const Path& folder) {
  NamedTensors tensors;
  std::vector<onnx::Body> pending = {onnx::read_model(file).body};
  while (!pending.empty()) {
    const onnx::Body body = std::move(pending.back());
    pending.pop_back();
    for (const Bytes& message : body.initializers) {
      const onnx::StoredValues stored = onnx::read_tensor(message, folder);
      require(tensors.emplace(stored.name, stored.tensor).second, "two initializers are named '{}'", stored.name);
    }
    for (const onnx::Operation& operation : body.operations) {
      for (const auto& [name, attribute] : operation.attributes) {
        if (attribute.body) pending.push_back(*attribute.body);
      }
    }
  }
  return tensors;
}

ImportedModel import_onnx(const Bytes& file, const Path& folder, const SizeRanges& sizes, OperatorClaims* claims) {
  try {
    return onnx::Importer(file, folder, sizes).run(claims);
  } catch (const InternalError& error) {
    // The graph's first verification is also the file's type check.
    fail("the model's types or shapes do not agree: {}", error.what());
  }
}

}  // namespace ingot
