#include "codegen/frontends/pt2/body.h"

#include <algorithm>
#include <set>

#include "codegen/frontends/pt2/advice.h"
#include "codegen/frontends/pt2/archive.h"
#include "codegen/frontends/pt2/complex_forms.h"
#include "codegen/frontends/pt2/liveness.h"
#include "codegen/frontends/pt2/names.h"
#include "codegen/frontends/pt2/numbers.h"
#include "codegen/graph/counts.h"
#include "codegen/graph/math/complex.h"
#include "codegen/shape/parse.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

// Thrown on meeting the result of a node that was already refused.
struct DependsOnRefusal {};

// Arguments that say where or how a tensor is stored, and not what it holds. `dtype` is in the recorded result.
const std::set<std::string> kPlacementArguments = {"device",       "layout",        "pin_memory", "memory_format",
                                                   "non_blocking", "requires_grad", "dtype"};
const std::set<std::string> kWithoutEffect = {
    "_assert_tensor_metadata",      "_assert_async", "_print",      "sym_constrain_range",
    "sym_constrain_range_for_size", "promote_types", "result_type", "can_cast"};

double read_float(const Json& value) {
  return value.is_string() ? std::strtod(value.get<std::string>().c_str(), nullptr) : value.get<double>();
}

std::vector<std::string> result_names(const Json& node) {
  std::vector<std::string> names;
  for (const Json& output : node.at("outputs")) std::ranges::copy(names_in(output), std::back_inserter(names));
  return names;
}

// with_effects(token, operator, arguments...) gives a token, and then the operator's results.
Json without_token(Json node) {
  Json& inputs = node.at("inputs");
  node["target"] = inputs.at(1).at("arg").at("as_operator");
  inputs.erase(inputs.begin(), inputs.begin() + 2);
  node.at("outputs").erase(0);
  return node;
}

struct Resolved {
  const Operator* entry = nullptr;
  std::string name;
  bool in_place = false;
  bool copies = false;
};

Resolved resolve(const std::string& name) {
  const auto& table = OperatorTable::instance().entries();
  const auto find = [&](const std::string& key, bool in_place, bool copies) -> Resolved {
    return {table.contains(key) ? &table.at(key) : nullptr, key, in_place, copies};
  };
  if (table.contains(name)) return find(name, false, false);
  if (name.starts_with("__i")) return find("__" + name.substr(3), true, false);
  if (name.ends_with('_')) return find(name.substr(0, name.size() - 1), true, false);
  if (name.ends_with("_copy")) return find(name.substr(0, name.size() - 5), false, true);
  return {};
}

bool shares_storage(Aliasing aliasing, const Call& call, const Values& results) {
  if (aliasing == Aliasing::kEachTensor) return true;
  if (aliasing == Aliasing::kIfOnlyTensor) {
    const Values given = call.tensors("tensors");
    return given.size() == 1 && !call.computes && results[0].dtype() == given[0].dtype();
  }
  if (aliasing == Aliasing::kNever || !call.first_argument_type) return false;
  const TensorType& from = *call.first_argument_type;
  const TensorType& to = call.result();
  switch (aliasing) {
    case Aliasing::kIfViewable: return from.is_contiguous() || !to.is_contiguous();
    case Aliasing::kIfUnchanged:
      return from.dtype == to.dtype && from.is_complex == to.is_complex && from.shape == to.shape &&
             from.strides == to.strides && from.device == to.device && !call.flag("copy");
    default: return true;
  }
}

// Autocast gives these operators' parameters the type of their input.
bool follows_input(const std::string& name) {
  return name.starts_with("conv") || name.find("batch_norm") != std::string::npos ||
         std::set<std::string>{"linear", "addmm", "_addmm_activation", "_convolution", "prelu", "_prelu_kernel"}
             .contains(name);
}

// Views compose, so the mark goes on what they show as well.
void mark_as_read_in_float(Value x) {
  x.graph->nodes[x.id].origin.is_read_as_float = true;
  if (x->is<op::View>()) mark_as_read_in_float(x.input(0));
}

}  // namespace

