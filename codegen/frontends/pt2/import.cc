// The model's boundary: inputs, stored tensors, outputs and state.
#include "codegen/frontends/pt2/import.h"

#include <algorithm>
#include <set>

#include "codegen/frontends/pt2/archive.h"
#include "codegen/frontends/pt2/body.h"
#include "codegen/frontends/pt2/names.h"
#include "codegen/graph/control.h"
#include "codegen/graph/evaluate.h"
#include "codegen/graph/rewrite.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

std::string describe_refusals(const Refusals& refusals) {
  constexpr size_t kLayersShown = 3;
  std::string text = "the model uses operators that are not supported:";
  for (auto [reason, layers] : refusals) {
    layers.erase(std::ranges::unique(layers).begin(), layers.end());
    const size_t more = layers.size() - std::min(layers.size(), kLayersShown);
    layers.resize(layers.size() - more);
    text += fmt::format(
        "\n  {} (in {}{})", reason,
        join(layers, ", ", [](const std::string& layer) { return layer.empty() ? "the top module" : layer; }),
        more > 0 ? fmt::format(" and {} more", more) : "");
  }
  return text;
}

// Thrown on finding that the model writes tensors that share memory with others, which must then be read as views.
struct WritesSharedMemory {
  std::set<std::string> payloads;
};

class Importer {
 public:
  Importer(const Bytes& file, OperatorClaims* claims, OutsideWeights outside, std::set<std::string> shared_payloads)
      : outside_(std::move(outside)),
        shared_payloads_(std::move(shared_payloads)),
        archive_(file),
        module_(archive_.program().at("graph_module")),
        sizes_(archive_.program(), graph_),
        body_(module_.at("graph"), graph_, sizes_, refusals_, claims) {}

  ImportedModel run() {
    read_inputs();
    body_.read_nodes();
    require(refusals_.empty(), "{}", describe_refusals(refusals_));
    read_outputs();
    find_shared_writes();
    try {
      model_.graph = with_state_marked();
    } catch (const InternalError& error) {
      // This is the graph's first verification, and so also the export's type check.
      fail("the exported program's types or shapes do not agree: {}", error.what());
    }
    warn_about_inputs();
    return std::move(model_);
  }

 private:
  struct StoredAlias {
    Alias alias;
    std::string payload;
  };

  void read_inputs() {
    const std::vector<std::vector<std::string>> aliases = argument_aliases(module_);
    std::map<std::string, int> paths;
    size_t argument = 0;
    for (const Json& spec : module_.at("signature").at("input_specs")) {
      const auto [kind, entry] = kind_and_value(spec, "an input's description");
      // Effects happen in the order of the nodes, so the tokens that order them say nothing more.
      if (kind == "token") continue;
      if (kind == "constant_input") {
        const auto [type, value] = kind_and_value(entry.at("value"), "a baked-in input");
        model_.baked_inputs.push_back(
            fmt::format("{} = {}", entry.at("name").get<std::string>(), type == "as_none" ? "None" : value.dump()));
        ++argument;
      } else if (kind == "user_input") {
        const int position = static_cast<int>(graph_.inputs.size());
        if (argument < aliases.size()) {
          for (const std::string& alias : aliases[argument]) paths.emplace(alias, position);
        }
        ++argument;
        read_user_input(entry.at("arg"));
        paths.emplace(graph_.inputs.back().name, position);
      } else {
        require(kind == "parameter" || kind == "buffer" || kind == "tensor_constant",
                "the model has an input of kind '{}', which is not supported", kind);
        if (outside_ && read_outside(entry.at("arg").at("name"), entry.at(kind + "_name"))) continue;
        read_stored(entry.at("arg").at("name"), entry.at(kind + "_name"), kind);
        if (kind == "tensor_constant" || !entry.value("persistent", true))
          model_.unsaved.insert(entry.at(kind + "_name").get<std::string>());
      }
    }
    sizes_.add_guards(paths, input_types_);
  }

