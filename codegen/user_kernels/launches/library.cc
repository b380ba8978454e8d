#include "codegen/user_kernels/launches/library.h"

#include <algorithm>

#include "codegen/support/tensor_files.h"
#include "codegen/support/text.h"
#include "codegen/user_kernels/launches/steps.h"
#include "codegen/user_kernels/plan_file/signature.h"

namespace ingot {
namespace {

// A size keeps its name in the generated C++, unless that could be a keyword, a macro or one of that code's own names.
std::string cpp_name(const std::string& name) {
  static const std::vector<std::string> kTaken = split(
      "and asm auto bitand bitor bool break case catch char class compl concept const continue default delete do "
      "double else "
      "enum errno explicit export extern false float for friend goto if inline int integer linux long mutable "
      "namespace new "
      "noexcept not nullptr operator or private protected public register requires return run scalar shapes short "
      "signed "
      "sizeof sizes static std struct structure switch template this throw true try typedef typeid typename union unix "
      "unsigned using virtual void volatile while xor alignas alignof constexpr decltype stdin stdout stderr",
      ' ');
  const bool is_word = std::ranges::all_of(name, [](char c) { return c >= 'a' && c <= 'z'; });
  return name.size() == 1 || (is_word && std::ranges::count(kTaken, name) == 0) ? name : "s_" + name + "_";
}

class LibraryDeclarer {
 public:
  LibraryDeclarer(const PlanFile& file, Plan& plan) : file_(file), scope_(file), plan_(plan) {}

  Scope run(const NamedTensors& weights) {
    for (const Setting& choices : file_.root.entries("types"))
      scope_.types[choices.key] = element_type_named(choices.items()[0]->text()).value_or(DType::kF32);
    for (const Declaration* declared : file_.in(Section::kWeights)) add_weight(*declared, weights.at(declared->name()));
    const std::vector<const Declaration*> inputs = declare_sizes();
    for (const Declaration* declared : inputs) add_input(*declared);
    int position = 0;
    for (const Declaration* declared : file_.in(Section::kOutputs)) add_tensor(*declared, Role::kOutput, position++);
    for (const Declaration* declared : file_.in(Section::kInout)) {
      const int input = plan_.buffers[scope_.tensors.at(declared->name()).buffer].position;
      add_tensor(*declared, Role::kOutput, position++).in_place_of = input;
    }
    file_.root.expect(position > 0, "the plan has no [outputs] or [inout]");
    for (const Declaration* declared : file_.in(Section::kState)) {
      declared->setting.expect(static_sizes(add_tensor(*declared, Role::kState).shape).has_value(),
                               "the state '{}' must have a fixed shape", declared->name());
    }
    for (const Declaration* declared : file_.in(Section::kWeights)) check_weight(*declared);
    for (const Setting* condition : file_.root.items("when")) add_condition(*condition);
    return std::move(scope_);
  }

 private:
  // A name that is a whole axis of a weight is that fixed number.
  void add_weight(const Declaration& declared, const Tensor& tensor) {
    const Shape shape = to_shape(tensor.shape);
    scope_.tensors[declared.name()] = {tensor.dtype, shape,
                                       plan_.add_buffer({declared.name(), Role::kWeight, tensor.dtype, shape})};
    for (size_t axis = 0; declared.shape && axis < std::min(declared.shape->size(), shape.size()); ++axis) {
      if (scope_.is_new_name((*declared.shape)[axis])) scope_.numbers[(*declared.shape)[axis]] = {shape[axis]};
    }
  }

  void check_weight(const Declaration& declared) const {
    if (!declared.shape) return;
    const Scope::Tensor& found = scope_.tensors.at(declared.name());
    declared.setting.expect(found.dtype == scope_.dtype_of(declared) && found.shape == scope_.shape_of(declared),
                            "the weight '{}' is {}[{}] in its file, but {}[{}] here", declared.name(), found.dtype,
                            join(found.shape), scope_.dtype_of(declared), excerpt(join(scope_.shape_of(declared))));
  }

  void add_size(const std::string& name, int input, int axis) {
    constexpr int64_t kUsualExample = 256;
    const Setting* sizes = file_.root.find("sizes");
    const Setting* bounds = sizes != nullptr ? sizes->find(name) : nullptr;
    const auto bound = [&](const char* key, int64_t fallback, Range within) {
      return bounds != nullptr && bounds->find(key) != nullptr ? scope_.fixed(bounds->at(key), within.low, within.high)
                                                               : fallback;
    };
    Range range{axis < 0 ? -Range::kUnbounded : 0, Range::kUnbounded};
    range.low = bound("min", range.low, range);
    range.high = bound("max", range.high, range);
    if (bounds != nullptr)
      bounds->expect(range.low < range.high, "'{}' can only be {}; write that number in its place", name, range.low);
    const Expr symbol = Expr::size(cpp_name(name), range);
    plan_.sizes.push_back(
        {symbol, bound("example", std::clamp(kUsualExample, range.low, range.high), range), input, axis});
    scope_.numbers[name] = {symbol};
    size_names_.push_back(name);
  }

