#include "codegen/user_kernels/operators/match.h"

#include <algorithm>

#include "codegen/support/text.h"
#include "codegen/user_kernels/plan_file/signature.h"

namespace ingot {
namespace {

struct Declined {
  std::string reason;
};

class Matcher {
 public:
  Matcher(const PlanFile& file, const Call& call, bool may_check_later)
      : file_(file), call_(call), may_check_later_(may_check_later), match_{Scope(file)} {}

  Match run() {
    want(file_.overload.empty() || file_.overload == call_.overload, file_.root.at("implements"),
         "the model uses the overload '{}'", call_.overload);
    for (const Call::Named& given : call_.arguments) check_known(given);
    for (const Declaration& declared : file_.declarations) {
      if (declared.section <= Section::kInout) bind_operand(declared);
      if (declared.section == Section::kScalars) bind_scalar(declared);
    }
    bind_results();
    for (const Equation& equation : equations_) {
      const Expr own = scope().integer(equation.text, *equation.where);
      hold(provably_equal(own, equation.actual) ? 1 : equal(own, equation.actual), *equation.where,
           fmt::format("{}, where {} is {}", equation.complaint, equation.text, own));
    }
    for (const Setting* condition : file_.root.items("when")) {
      hold(scope().truth(*condition), *condition,
           fmt::format("\"{}\" does not hold, with {}", excerpt(condition->value), describe_sizes()));
    }
    return std::move(match_);
  }

 private:
  // An axis that is an expression, or a name that has its value already.
  struct Equation {
    std::string text;
    Expr actual;
    const Setting* where;
    std::string complaint;
  };

  Scope& scope() { return match_.scope; }

  template <class... Args>
  static void want(bool condition, const Setting& where, fmt::format_string<Args...> reason, Args&&... args) {
    if (!condition)
      throw Declined{fmt::format("{}: {}", Path(where.place()).filename().string(),
                                 fmt::format(reason, std::forward<Args>(args)...))};
  }

  void hold(Expr condition, const Setting& where, const std::string& complaint) {
    if (condition == 1) return;
    const bool holds_at_export = example_value(condition, call_.graph().sizes) != 0;
    want(holds_at_export, where, "{}", complaint);
    want(may_check_later_, where, "at some of the model's sizes {}", complaint);
    match_.requirements.push_back({condition, fmt::format("for {}, {}", file_.implements, complaint)});
    scope().assumptions.push_back(condition);
  }

  std::string describe_sizes() {
    return join(scope().numbers, ", ",
                [](const auto& entry) { return fmt::format("{} = {}", entry.first, entry.second.value.value_or(0)); });
  }

  void check_known(const Call::Named& given) const {
    const Declaration* declared = file_.find(given.name);
    const auto is_named = [&](const Setting* ignored) { return ignored->text() == given.name; };
    const bool is_known = (declared != nullptr && declared->section <= Section::kScalars) ||
                          std::ranges::any_of(file_.root.items("ignore"), is_named);
    want(is_known || given.value.index() == 0, file_.root.at("implements"),
         "the model passes '{}', which the plan neither declares nor lists in `ignore`", given.name);
  }

  void unify(const Declaration& declared, const Shape& actual, const std::string& complaint) {
    const std::vector<std::string> axes = declared.axes();
    want(axes.size() == actual.size(), declared.setting, "{}{}", complaint,
         declared.is_tensor() && !axes.empty() ? "; a first axis written with * takes any number of leading axes" : "");
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (scope().is_new_name(axes[axis])) {
        scope().numbers[axes[axis]] = {actual[axis]};
      } else {
        equations_.push_back({axes[axis], actual[axis], &declared.setting, complaint});
      }
    }
  }

  void bind_type(const Declaration& declared, DType dtype, const std::string& complaint) {
    for (const Setting& choices : file_.root.entries("types")) {
      if (choices.key != declared.type || scope().types.contains(declared.type)) continue;
      const auto is_own = [&](const Setting* choice) { return element_type_named(choice->text()) == dtype; };
      want(std::ranges::any_of(choices.items(), is_own), choices, "{}, and {} cannot be {}", complaint, choices.key,
           dtype);
      scope().types[declared.type] = dtype;
    }
    want(scope().dtype_of(declared) == dtype, declared.setting, "{}", complaint);
  }

