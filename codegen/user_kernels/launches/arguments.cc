#include "codegen/user_kernels/launches/arguments.h"

#include <algorithm>

#include "codegen/support/text.h"

namespace ingot {
namespace {

class ArgumentChecker {
 public:
  ArgumentChecker(const std::string& kernel, const Plan& plan) : kernel_(kernel), plan_(plan) {}

  void add(const Parameter& parameter, const Operand& operand, size_t position) {
    const Pair pair{parameter, operand, parameter.name.empty() ? std::to_string(position + 1) : parameter.name};
    switch (parameter.kind) {
      case Parameter::Kind::kTensorMap: checked.arguments.emplace_back(tensor_map(pair)); break;
      case Parameter::Kind::kStruct: {
        argument::Struct whole{parameter.bytes, {}};
        add_fields(pair, 0, whole);
        checked.arguments.emplace_back(std::move(whole));
        break;
      }
      default: std::visit([&](const auto& value) { checked.arguments.emplace_back(value); }, leaf(pair));
    }
  }

  CheckedArguments checked;

 private:
  using Leaf = decltype(argument::Struct::Field::value);

  struct Pair {
    const Parameter& parameter;
    const Operand& operand;
    std::string path;
  };

  void expect(bool fits, const Pair& pair, const std::string& advice = "") const {
    pair.operand.setting->expect(fits, "parameter '{}' of {} is {}, but the plan gives {}{}", pair.path, kernel_,
                                 pair.parameter.spelling, pair.operand.description(), advice);
  }

  void oblige(Expr condition, const Pair& pair, const std::string& need) {
    checked.obligations.push_back(
        {condition, pair.operand.setting, fmt::format("parameter '{}' of {} needs {}", pair.path, kernel_, need)});
  }

  Leaf leaf(const Pair& pair) {
    if (pair.parameter.kind == Parameter::Kind::kPointer) return pointer(pair);
    expect(pair.parameter.kind == Parameter::Kind::kNumber, pair,
           "; Ingot cannot fill in that type, so give the kernel a `signature` that spells it out");
    return number(pair);
  }

  Leaf number(const Pair& pair) {
    const auto& [parameter, operand, path] = pair;
    const DType wanted = parameter.dtype.value_or(DType::kI64);
    if (operand.kind == Operand::Kind::kHostInput) {
      expect(operand.dtype == wanted, pair);
      return argument::HostInput{operand.buffer};
    }
    expect(operand.kind == Operand::Kind::kNumber, pair);
    const bool is_real = operand.value.is_real() || (operand.dtype && is_float(*operand.dtype));
    expect(is_float(wanted) ? operand.dtype.value_or(wanted) == wanted : !is_real, pair);
    if (is_float(wanted)) return argument::Number{operand.value, wanted};
    const int bits = wanted == DType::kBool ? 1 : std::min(8 * parameter.bytes - (parameter.is_unsigned ? 0 : 1), 63);
    const auto most = static_cast<int64_t>((uint64_t{1} << bits) - 1);
    const int64_t fixed = operand.value.constant().value_or(0);
    expect(fixed <= most && fixed >= (parameter.is_unsigned ? 0 : -most - 1), pair, ", which does not fit");
    if (parameter.multiple_of > 1)
      oblige(equal(mod(operand.value, parameter.multiple_of), 0), pair,
             fmt::format("a multiple of {}", parameter.multiple_of));
    return argument::Number{operand.value, wanted, parameter.is_unsigned};
  }

  Access access_of(const Pair& pair) const {
    const Buffer& buffer = plan_.buffers[pair.operand.buffer];
    const bool is_read_only = !pair.operand.is_writable;
    const Parameter::Use use = pair.parameter.use;
    const bool reads = use == Parameter::Use::kReads || (use == Parameter::Use::kUnknown && is_read_only);
    const Access access = pair.operand.access.value_or(reads ? Access::kRead : Access::kWrite);
    expect(access == Access::kRead || !is_read_only, pair,
           fmt::format(
               " that is {}, and the kernel can write through that parameter; make it const, list the tensor under "
               "[inout], or say {{ tensor = \"{}\", access = \"read\" }}",
               buffer.role == Role::kWeight ? "a weight" : "an input", pair.operand.name));
    return access;
  }

  // Returns the offset in bytes.
  Expr align(const Pair& pair, int alignment) {
    const Buffer& buffer = plan_.buffers[pair.operand.buffer];
    const Expr offset = pair.operand.value * byte_size(buffer.dtype);
    expect(pair.parameter.dtype.value_or(buffer.dtype) == buffer.dtype, pair);
    checked.alignments.emplace_back(pair.operand.buffer, alignment);
    oblige(equal(mod(offset, alignment), 0), pair, fmt::format("an address that is a multiple of {}", alignment));
    oblige(both(at_least(offset, 0), at_least(buffer.bytes(), offset)), pair,
           fmt::format("an offset that is within '{}'", pair.operand.name));
    return offset;
  }

  Leaf pointer(const Pair& pair) {
    if (pair.operand.kind == Operand::Kind::kNull) return argument::Number{0, DType::kI64};
    expect(pair.operand.kind == Operand::Kind::kBuffer, pair);
    const Expr offset = align(pair, pair.parameter.multiple_of);
    if (pair.parameter.has_32_bit_offsets)
      oblige(at_least(INT32_MAX, plan_.buffers[pair.operand.buffer].bytes()), pair, "a tensor of less than 2 GiB");
    return argument::Pointer{pair.operand.buffer, access_of(pair), offset};
  }