  void read_user_input(const Json& argument) {
    const std::string name = names_in(argument).at(0);
    const int position = static_cast<int>(graph_.inputs.size());
    if (argument.contains("as_sym_int")) {
      const Expr value = sizes_.read_input_size(module_.at("graph").at("sym_int_values").at(name), position, -1);
      require(!graph_.sizes.empty() && graph_.sizes.back().input == position,
              "the integer input '{}' is tied to another size; take it from that tensor's shape instead", name);
      graph_.inputs.push_back({name, DType::kI64, {}, true});
      input_types_.push_back({DType::kI64, {}, {}, value});
      body_.bind(name, value);
      return;
    }
    require(argument.contains("as_tensor"), "input {} is neither a tensor nor an integer", position);
    const Json& meta = module_.at("graph").at("tensor_values").at(name);
    int axis = 0;
    for (const Json& size : meta.at("sizes")) sizes_.read_input_size(size, position, axis++);
    sizes_.read_input_layout(meta);
    const TensorType& type = input_types_.emplace_back(sizes_.read_type(meta));
    require(!type.is_complex,
            "the input '{}' is complex; take its parts along a last axis of 2, and call torch.view_as_complex", name);
    graph_.inputs.push_back({name, type.dtype, type.shape});
    graph_.current_origin = {name, ""};
    const Alias alias(add_node(graph_, op::Input{position}, {}, type.dtype, type.shape));
    user_inputs_.emplace(name, alias);
    body_.bind(name, alias);
  }

  bool read_outside(const std::string& argument, const std::string& name) {
    const TensorType type = sizes_.read_type(module_.at("graph").at("tensor_values").at(argument));
    graph_.current_origin = {name, ""};
    const std::optional<Value> value = outside_(graph_, name, type.dtype, type.shape);
    if (value) body_.bind(argument, Alias(*value));
    return value.has_value();
  }

  bool is_written(const std::string& name) const {
    return stored_.contains(name) && stored_.at(name).alias.was_written();
  }

  void read_stored(const std::string& argument, const std::string& name, const std::string& kind) {
    const Pt2Archive::Stored stored = archive_.stored(name);
    const auto [first, is_new] = first_names_.emplace(stored.identity, name);
    if (shared_payloads_.contains(stored.payload)) {
      stored_.emplace(name, StoredAlias{view_of_storage(name, stored), stored.payload});
    } else if (is_new) {
      graph_.stored[name] = {stored.tensor, kind == "parameter"};
      graph_.current_origin = {name, ""};
      const Value node = add_node(graph_, op::Weight{name}, {}, stored.tensor.dtype, to_shape(stored.tensor.shape));
      stored_.emplace(name, StoredAlias{Alias(node), stored.payload});
      if (kind == "tensor_constant") literals_.insert(name);
    } else {
      graph_.stored.at(first->second).tied_names.push_back(name);
      stored_.emplace(name, stored_.at(first->second));
    }
    body_.bind(argument, stored_.at(name).alias);
  }

  // The memory is one state, which has the name of the first tensor in it.
  Alias view_of_storage(const std::string& name, const Pt2Archive::Stored& stored) {
    graph_.current_origin = {name, ""};
    if (!storages_.contains(stored.payload)) {
      const std::string whole = name + ".storage";
      const Tensor& tensor = (graph_.stored[whole] = {archive_.storage_of(stored)}).tensor;
      const Alias alias(add_node(graph_, op::Weight{whole}, {}, tensor.dtype, to_shape(tensor.shape)));
      storages_.emplace(stored.payload, alias);
      stored_.emplace(whole, StoredAlias{alias, stored.payload});
      model_.unsaved.insert(whole);
    }
    const Alias& storage = storages_.at(stored.payload);
    require(storage.read().dtype() == stored.tensor.dtype,
            "the model writes '{}', whose memory is also seen as another type", name);
    const Shape shape = to_shape(stored.tensor.shape);
    Expr offset = stored.offset;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      offset = offset + axis_variables(shape)[axis] * stored.strides[axis];
    const auto derive = [=](Value whole) { return view(whole, shape, {offset}); };
    return storage.view(derive(storage.read()), derive);
  }

  void find_shared_writes() const {
    WritesSharedMemory found;
    for (const auto& [name, tensor] : graph_.stored) {
      if (!is_written(name) || tensor.tensor.bytes.size() == 0) continue;
      const StoredAlias& own = stored_.at(name);
      for (const auto& [other, unused] : graph_.stored) {
        if (other != name && stored_.contains(other) && stored_.at(other).payload == own.payload)
          found.payloads.insert(own.payload);
      }
    }
    if (!found.payloads.empty()) throw found;
  }