  void bind_tensor(const Declaration& declared, DType dtype, Shape shape) {
    const std::vector<std::string> axes = declared.axes();
    const std::string complaint = fmt::format("'{}' is {}, but the plan has {}[{}]", declared.name(),
                                              describe_type(dtype, shape), declared.type, join(axes));
    bind_type(declared, dtype, complaint);
    if (declared.folds && shape.size() + 1 >= axes.size()) {
      const auto kept = shape.end() - std::ssize(axes) + 1;
      const Shape leading(shape.begin(), kept);
      // Equal products are not enough: [2, 3] and [3, 2] do not pair their rows.
      const Shape& first = folded_.emplace(axes[0], leading).first->second;
      want(first == leading, declared.setting, "{}, where *{} is [{}]", complaint, axes[0], join(first));
      shape.erase(shape.begin(), kept);
      shape.insert(shape.begin(), element_count(leading));
    }
    unify(declared, shape, complaint);
    scope().tensors[declared.name()] = {dtype, shape, -1, declared.section != Section::kInputs};
  }

  void bind_operand(const Declaration& declared) {
    if (!call_.has(declared.name())) {
      want(declared.setting.flag("optional"), declared.setting,
           "the model passes no '{}', and the plan does not say optional = true", declared.name());
      scope().tensors[declared.name()] = {.dtype = DType::kF32, .is_absent = true};
      return;
    }
    const auto* tensor = std::get_if<Value>(&call_.at(declared.name()));
    want(tensor != nullptr && !call_.is_complex(declared.name()), declared.setting, "'{}' is not a real tensor",
         declared.name());
    bind_tensor(declared, tensor->dtype(), tensor->shape());
    match_.operands.push_back(*tensor);
    match_.operand_names.push_back(declared.name());
  }

  // Axes are compared counting from the end, which folding leaves alone.
  void check_equal(const Declaration& declared, Expr value, const Setting& wanted) {
    Expr own = scope().evaluate(wanted);
    if ((declared.name() == "dim" || declared.name() == "axis") && !match_.operands.empty()) {
      const auto from_end = [](Expr axis, size_t rank) {
        return axis.range().low >= 0 ? axis - static_cast<int64_t>(rank) : axis;
      };
      value = from_end(value, match_.operands[0].rank());
      own = from_end(own, scope().tensors.at(match_.operand_names[0]).shape.size());
      const bool is_folded =
          file_.find(match_.operand_names[0])->folds && own == -std::ssize(file_.find(match_.operand_names[0])->axes());
      want(!is_folded, wanted, "'{}' names the axis that is folded", declared.name());
    }
    want(value == own || (fixed_value(value) && fixed_value(value) == fixed_value(own)), wanted,
         "'{}' is {}, but the plan is for {}", declared.name(), value, wanted.value);
  }

  void bind_scalar(const Declaration& declared) {
    const std::string& name = declared.name();
    const Setting* fallback = declared.setting.find("default");
    const Setting* wanted = declared.setting.find("equals");
    // The export leaves out an argument that is at its default, and does not record what that is.
    want(call_.has(name) || fallback != nullptr, declared.setting,
         "the model leaves '{}' at its default, and the plan gives no `default`", name);
    const Argument given = call_.has(name) ? call_.at(name) : Argument{};
    const bool is_word = std::holds_alternative<std::string>(given) || std::holds_alternative<DType>(given);
    if (wanted != nullptr && (is_word || (given.index() == 0 && fallback->kind == Setting::Kind::kText))) {
      const auto* dtype = std::get_if<DType>(&given);
      const std::string word =
          dtype != nullptr ? std::string(format_as(*dtype)) : (is_word ? call_.text(name) : fallback->value);
      return want(word == wanted->value || (dtype != nullptr && element_type_named(wanted->value) == *dtype), *wanted,
                  "'{}' is {}, but the plan is for {}", name, word, wanted->value);
    }
    const bool is_number =
        given.index() == 0 || std::holds_alternative<Scalar>(given) || std::holds_alternative<Expr>(given);
    if (declared.shape) {
      want(given.index() != 0 && (is_number || std::holds_alternative<std::vector<Expr>>(given)), declared.setting,
           "'{}' is not a list of integers", name);
      return unify(
          declared, call_.sizes(name),
          fmt::format("'{}' is [{}], but the plan has [{}]", name, join(call_.sizes(name)), join(declared.axes())));
    }
    want(is_number, declared.setting, "'{}' is not a number", name);
    const Expr value = given.index() == 0 ? scope().evaluate(*fallback) : call_.size(name);
    if (wanted != nullptr) check_equal(declared, value, *wanted);
    const DType dtype =
        declared.type.empty() ? (value.is_real() ? DType::kF32 : DType::kI64) : scope().dtype_of(declared);
    want(is_float(dtype) || !value.is_real(), declared.setting, "'{}' is {}, which is not an integer", name, value);
    want(dtype != DType::kI64 || magnitude(value) < Range::kUnbounded || !value.constant(), declared.setting,
         "'{}' is past 2^62", name);
    scope().numbers[name] = {value, dtype};
  }