  argument::TensorMap tensor_map(const Pair& pair) {
    const Operand& given = pair.operand;
    expect(given.kind == Operand::Kind::kTensorMap, pair, "; write { tensor_map = \"NAME\", box = [...] }");
    align(pair, 16);
    check_box(pair);
    const Buffer& buffer = plan_.buffers[given.buffer];
    Expr last = given.value;
    for (size_t axis = 0; axis < given.shape.size(); ++axis) {
      last = last + (given.shape[axis] - 1) * given.strides[axis];
      if (axis + 1 < given.shape.size())
        oblige(equal(mod(given.strides[axis] * byte_size(buffer.dtype), 16), 0), pair,
               "strides that are multiples of 16 bytes");
    }
    oblige(less(last, element_count(buffer.shape)), pair, fmt::format("a map that is within '{}'", given.name));
    return {.buffer = given.buffer,
            .start = given.value,
            .sizes = {given.shape.rbegin(), given.shape.rend()},
            .strides = {given.strides.rbegin() + 1, given.strides.rend()},
            .box = {given.box.rbegin(), given.box.rend()},
            .swizzle_bytes = given.swizzle_bytes,
            .access = access_of(pair),
            .fill_with_nan = given.fill_with_nan};
  }

  void check_box(const Pair& pair) const {
    const Operand& map = pair.operand;
    const DType dtype = plan_.buffers[map.buffer].dtype;
    const int row = map.box.back() * byte_size(dtype);
    const int swizzle = map.swizzle_bytes;
    map.setting->expect(std::ranges::max(map.box) <= 256,
                        "a tensor map's box may have at most 256 elements on each axis");
    map.setting->expect(row % 16 == 0, "the box has rows of {} bytes, expected a multiple of 16", row);
    map.setting->expect(swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128,
                        "'swizzle' must be 0, 32, 64 or 128 bytes");
    map.setting->expect(swizzle == 0 || row <= swizzle, "the box has rows of {} bytes, wider than its swizzle of {}",
                        row, swizzle);
    map.setting->expect(!map.fill_with_nan || is_float(dtype), "a map of integers cannot be filled with NaN");
  }

  Operand as_accessor(const Pair& pair) const {
    const Operand& tensor = pair.operand;
    const size_t rank = pair.parameter.fields[1].fields.size();
    expect(tensor.shape.size() == rank && tensor.value == 0, pair,
           fmt::format("; it takes a whole tensor of rank {}", rank));
    Operand accessor{.kind = Operand::Kind::kStruct, .setting = tensor.setting, .fields = {tensor}};
    for (const std::vector<Expr>* numbers : {&tensor.shape, &tensor.strides}) {
      Operand& list = accessor.fields.emplace_back(Operand{.kind = Operand::Kind::kStruct, .setting = tensor.setting});
      for (const Expr& number : *numbers)
        list.fields.push_back({.setting = tensor.setting, .name = format_as(number), .value = number});
    }
    return accessor;
  }

  void add_fields(const Pair& pair, int start, argument::Struct& whole) {
    const auto& [parameter, operand, path] = pair;
    if (parameter.is_accessor && operand.kind == Operand::Kind::kBuffer)
      return add_fields({parameter, as_accessor(pair), path}, start, whole);
    expect(operand.kind == Operand::Kind::kStruct && operand.fields.size() == parameter.fields.size(), pair,
           fmt::format("; it has {} bytes, with the fields [{}]", parameter.bytes, describe(parameter.fields)));
    if (operand.fields_are_named)
      operand.setting->allow_keys(join(parameter.fields, " ", [](const Parameter& field) { return field.name; }));
    for (size_t i = 0; i < parameter.fields.size(); ++i) {
      const Parameter& field = parameter.fields[i];
      const size_t given =
          operand.fields_are_named ? &operand.setting->at(field.name) - operand.setting->children.data() : i;
      const Pair inner{field, operand.fields[given],
                       path + "." + (field.name.empty() ? std::to_string(i + 1) : field.name)};
      expect(field.kind != Parameter::Kind::kTensorMap, inner, "; a tensor map must be a parameter of its own");
      if (field.kind == Parameter::Kind::kStruct) {
        add_fields(inner, start + field.offset, whole);
      } else {
        whole.fields.push_back({start + field.offset, leaf(inner)});
      }
    }
  }

  const std::string& kernel_;
  const Plan& plan_;
};

}  // namespace

CheckedArguments check_arguments(const Setting& launch, const std::string& kernel, const Signature& signature,
                                 const std::vector<Operand>& operands, const Plan& plan) {
  if (signature.size() != operands.size()) {
    const Setting& where = launch.find("args") != nullptr ? launch.at("args") : launch;
    const bool is_short = operands.size() < signature.size();
    where.refuse("{}({}) takes {} arguments, but the plan gives {}; {}", kernel, describe(signature), signature.size(),
                 operands.size(),
                 is_short ? fmt::format("there is none for '{}'", describe({signature[operands.size()]}))
                          : fmt::format("there is no parameter for {}", operands[signature.size()].description()));
  }
  ArgumentChecker checker(kernel, plan);
  for (size_t i = 0; i < signature.size(); ++i) checker.add(signature[i], operands[i], i);
  return std::move(checker.checked);
}

}  // namespace ingot