  void read_outputs() {
    const std::vector<std::string> names = output_names(module_);
    std::vector<std::pair<Alias, Value>> mutations;
    size_t slot = 0;
    for (const Json& spec : module_.at("signature").at("output_specs")) {
      const auto [kind, entry] = kind_and_value(spec, "an output's description");
      if (kind == "token") continue;
      if (kind == "user_output") {
        require(slot < names.size(), "the export's outputs do not match its output structure");
        const Json& tensors = module_.at("graph").at("tensor_values");
        const std::string tensor = names_in(entry.at("arg")).at(0);
        require(!tensors.contains(tensor) || !is_complex_in_schema(tensors.at(tensor).at("dtype")),
                "the output '{}' is complex; return torch.view_as_real of it", names[slot]);
        add_output(names[slot++], body_.argument(entry.at("arg")));
        continue;
      }
      require(kind.ends_with("_mutation"), "the model has an output of kind '{}'; export it for inference", kind);
      const std::string target = entry.at(replace_all(kind, "_mutation", "_name"));
      const bool of_input = kind == "user_input_mutation";
      require(of_input ? user_inputs_.contains(target) : stored_.contains(target), "'{}' is written but not defined",
              target);
      mutations.emplace_back(of_input ? user_inputs_.at(target) : stored_.at(target).alias,
                             std::get<Value>(body_.argument({{"as_tensor", entry.at("arg")}})));
    }
    for (const auto& [alias, value] : mutations) alias.write(value);
  }

  void add_output(const std::string& name, const Argument& result) {
    if (result.index() == 0) return;
    require(std::ranges::count(graph_.outputs, name, &NamedNode::name) == 0, "two outputs are named '{}'", name);
    const DType dtype = Call::common_type({result});
    graph_.outputs.push_back({name, Call{&graph_}.as_tensor(result, dtype).id});
  }

  // Only now is it known which stored tensors the model writes.
  Graph with_state_marked() {
    for (const auto& [name, tensor] : graph_.stored) {
      if (is_written(name)) graph_.state_updates.push_back({name, stored_.at(name).alias.read().id});
    }
    keep_generator(graph_);
    if (graph_.draws) model_.unsaved.insert(kGeneratorState);
    return Rewriter::run(graph_, [&](Rewriter& rewriter, NodeId id) -> std::optional<Value> {
      const Node& node = graph_[id];
      const auto* weight = node.as<op::Weight>();
      if (weight == nullptr) return std::nullopt;
      if (is_written(weight->name)) {
        return add_node(rewriter.target(), op::State{weight->name}, {}, node.dtype, node.shape);
      }
      if (!literals_.contains(weight->name) || element_count(node.shape) != 1) return std::nullopt;
      return constant(rewriter.target(), node.dtype, node.shape, first_element(graph_.stored.at(weight->name).tensor));
    });
  }

  void warn_about_inputs() {
    const std::string nodes = module_.at("graph").at("nodes").dump() + module_.at("graph").at("outputs").dump();
    for (const auto& [name, alias] : user_inputs_) {
      if (alias.was_written()) {
        model_.warnings.push_back(
            fmt::format("the model writes its input '{}'; the library leaves the caller's copy as it was", name));
      } else if (nodes.find(Json{{"as_tensor", {{"name", name}}}}.front().dump()) == std::string::npos) {
        model_.warnings.push_back(fmt::format(
            "the input '{}' is not used; if one example tensor was given for two inputs, export with separate ones",
            name));
      }
    }
  }

  OutsideWeights outside_;
  std::set<std::string> shared_payloads_;
  std::map<std::string, Alias> storages_;
  Pt2Archive archive_;
  const Json& module_;
  Graph graph_;
  Refusals refusals_;
  SizeReader sizes_;
  BodyReader body_;
  ImportedModel model_;
  std::vector<TensorType> input_types_;
  std::map<std::string, Alias> user_inputs_;
  std::map<std::string, StoredAlias> stored_;
  std::map<std::string, std::string> first_names_;
  std::set<std::string> literals_;
};

ImportedModel import_with_sharing(const Bytes& file, OperatorClaims* claims, const OutsideWeights& outside) {
  try {
    return Importer(file, claims, outside, {}).run();
  } catch (const WritesSharedMemory& found) {
    return Importer(file, claims, outside, found.payloads).run();
  }
}

}  // namespace

ImportedModel import_pt2(const Bytes& file, OperatorClaims* claims, const OutsideWeights& outside) {
  // The readers and lowerings assume what PyTorch guarantees, and use checked access for it.
  try {
    return import_with_sharing(file, claims, outside);
  } catch (const Json::exception& error) {
    fail("the exported program is malformed: {}", error.what());
  } catch (const std::out_of_range&) {
    fail("the exported program is malformed: a list or a shape has too few entries");
  } catch (const std::bad_variant_access&) {
    fail("the exported program is malformed: a size stands where a tensor should");
  } catch (const std::bad_optional_access&) {
    fail("the exported program is malformed: a tensor or its type is missing");
  }
}

}  // namespace ingot
