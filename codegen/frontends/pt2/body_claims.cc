// Offers exported operators to the user's kernels, whether they are called directly or through auto_functionalized_v2.
#include <algorithm>

#include "codegen/frontends/pt2/body.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

constexpr std::string_view kBaseIndex = "_base_index";

// The part of `base` that auto_functionalized_v2 gives the operator as the argument whose keys start with `prefix`.
Alias written_part(const Alias& base, const Call& wrapper, const std::string& prefix) {
  std::function<Value(Value)> derive;
  if (wrapper.has(prefix + "_slice_dim")) {
    const size_t axis = wrapper.axis(prefix + "_slice_dim", base.read().rank());
    const Expr start = wrapper.size(prefix + "_slice_start");
    const Expr end = min(wrapper.size(prefix + "_slice_end"), base.read().size(axis));
    derive = [=](Value whole) { return slice(whole, axis, start, end - start); };
  } else if (wrapper.has(prefix + "_size")) {
    const Shape shape = wrapper.sizes(prefix + "_size");
    const std::vector<Expr> strides = wrapper.sizes(prefix + "_stride");
    require(strides.size() == shape.size(), "an argument's sizes and strides differ in number");
    const Index index = axis_variables(shape);
    Expr offset = wrapper.size(prefix + "_storage_offset");
    for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset + index[axis] * strides[axis];
    derive = [=](Value whole) { return view(whole, shape, unflatten(offset, whole.shape())); };
  }
  return derive ? base.view(derive(base.read()), derive) : base;
}

std::vector<std::string> all_names(const Json& serialized_list) {
  std::vector<std::string> names;
  for (const Json& entry : serialized_list) std::ranges::copy(names_in(entry), std::back_inserter(names));
  return names;
}

const Json& serialized_argument(const Json& node, const std::string& name) {
  for (const Json& input : node.at("inputs")) {
    if (input.at("name") == name) return input.at("arg");
  }
  fail("it has no argument '{}'", name);
}

}  // namespace

bool BodyReader::read_claimed(const Json& node) {
  const bool wrapped = node.at("target").get<std::string>().ends_with(".auto_functionalized_v2");
  const std::string target = wrapped ? node.at("inputs").at(0).at("arg").at("as_operator") : node.at("target");
  const std::vector<std::string> path = split(target, '.');
  if (path.size() != 5 || path[0] != "torch" || path[1] != "ops") return false;
  const std::string name = path[2] + "::" + path[3];
  const bool is_built_in =
      path[2] == "aten" || path[2] == "prims" || OperatorTable::instance().entries().contains(path[2] + "." + path[3]);
  if (claims_ == nullptr || !claims_->implements(name)) {
    require(is_built_in, "to run the custom operator {}, pass --kernels with a plan that implements it", name);
    return false;
  }
  if (wrapped) {
    read_functionalized(node, name, path[4]);
    return true;
  }
  const Call call = make_call(node, path[4]);
  const std::optional<Claim> claim = claims_->offer(name, call);
  require(claim || is_built_in, "{}", claims_->reason());
  if (!claim) return false;
  const auto alias_of = [&](const std::string& argument) {
    return std::get<Alias>(binding(names_in(serialized_argument(node, argument)).at(0)));
  };
  for (const auto& [argument, value] : claim->written) alias_of(argument).write(value);
  const std::vector<std::string> results = all_names(node.at("outputs"));
  for (size_t i = 0; i < claim->results.size(); ++i)
    bind(results.at(i), Alias(sizes_.fitted(claim->results[i], call.result(i))));
  return true;
}

// The wrapper returns the operator's results, then a written copy of each tensor in _all_bases.
void BodyReader::read_functionalized(const Json& node, const std::string& name, const std::string& overload) {
  Json operands = node;
  operands.at("inputs").erase(0);
  const Call wrapper = make_call(operands, overload);
  const std::vector<std::string> base_names = names_in(serialized_argument(node, "_all_bases"));
  std::vector<Alias> bases;
  if (std::holds_alternative<OptionalValues>(wrapper.at("_all_bases"))) {
    for (const Value& base : wrapper.tensors("_all_bases")) bases.emplace_back(base);
  }
  const std::vector<std::string> results = all_names(node.at("outputs"));
  require(results.size() >= bases.size(), "it has too few results");

  Call call{&graph_, overload, {}, wrapper.results};
  call.results.resize(results.size() - bases.size());
  std::map<std::string, Alias> written;
  for (const Call::Named& given : wrapper.arguments) {
    if (!given.name.starts_with('_')) call.arguments.push_back(given);
    if (!given.name.starts_with('_') || !given.name.ends_with(kBaseIndex) || !wrapper.has(given.name)) continue;
    const std::string prefix = given.name.substr(0, given.name.size() - kBaseIndex.size());
    const auto base = static_cast<size_t>(wrapper.integer(given.name));
    require(base < bases.size(), "it writes a tensor that it is not given");
    const std::optional<TensorType> type = recorded_type(base_names.at(base));
    require(!wrapper.has(prefix + "_size") || (type && type->is_contiguous() && type->offset == 0),
            "it writes through a view of a tensor that is not contiguous");
    const Alias part = written_part(bases[base], wrapper, prefix);
    written.emplace(prefix.substr(1), part);
    call.arguments.push_back({prefix.substr(1), part.read()});
  }

  const std::optional<Claim> claim = claims_->offer(name, call);
  if (!claim) fail("{}", claims_->reason());
  for (const auto& [argument, part] : written) {
    require(claim->written.contains(argument), "{} writes '{}', so its plan must list that under [inout]", name,
            argument);
    part.write(claim->written.at(argument));
  }
  require(claim->written.size() == written.size(), "its plan's [inout] lists an argument that {} does not write", name);
  for (size_t i = 0; i < claim->results.size(); ++i)
    bind(results.at(i), Alias(sizes_.fitted(claim->results[i], call.result(i))));
  for (size_t i = 0; i < bases.size(); ++i) bind(results[call.results.size() + i], bases[i]);
}

}  // namespace ingot