std::vector<std::string> names_in(const Json& serialized) {
  if (serialized.contains("as_tensor")) return {serialized.at("as_tensor").at("name")};
  if (serialized.contains("as_tensors")) {
    std::vector<std::string> names;
    for (const Json& tensor : serialized.at("as_tensors")) names.push_back(tensor.at("name"));
    return names;
  }
  for (const char* kind : {"as_sym_int", "as_sym_bool", "as_sym_float"}) {
    if (serialized.contains(kind)) return {serialized.at(kind).value("as_name", "")};
  }
  return {""};
}

std::pair<const std::string&, const Json&> kind_and_value(const Json& serialized, std::string_view what) {
  require(serialized.is_object() && serialized.size() == 1, "{} is malformed", what);
  return {serialized.begin().key(), serialized.begin().value()};
}

const BodyReader::Binding& BodyReader::binding(const std::string& name) const {
  const auto found = bindings_.find(name);
  require(found != bindings_.end(), "'{}' is used before it is defined", name);
  if (std::holds_alternative<Unknown>(found->second)) throw DependsOnRefusal{};
  if (const auto* omitted = std::get_if<Omitted>(&found->second)) {
    fail("the model uses a result of {} that only training needs", omitted->operation);
  }
  return found->second;
}

Expr BodyReader::symbolic(const Json& serialized) const {
  if (!serialized.contains("as_name")) return sizes_.read(serialized);
  const Expr* value = std::get_if<Expr>(&binding(serialized.at("as_name")));
  if (value == nullptr) fail("a float that depends on data stands where a size should");
  return *value;
}

Argument BodyReader::argument(const Json& serialized) const {
  const auto [kind, value] = kind_and_value(serialized, "an argument");
  if (kind == "as_none" || kind == "as_device" || kind == "as_layout" || kind == "as_memory_format") return {};
  if (kind == "as_int") return Scalar(value.get<int64_t>());
  if (kind == "as_bool") return Scalar(int64_t{value.get<bool>() ? 1 : 0});
  if (kind == "as_float") return Scalar(read_float(value));
  if (kind == "as_complex") {
    return packed({constant(graph_, DType::kF64, {}, read_float(value.at("real"))),
                   constant(graph_, DType::kF64, {}, read_float(value.at("imag")))});
  }
  if (kind == "as_string") return value.get<std::string>();
  if (kind == "as_scalar_type") return dtype_from_schema(value);
  if (kind == "as_optional_tensor") return argument(value);
  if (kind == "as_sym_int" || kind == "as_sym_bool" || kind == "as_sym_float") {
    const Alias* item = value.contains("as_name") ? std::get_if<Alias>(&binding(value.at("as_name"))) : nullptr;
    return item != nullptr ? Argument(item->read()) : symbolic(value);
  }
  if (kind == "as_tensor") {
    const Binding& bound = binding(value.at("name"));
    return std::holds_alternative<Alias>(bound) ? Argument(std::get<Alias>(bound).read()) : std::get<Expr>(bound);
  }
  if (kind == "as_tensors" || kind == "as_optional_tensors") {
    OptionalValues tensors;
    for (const Json& entry : value) {
      const Argument one = argument(kind == "as_tensors" ? Json{{"as_tensor", entry}} : entry);
      tensors.push_back(std::holds_alternative<Value>(one) ? std::optional(std::get<Value>(one)) : std::nullopt);
    }
    return tensors;
  }
  if (kind == "as_floats") {
    std::vector<double> reals;
    for (const Json& entry : value) reals.push_back(read_float(entry));
    return reals;
  }
  require(kind == "as_ints" || kind == "as_bools" || kind == "as_sym_ints" || kind == "as_sym_bools",
          "an argument of kind {} is not supported", kind.substr(std::min<size_t>(3, kind.size())));
  std::vector<Expr> sizes;
  for (const Json& entry : value) {
    sizes.push_back(entry.is_object() ? symbolic(entry)
                                      : Expr(entry.is_boolean() ? int64_t{entry.get<bool>()} : entry.get<int64_t>()));
  }
  return sizes;
}

std::optional<TensorType> BodyReader::recorded_type(const std::string& name) const {
  const Json& tensors = body_.at("tensor_values");
  return tensors.contains(name) ? std::optional(sizes_.read_type(tensors.at(name))) : std::nullopt;
}

