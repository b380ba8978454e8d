#include "codegen/frontends/onnx/scope.h"

#include <algorithm>
#include <set>

#include "codegen/frontends/onnx/operator_table.h"
#include "codegen/frontends/onnx/tensors.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot::onnx {

namespace {

constexpr int kDeepestCalls = 64;
constexpr int64_t kMostOperations = 2'000'000;
constexpr size_t kMostAxes = 32;

// Thrown on meeting the result of a node that was already refused.
struct DependsOnRefusal {};

Items results_of(std::optional<Items> results) {
  if (!results) throw DependsOnRefusal{};
  return std::move(*results);
}

// "/encoder/layer.0/MatMul" is in the layer encoder.layer.0.
std::string layer_of(const Operation& operation) {
  const std::string& name = operation.name.empty() ? operation.type : operation.name;
  const size_t last = name.rfind('/');
  return name.starts_with('/') && last > 0 ? replace_all(name.substr(1, last - 1), "/", ".") : name;
}

Origin::Precision precision_of(const Operation& operation) {
  static const std::set<std::string> kLayers = {"BatchNormalization", "Conv", "ConvTranspose", "FusedConv",
                                                "FusedGemm",          "Gemm", "PRelu"};
  return kLayers.contains(operation.type) ? Origin::kOfInput : Origin::kByUse;
}

Argument as_argument(const Attribute& attribute) {
  if (!attribute.texts.empty()) return attribute.texts[0];
  if (!attribute.reals.empty()) return attribute.is_single ? Argument(Scalar(attribute.reals[0])) : attribute.reals;
  return attribute.is_single ? Argument(Scalar(attribute.integers.at(0))) : to_shape(attribute.integers);
}

}  // namespace

Scope Scope::nested() const {
  require(depth_ < kDeepestCalls, "functions and graphs nest more than {} levels deep", kDeepestCalls);
  Scope inner(shared_);
  inner.opsets_ = opsets_;
  inner.outer_ = this;
  inner.depth_ = depth_ + 1;
  inner.of_caller_ = of_caller_;
  return inner;
}

Item Scope::find(const std::string& name) const {
  if (name.empty()) return {};
  const auto found = names_.find(name);
  require(found != names_.end() || outer_ != nullptr, "'{}' is used before it is defined", name);
  if (found == names_.end()) return outer_->find(name);
  const std::optional<Item>& item = found->second;
  if (!item) throw DependsOnRefusal{};
  return *item;
}

std::optional<Items> Scope::run(const Body& body, const Items& arguments) {
  Importing& model = shared_.model;
  const Origin origin = model.graph.current_origin;
  for (const Bytes& message : body.initializers) {
    const std::string name = read_tensor(message, model.folder).name;
    model.graph.current_origin = {name, ""};
    names_[name] = Item{model.stored(message, false)};
  }
  size_t next = 0;
  for (const Port& input : body.inputs) {
    if (!names_.contains(input.name)) names_[input.name] = next < arguments.size() ? arguments[next++] : Item();
  }
  for (const Operation& operation : body.operations) read(operation);
  model.graph.current_origin = origin;
  try {
    Items results;
    for (const Port& output : body.outputs) results.push_back(find(output.name));
    return results;
  } catch (const DependsOnRefusal&) {
    return std::nullopt;
  }
}

void Scope::read(const Operation& operation) {
  require(++shared_.operations <= kMostOperations, "the model has more than {} nodes once its functions are inlined",
          kMostOperations);
  const std::string type = operation.domain.empty() ? operation.type : operation.domain + "." + operation.type;
  const std::string& label =
      operation.name.empty() && !operation.outputs.empty() ? operation.outputs[0] : operation.name;
  shared_.model.graph.current_origin = {label, layer_of(operation), precision_of(operation)};
  const auto refuse = [&](const char* reason) {
    shared_.refusals[fmt::format("{} (opset {}): {}", type, opsets_[operation.domain], reason)].push_back(label);
  };
  try {
    Items results = lower(operation, type);
    results.resize(std::max(results.size(), operation.outputs.size()));
    for (size_t i = 0; i < operation.outputs.size(); ++i) {
      if (operation.outputs[i].empty()) continue;
      std::optional<Value>& tensor = results[i].tensor;
      require(tensor || results[i].sequence || operation.type == "Optional", "its output {} is not supported", i);
      require(!tensor || tensor->rank() <= kMostAxes, "its result has more than {} axes", kMostAxes);
      if (tensor) tensor = shared_.model.known.simplified(*tensor);
      names_[operation.outputs[i]] = results[i];
    }
    return;
  } catch (const DependsOnRefusal&) {  // NOLINT(bugprone-empty-catch): its cause is already listed.
  } catch (const UserError& error) {
    refuse(error.what());
  } catch (const std::out_of_range&) {
    refuse("an input or an attribute has too few axes or entries");
  }
  for (const std::string& name : operation.outputs) names_[name] = std::nullopt;
}

Items Scope::lower(const Operation& operation, const std::string& type) {
  const auto is_meant = [&](const Function& function) {
    return function.name == operation.type && function.domain == operation.domain &&
           function.overload == operation.overload;
  };
  const auto function = std::ranges::find_if(shared_.file.functions, is_meant);
  const auto built_in = OperatorTable::instance().entries().find(type);
  const std::string plan_name =
      fmt::format("{}::{}", operation.domain.empty() ? "onnx" : to_identifier(operation.domain), operation.type);
  const bool has_plan = shared_.claims != nullptr && shared_.claims->implements(plan_name);
  require(has_plan || function != shared_.file.functions.end() || built_in != OperatorTable::instance().entries().end(),
          "it has no lowering; pass --kernels with a plan that implements {}", plan_name);

  Site site{
      shared_.model, operation, {}, {}, opsets_[operation.domain], [this](const Body& body, const Items& arguments) {
        return results_of(nested().run(body, arguments));
      }};
  for (const auto& [name, attribute] : operation.attributes) {
    if (attribute.refers_to.empty()) site.attributes[name] = attribute;
    if (of_caller_.contains(attribute.refers_to)) site.attributes[name] = of_caller_.at(attribute.refers_to);
  }
  for (const std::string& name : operation.inputs) site.inputs.push_back(find(name));
  if (has_plan) return call_plan(plan_name, site);
  if (function != shared_.file.functions.end()) return call_function(*function, site);
  Items results = built_in->second(site);
  for (const auto& [name, attribute] : site.attributes)
    require(site.read.contains(name), "its attribute '{}' is not supported", name);
  return results;
}

Items Scope::call_function(const Function& function, const Site& site) const {
  Scope inner = nested();
  inner.outer_ = nullptr;
  inner.of_caller_ = site.attributes;
  inner.of_caller_.insert(function.defaults.begin(), function.defaults.end());
  for (const auto& [domain, version] : function.opsets) inner.opsets_[domain] = version;
  return results_of(inner.run(function.body, site.inputs));
}

Items Scope::call_plan(const std::string& name, const Site& site) const {
  Call call{&site.graph()};
  call.is_positional = true;
  call.results.resize(site.outputs());
  for (size_t i = 0; i < site.inputs.size(); ++i)
    call.arguments.push_back({std::to_string(i), site.has(i) ? Argument(site[i]) : Argument()});
  for (const auto& [key, attribute] : site.attributes) call.arguments.push_back({key, as_argument(attribute)});
  const std::optional<Claim> claim = shared_.claims->offer(name, call);
  if (!claim) fail("{}", shared_.claims->reason());
  require(claim->written.empty(), "a node cannot write its inputs, so its plan must have no [inout]");
  return as_items(claim->results);
}

}  // namespace ingot::onnx