  // Where the export has a size that depends on data, the plan has its bound.
  Shape room_for(const Declaration& declared, Shape shape) {
    const Setting* count = declared.setting.find("count");
    const auto unknown = std::ranges::count_if(shape, is_unknown);
    want(unknown == (count != nullptr ? 1 : 0), declared.setting,
         "'{}' has {} sizes that depend on data; for one, declare its bound, and name the output that gets the size in "
         "`count`",
         declared.name(), unknown);
    if (count == nullptr || shape.size() != declared.axes().size()) return shape;
    const Declaration* holder = file_.find(count->text());
    count->expect(holder != nullptr && holder->section == Section::kOutputs && holder->axes().empty() &&
                      !is_float(scope().dtype_of(*holder)),
                  "`count` must name an output that is one integer, such as \"i32[]\"");
    scope().tensors[holder->name()] = {scope().dtype_of(*holder), {}, -1, true};
    const auto axis = std::ranges::find_if(shape, is_unknown) - shape.begin();
    shape[axis] = scope().integer(declared.axes()[axis], declared.setting);
    return shape;
  }

  void bind_declared_results() {
    for (const Declaration* output : file_.in(Section::kOutputs)) {
      Shape shape;
      for (const std::string& axis : output->axes()) shape.push_back(scope().integer(axis, output->setting));
      scope().tensors[output->name()] = {scope().dtype_of(*output), shape, -1, true};
      if (output->folds && folded_.contains(output->axes()[0])) {
        shape.erase(shape.begin());
        const Shape& leading = folded_.at(output->axes()[0]);
        shape.insert(shape.begin(), leading.begin(), leading.end());
      }
      want(output->setting.find("count") == nullptr, output->setting,
           "`count` needs a .pt2, which says what axis it is for");
      match_.results.push_back({scope().dtype_of(*output), shape});
    }
  }

  void bind_results() {
    std::vector<const Declaration*> outputs = file_.in(Section::kOutputs);
    std::erase_if(outputs, [&](const Declaration* output) { return file_.is_count(*output); });
    if (call_.is_positional) {
      want(call_.results.size() == outputs.size(), file_.root.at("implements"),
           "the node has {} outputs, but the plan has {}", call_.results.size(), outputs.size());
      return bind_declared_results();
    }
    const auto count = std::ranges::count_if(call_.results, [](const auto& type) { return type.has_value(); });
    want(count == std::ssize(outputs), file_.root.at("implements"),
         "the operator returns {} tensors, but the plan has {} [outputs]", count, outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      want(!call_.result(i).is_complex, outputs[i]->setting, "'{}' is complex", outputs[i]->name());
      bind_tensor(*outputs[i], call_.result(i).dtype, room_for(*outputs[i], call_.result(i).shape));
      match_.results.push_back(call_.result(i));
    }
  }

  const PlanFile& file_;
  const Call& call_;
  bool may_check_later_;
  Match match_;
  std::vector<Equation> equations_;
  std::map<std::string, Shape> folded_;
};

}  // namespace

std::variant<Match, std::string> match_call(const PlanFile& file, const Call& call, bool may_check_later) {
  Call named = call;
  const std::vector<const Declaration*> inputs = file.in(Section::kInputs);
  for (size_t i = 0; call.is_positional && i < std::min(inputs.size(), named.arguments.size()); ++i) {
    if (named.arguments[i].name == std::to_string(i)) named.arguments[i].name = inputs[i]->name();
  }
  try {
    return Matcher(file, named, may_check_later).run();
  } catch (const Declined& declined) {
    return declined.reason;
  }
}

}  // namespace ingot