Call BodyReader::make_call(const Json& node, const std::string& overload) const {
  Call call{&graph_, overload};
  for (const Json& input : node.at("inputs")) {
    const Json& given = input.at("arg");
    Call::Named& named = call.arguments.emplace_back(input.at("name"), argument(given));
    for (const std::string& name : names_in(given)) {
      const Json& tensors = body_.at("tensor_values");
      named.is_complex.push_back(tensors.contains(name) ? is_complex_in_schema(tensors.at(name).at("dtype"))
                                                        : given.contains("as_complex"));
    }
  }
  for (const std::string& name : result_names(node)) {
    try {
      call.results.push_back(recorded_type(name));
    } catch (const UserError&) {
      // A later result may be one that no lowering gives, such as a random generator's state.
      if (call.results.empty()) throw;
      call.results.emplace_back();
    }
  }
  if (!call.arguments.empty() && std::holds_alternative<Value>(call.arguments[0].value)) {
    call.first_argument_type = recorded_type(names_in(node.at("inputs").at(0).at("arg")).at(0));
  }
  return call;
}

void BodyReader::read_nodes() {
  std::optional<std::set<std::string>> needed;
  // Models with layer drop draw a number even in evaluation, and then ignore it.
  const auto is_ignored_draw = [&](const std::string& target, const std::vector<std::string>& results) {
    if (!target.starts_with("aten.rand") || target.starts_with("aten.random_") || target.ends_with("out")) return false;
    if (!needed) needed = needed_names(body_);
    return results.size() == 1 && !needed->contains(results[0]);
  };
  for (const Json& node : body_.at("nodes")) {
    const std::vector<std::string> results = result_names(node);
    const std::string target = replace_all(node.at("target"), "torch.ops.", "");
    graph_.current_origin = {results.empty() ? "" : results[0], layer_of(node), precision_};
    try {
      if (!is_ignored_draw(target, results)) {
        read_node(node);
        continue;
      }
    } catch (const DependsOnRefusal&) {  // NOLINT(bugprone-empty-catch): its cause is already listed.
    } catch (const UserError& error) {
      const std::string reason = error.what();
      refusals_[fmt::format("{}: {}", target, reason.empty() ? advice_for(target) : reason)].push_back(layer_of(node));
    }
    for (const std::string& name : results) bind(name, Unknown{});
  }
}

void BodyReader::read_node(const Json& node) {
  if (node.at("target") == "torch.ops.higher_order.with_effects") return read_node(without_token(node));
  if (node.at("target") == "torch.ops.torchvision._cuda_version.default" || read_claimed(node)) return;
  const std::vector<std::string> path = split(node.at("target").get<std::string>(), '.');
  const bool is_op = path.size() >= 4 && path[0] == "torch" && path[1] == "ops";
  const bool is_aten = is_op && path.size() == 5 && (path[2] == "aten" || path[2] == "prims");
  if (is_op && (path[3] == "wrap_with_set_grad_enabled" || path[3] == "wrap_with_autocast")) return read_wrapper(node);
  if (is_aten && kWithoutEffect.contains(path[3])) return;
  if (is_op && path[2] == "higher_order" && read_control(node, path[3])) return;
  if (path.size() == 4 && path[1] == "_functorch") return read_batching(node, path[3]);
  if (is_aten && (path[3] == "_assert_scalar" || (path[3].starts_with("sym_") && !resolve(path[3]).entry))) {
    return read_size_node(node);
  }
  if (!is_op && (is_size_function(path.back()) || is_number_function(path.back()))) return read_size_node(node);
  require(is_op && path.size() == 5, "");
  if (is_aten && (path[3] == "item" || path[3] == "_local_scalar_dense")) return read_item(node);
  const std::string name = path[2] == "aten" ? path[3] : path[2] + "." + path[3];
  require(resolve(name).entry != nullptr, "");
  read_operator(node, name, path[4]);
}

void BodyReader::read_item(const Json& node) {
  const Call call = make_call(node, "");
  require(!call.self_is_complex(), "a complex number cannot leave its tensor");
  bind_results(node.at("outputs"), {reshape(call.self(), {})});
}

