#include "codegen/user_kernels/plan_file/scope.h"

#include <algorithm>
#include <cmath>

#include "codegen/shape/parse.h"
#include "codegen/support/text.h"
#include "codegen/user_kernels/plan_file/signature.h"

namespace ingot {
namespace {

Expr tensor_property(const std::string& name, const Scope::Tensor& tensor, const std::string& property) {
  if (property == "given") return tensor.is_absent ? 0 : 1;
  require(!tensor.is_absent, "'{}' is absent here; test {}.given first", name, name);
  if (property == "numel") return element_count(tensor.shape);
  if (property == "itemsize") return byte_size(tensor.dtype);
  const std::vector<Expr> strides = dense_strides(tensor.shape);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (property == fmt::format("shape[{}]", axis)) return tensor.shape[axis];
    if (property == fmt::format("stride[{}]", axis)) return strides[axis];
  }
  fail("'{0}' is a tensor of rank {1}; its numbers are {0}.numel, .itemsize, .shape[i], .stride[i] and .given", name,
       strides.size());
}

}  // namespace

std::vector<Expr> dense_strides(const Shape& shape) {
  std::vector<Expr> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::optional<double> fixed_value(Expr value) {
  bool is_fixed = true;
  for_each_variable(value, [&](const Atom&) { is_fixed = false; });
  return is_fixed ? std::optional(evaluate_real(value, [](const Atom&) { return int64_t{0}; })) : std::nullopt;
}

bool Scope::is_new_name(const std::string& text) const {
  const Setting* lets = file_->root.find("let");
  return is_identifier(text) && !numbers.contains(text) && file_->find(text) == nullptr &&
         (lets == nullptr || lets->find(text) == nullptr);
}

Expr Scope::resolve(const std::string& name) const {
  if (const auto number = numbers.find(name); number != numbers.end()) {
    if (const std::optional<Expr> value = number->second.value) return *value;
    fail("'{}' can only be passed to a kernel as it is; only i64 scalars take part in expressions", name);
  }
  const size_t dot = name.find('.');
  if (const auto tensor = tensors.find(name.substr(0, dot)); tensor != tensors.end()) {
    return tensor_property(tensor->first, tensor->second, dot == std::string::npos ? "" : name.substr(dot + 1));
  }
  std::vector<std::string> known;
  for (const Setting& definition : file_->root.entries("let")) {
    if (definition.key == name) return resolve_let(definition);
    known.push_back(definition.key);
  }
  if (name == "inf" || name == "nan") return Expr::real(name == "inf" ? INFINITY : NAN);
  for (const auto& entry : numbers) known.push_back(entry.first);
  for (const auto& entry : tensors) known.push_back(entry.first);
  fail("'{}' is not a size, a scalar or a tensor{}", excerpt(name), suggestion(name, known));
}

Expr Scope::resolve_let(const Setting& definition) const {
  constexpr size_t kLongestChain = 16;
  if (const auto known = lets_.find(definition.key); known != lets_.end()) return known->second;
  definition.expect(unfinished_lets_.insert(definition.key).second, "'{}' is defined in terms of itself",
                    definition.key);
  definition.expect(unfinished_lets_.size() <= kLongestChain, "names in [let] may nest at most {} levels deep",
                    kLongestChain);
  const Expr value = evaluate(definition);
  unfinished_lets_.erase(definition.key);
  return lets_[definition.key] = value;
}

Expr Scope::evaluate(const std::string& text, const Setting& where) const {
  return where.blame([&] { return parse_expr(text, [&](const std::string& name) { return resolve(name); }); });
}

Expr Scope::integer(const std::string& text, const Setting& where) const {
  const Expr value = evaluate(text, where);
  where.expect(!value.is_real(), "\"{}\" must be an integer; divide with // or cdiv", excerpt(text));
  return value;
}

int64_t Scope::fixed(const Setting& setting, int64_t least, int64_t most) const {
  const std::optional<int64_t> value = integer(setting).constant();
  if (!value)
    setting.refuse("'{}' must be known at generation, but \"{}\" depends on a run's sizes", setting.key,
                   excerpt(setting.value));
  setting.expect(*value >= least && *value <= most, "'{}' has {}, expected {} to {}", setting.key, *value, least, most);
  return *value;
}

Expr Scope::truth(const Setting& condition) const { return apply_size_function("And", {1, evaluate(condition)}); }

Expr Scope::condition(const Setting& table) const {
  Expr all = 1;
  // A later condition may make sense only where the earlier ones hold.
  for (const Setting* each : table.items("when")) all = all == 0 ? all : both(all, truth(*each));
  return all;
}

bool Scope::divides(int64_t divisor, Expr value) const {
  constexpr int64_t kLargestFactor = 1024;
  Substitution multiples;
  for_each_variable(value, [&](const Atom& atom) {
    const Expr size = Expr::from_terms({{1, {&atom}}});
    for (int64_t factor = 2; factor <= kLargestFactor; factor *= 2) {
      if (std::ranges::count(assumptions, equal(mod(size, factor), 0)) > 0)
        multiples.insert_or_assign(atom.name, size * factor);
    }
  });
  return provably_divisible(substitute(value, multiples), divisor);
}

DType Scope::dtype_of(const Declaration& declared) const {
  if (types.contains(declared.type)) return types.at(declared.type);
  if (const std::optional<DType> dtype = element_type_named(declared.type)) return *dtype;
  declared.setting.refuse("nothing fixes the type {}; give it to an input", declared.type);
}

Shape Scope::shape_of(const Declaration& declared) const {
  // As the library counts them: an axis that may be empty counts as one.
  constexpr double kMostElements = 0x1p44;
  double least_elements = 1;
  Shape shape;
  for (const std::string& size : declared.axes()) {
    shape.push_back(integer(size, declared.setting));
    declared.setting.expect(shape.back().range().high >= 0, "'{}' has the negative size {}", declared.name(),
                            excerpt(format_as(shape.back())));
    least_elements *= static_cast<double>(std::max<int64_t>(shape.back().range().low, 1));
  }
  declared.setting.expect(least_elements <= kMostElements, "'{}' has {:.4g} elements or more, past the limit of 2^44",
                          declared.name(), least_elements);
  return shape;
}

std::string Scope::interpolate(const Setting& setting, const std::map<DType, std::string>& type_names) const {
  const auto spell = [&](DType dtype) {
    return type_names.contains(dtype) ? type_names.at(dtype) : std::string(cxx_type_name(dtype));
  };
  std::string text;
  std::string_view rest = setting.expression();
  for (size_t open = 0; (open = rest.find('{')) != std::string_view::npos;) {
    const size_t close = rest.find('}', open);
    setting.expect(close != std::string_view::npos, "a {{ in '{}' has no }}", setting.key);
    const Setting inner{.kind = Setting::Kind::kText,
                        .key = setting.key,
                        .value = trimmed(rest.substr(open + 1, close - open - 1)),
                        .file = setting.file,
                        .line = setting.line};
    text += rest.substr(0, open);
    text +=
        types.contains(inner.value) ? spell(types.at(inner.value)) : std::to_string(fixed(inner, INT64_MIN, INT64_MAX));
    rest.remove_prefix(close + 1);
  }
  return text.append(rest);
}

}  // namespace ingot