  // Returns the library's inputs, in order.
  std::vector<const Declaration*> declare_sizes() {
    std::vector<const Declaration*> inputs;
    for (const Declaration& declared : file_.declarations) {
      if (declared.section > Section::kScalars) break;
      const int position = static_cast<int>(inputs.size());
      if (const Setting* fixed = declared.setting.find("equals")) {
        if (fixed->kind != Setting::Kind::kText) scope_.numbers[declared.name()] = {scope_.evaluate(*fixed)};
      } else if (declared.is_tensor()) {
        int axis = 0;
        for (const std::string& size : declared.axes()) {
          if (scope_.is_new_name(size)) add_size(size, position, axis);
          ++axis;
        }
        inputs.push_back(&declared);
      } else if (!declared.shape) {
        if (scope_.dtype_of(declared) == DType::kI64) add_size(declared.name(), position, -1);
        inputs.push_back(&declared);
      }
    }
    for (const Setting& bounds : file_.root.entries("sizes")) {
      bounds.expect(std::ranges::count(size_names_, bounds.key) > 0, "'{}' is not a size of an input{}",
                    to_comment(bounds.key), suggestion(bounds.key, size_names_));
    }
    return inputs;
  }

  void add_input(const Declaration& declared) {
    const int position = input_count_++;
    if (declared.is_tensor()) {
      add_tensor(declared, Role::kInput, position);
      return;
    }
    Scope::Number& number = scope_.numbers[declared.name()];
    number.dtype = scope_.dtype_of(declared);
    number.host_input = plan_.add_buffer({.name = declared.name(),
                                          .role = Role::kInput,
                                          .dtype = scope_.dtype_of(declared),
                                          .position = position,
                                          .on_host = true});
  }

  Buffer& add_tensor(const Declaration& declared, Role role, int position = -1) {
    const DType dtype = scope_.dtype_of(declared);
    const Shape shape = scope_.shape_of(declared);
    const BufferId buffer = plan_.add_buffer({declared.name(), role, dtype, shape, position});
    scope_.tensors[declared.name()] = {dtype, shape, buffer, role != Role::kInput};
    return plan_.buffers[buffer];
  }

  void add_condition(const Setting& setting) {
    const Expr condition = scope_.truth(setting);
    setting.expect(condition != 0, "\"{}\" can never hold", excerpt(setting.value));
    if (condition != 1) plan_.requirements.push_back({condition, "the plan requires " + excerpt(setting.value)});
    scope_.assumptions.push_back(condition);
  }

  const PlanFile& file_;
  Scope scope_;
  Plan& plan_;
  std::vector<std::string> size_names_;
  int input_count_ = 0;
};

}  // namespace

NamedTensors read_plan_weights(const PlanFile& file) {
  NamedTensors weights;
  std::map<Path, NamedTensors> files;
  for (const Declaration* declared : file.in(Section::kWeights)) {
    const Setting& entry = declared->setting;
    const Path path = file.existing_path(entry.at("file"));
    if (!files.contains(path)) files[path] = entry.blame([&] { return read_tensors(path, ForeignTypes::kRefuse); });
    const std::string name = entry.find("tensor") != nullptr ? entry.at("tensor").text() : entry.key;
    if (!files[path].contains(name)) {
      std::vector<std::string> names;
      for (const auto& stored : files[path]) names.push_back(stored.first);
      entry.refuse("{} has no tensor '{}'{}", path.string(), to_comment(name), suggestion(name, names));
    }
    weights[entry.key] = files[path].at(name);
  }
  return weights;
}

Scope declare_library(const PlanFile& file, const NamedTensors& weights, Plan& plan) {
  return LibraryDeclarer(file, plan).run(weights);
}

Plan lower_library(const PlanFile& file, const NamedTensors& weights, const Target& target, Toolbox& toolbox) {
  Plan plan{.target = target};
  const Scope scope = declare_library(file, weights, plan);
  const std::vector<const Buffer*> inputs = plan.buffers_in_role(Role::kInput);
  for (const Declaration* declared : file.in(Section::kInout)) {
    const BufferId output = scope.tensors.at(declared->name()).buffer;
    const auto input = static_cast<BufferId>(inputs.at(plan.buffers[output].in_place_of) - plan.buffers.data());
    plan.launches.emplace_back(copy_launch(plan, input, output)).layer = declared->name();
  }
  add_steps(scope, "", toolbox, plan);
  plan_memory(plan);
  verify(plan);
  return plan;
}

}  // namespace ingot