// Numbers stay on the device: an integer as a counted size, and a float as a tensor.
void BodyReader::bind_result(const Json& serialized, const Values& values, size_t& next) {
  for (const std::string& name : names_in(serialized)) {
    if (serialized.contains("as_none") && next == values.size()) return;
    const Value value = values.at(next++);
    if (name.empty()) continue;
    if (const std::optional<TensorType> type = recorded_type(name)) {
      bind(name, Alias(sizes_.fitted(value, *type)));
    } else if (serialized.contains("as_sym_float")) {
      bind(name, Alias(value));
    } else if (serialized.contains("as_sym_bool")) {
      bind(name, add_count(value, 1));
    } else {
      const Json& recorded = body_.at("sym_int_values").at(name);
      const bool is_symbol = recorded.contains("as_expr") &&
                             recorded.at("as_expr").at("expr_str").get<std::string>().starts_with("Symbol(");
      const Expr symbol = is_symbol ? sizes_.read(recorded) : 0;
      const Expr count = add_count(value, {}, sizes_.range_of(symbol));
      sizes_.settle(symbol, count);
      bind(name, count);
    }
  }
}

void BodyReader::bind_results(const Json& serialized_list, const Values& values) {
  size_t next = 0;
  for (const Json& serialized : serialized_list) bind_result(serialized, values, next);
}

// as_strided addresses the whole storage, and not only the view that it is given. Returns the storage's name.
std::string BodyReader::widen_to_storage(Call& call, const std::string& argument) const {
  if (!bases_.contains(argument)) return argument;
  const std::string& base = bases_.at(argument);
  if (!call.has("storage_offset")) {
    std::erase_if(call.arguments, [](const Call::Named& given) { return given.name == "storage_offset"; });
    call.arguments.push_back({"storage_offset", call.first_argument_type.value().offset});
  }
  call.arguments[0].value = std::get<Alias>(binding(base)).read();
  call.first_argument_type = recorded_type(base);
  return base;
}

void BodyReader::read_wrapper(const Json& node) {
  const Json& inputs = node.at("inputs");
  auto operand =
      std::find_if(inputs.begin(), inputs.end(), [](const Json& in) { return in.at("arg").contains("as_graph"); });
  require(operand != inputs.end(), "it wraps no graph");
  const Json& body = operand->at("arg").at("as_graph").at("graph");
  BodyReader inner(body, graph_, sizes_, refusals_, claims_);
  inner.precision_ = precision_;
  if (node.at("target").get<std::string>().ends_with("wrap_with_autocast"))
    inner.precision_ = inputs.at(2).at("arg").value("as_bool", true) ? Origin::kByUse : Origin::kFloat;
  for (const Json& parameter : body.at("inputs")) {
    require(++operand != inputs.end(), "it has too few arguments");
    const std::string outer = names_in(operand->at("arg")).at(0);
    if (bindings_.contains(outer)) inner.bind(names_in(parameter).at(0), bindings_.at(outer));
  }
  inner.read_nodes();
  const std::vector<std::string> results = result_names(node);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].empty()) bind(results[i], inner.binding(names_in(body.at("outputs").at(i)).at(0)));
  }
}

void BodyReader::read_size_node(const Json& node) {
  const std::string target = node.at("target");
  const Call call = make_call(node, "");
  if (target.find("_assert_scalar") != std::string::npos) {
    const std::string message = call.text("assert_msg");
    // What is still unknown is where a view lies in memory, and means nothing here.
    if (!sizes_.is_assumption(message) && !is_unknown(call.size("self")))
      graph_.require_at_run_time(call.size("self"), message);
    return;
  }
  const std::string result = result_names(node).at(0);
  if (target.find("sym_size") != std::string::npos)
    return bind(result, call.self().size(call.axis("dim", call.first_argument_type.value().shape.size())));
  if (target.find("sym_numel") != std::string::npos)
    return bind(result, element_count(without_last(call.self().shape(), call.self_is_complex() ? 1 : 0)));
  if (target.starts_with("torch.ops.")) {
    require(body_.at("sym_int_values").contains(result), "");
    return bind(result, sizes_.read(body_.at("sym_int_values").at(result)));
  }
  if (std::ranges::any_of(call.arguments,
                          [](const Call::Named& given) { return std::holds_alternative<Value>(given.value); }) ||
      !is_size_function(target))
    return bind_results(node.at("outputs"), {apply_number_function(split(target, '.').back(), call)});
  std::vector<Expr> operands;
  for (const Call::Named& given : call.arguments) {
    const Call one{&graph_, "", {{"x", given.value}}};

    std::ranges::copy(std::holds_alternative<Scalar>(given.value) ? std::vector{one.number("x")} : one.sizes("x"),
                      std::back_inserter(operands));
  }
  bind(result, apply_size_function(target, operands));
}

void BodyReader::read_operator(const Json& node, const std::string& name, const std::string& overload) {
  const auto [real_form, plain_name, in_place, copies] = resolve(name);
  Call call = make_call(node, overload);
  for (const Call::Named& given : call.arguments) {
    const auto* size = std::get_if<Expr>(&given.value);
    require(size == nullptr || !is_unknown(*size), "its argument '{}' is a stride or an offset that depends on data",
            given.name);
  }
  const Operator entry = form_for(plain_name, *real_form, call);
  const auto name_of = [&](size_t argument) { return names_in(node.at("inputs").at(argument).at("arg")).at(0); };
  std::string first = call.first_argument_type ? name_of(0) : "";
  if (name == "as_strided" || name == "as_strided_" || name == "as_strided_copy") first = widen_to_storage(call, first);
  const bool has_out = call.has("out") && call.arguments.back().name == "out";
  if (has_out) call.ignore("out");
  if (precision_ == Origin::kByUse && follows_input(name)) graph_.current_origin.precision = Origin::kOfInput;
  const bool stores_elsewhere = (has_out || in_place) && !call.result().is_complex &&
                                (entry.family == "Elementwise" || entry.family == "Special functions");
  if (stores_elsewhere)
    call.results.at(0).value().dtype =
        natural_type(in_place ? name.substr(0, name.size() - (name.ends_with("__") ? 0 : 1)) : name, call);
  const Values values = entry.lower(call);
  const bool aliases = !copies && !has_out && shares_storage(entry.aliasing, call, values);
  if ((name == "to" || name == "_to_copy") && call.has("dtype") && overload != "dtype_layout" &&
      call.result_dtype() == DType::kF32 && values[0].dtype() == DType::kF32) {
    mark_as_read_in_float(values[0]);
  }
  for (const Call::Named& given : call.arguments) {
    require(given.read || given.value.index() == 0 || kPlacementArguments.contains(given.name),
            "its argument '{}' is not supported", given.name);
  }

  const std::vector<std::string> names = result_names(node);
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty()) continue;
    if (i >= values.size() || values[i].graph == nullptr) {
      bind(names[i], Omitted{name});
      continue;
    }
    const Value value =
        std::ranges::count(call.misrecorded, i) > 0 ? values[i] : sizes_.fitted(values[i], call.result(i));
    if (aliases) {
      const bool of_list = call.has("tensors");
      const size_t place =
          of_list ? std::ranges::find(call.arguments, "tensors", &Call::Named::name) - call.arguments.begin() : 0;
      const std::string viewed = of_list ? names_in(node.at("inputs").at(place).at("arg")).at(i) : first;
      const auto derive = [call, entry, i, of_list, place, shape = value.shape()](Value base) {
        Call again = call;
        if (of_list) {
          std::get<OptionalValues>(again.arguments[place].value).at(i) = base;
        } else {
          again.arguments[0].value = base;
        }
        // A write finds its elements by taking the same view of their offsets.
        again.results.at(i).value().dtype = base.dtype();
        return assume_shape(entry.lower(again).at(i), shape);
      };
      bind(names[i], std::get<Alias>(binding(viewed)).view(value, derive));
      bases_[names[i]] = bases_.contains(viewed) ? bases_.at(viewed) : viewed;
    } else if (in_place || has_out) {
      const std::string written = has_out ? name_of(call.arguments.size() - 1) : first;
      const Alias destination = std::get<Alias>(binding(written));
      const Value old = destination.read();
      require(element_count(old.shape()) != 0 || element_count(value.shape()) == 0, "it resizes its argument 'out'");
      destination.write(value);
      bind(names[i], destination);
      if (bases_.contains(written)) bases_[names[i]] = bases_.at(written);
    } else {
      bind(names[i], Alias(value));
    }
  }
}

}  // namespace ingot
