#include "codegen/user_kernels/plan_file/operand.h"

#include "codegen/support/text.h"
#include "codegen/user_kernels/plan_file/signature.h"

namespace ingot {
namespace {

using Kind = Operand::Kind;

Operand read_tensor(const Setting& named, const Scope& scope) {
  const auto found = scope.tensors.find(trimmed(named.text()));
  if (found == scope.tensors.end()) {
    std::vector<std::string> known;
    known.reserve(scope.tensors.size());
    for (const auto& entry : scope.tensors) known.push_back(entry.first);
    named.refuse("'{}' is not a tensor{}", excerpt(to_comment(named.text())), suggestion(named.text(), known));
  }
  const Scope::Tensor& tensor = found->second;
  return {.kind = tensor.is_absent ? Kind::kNull : Kind::kBuffer,
          .setting = &named,
          .name = found->first,
          .dtype = tensor.dtype,
          .buffer = tensor.buffer,
          .is_writable = tensor.is_writable,
          .shape = tensor.shape,
          .strides = dense_strides(tensor.shape)};
}

Operand read_plain(const Setting& setting, const Scope& scope) {
  const std::string text = trimmed(setting.expression());
  if (scope.tensors.contains(text)) return read_tensor(setting, scope);
  if (text == "null") return {.kind = Kind::kNull, .setting = &setting, .name = text};
  const auto found = scope.numbers.find(text);
  const Scope::Number number = found != scope.numbers.end() ? found->second : Scope::Number{scope.evaluate(setting)};
  const bool is_flag = setting.kind == Setting::Kind::kFlag;
  return {.kind = number.value ? Kind::kNumber : Kind::kHostInput,
          .setting = &setting,
          .name = text,
          .value = number.value.value_or(0),
          .dtype = is_flag ? DType::kBool : number.dtype,
          .buffer = number.host_input};
}

Operand read_typed(const Setting& table, const Scope& scope) {
  table.allow_keys("value type");
  Operand operand = read_plain(table.at("value"), scope);
  const std::string& type = table.at("type").text();
  operand.dtype = scope.types.contains(type) ? scope.types.at(type) : element_type_named(type);
  table.expect(operand.dtype.has_value(), "'{}' is not an element type", excerpt(to_comment(type)));
  table.expect(operand.kind == Kind::kNumber, "only a number or an expression can be given a type");
  return operand;
}

Operand read_pointer(const Setting& table, const Setting& named, const Scope& scope) {
  Operand operand = read_tensor(named, scope);
  if (const Setting* offset = table.find("offset")) operand.value = scope.integer(*offset);
  if (const Setting* access = table.find("access")) {
    access->expect(access->text() == "read" || access->text() == "write" || access->text() == "update",
                   "'access' must be \"read\", \"write\" or \"update\"");
    operand.access =
        access->text() == "read" ? Access::kRead : (access->text() == "write" ? Access::kWrite : Access::kReadWrite);
  }
  return operand;
}

std::vector<Expr> read_integers(const Setting& list, const Scope& scope) {
  std::vector<Expr> values;
  for (const Setting* item : list.items()) values.push_back(scope.integer(*item));
  return values;
}

Operand read_tensor_map(const Setting& table, const Scope& scope) {
  constexpr size_t kMostAxes = 5;
  table.allow_keys("tensor_map box swizzle fill shape strides offset access");
  Operand map = read_pointer(table, table.at("tensor_map"), scope);
  table.expect(map.kind == Kind::kBuffer, "'{}' is absent here, so it can have no tensor map", map.name);
  map.kind = Kind::kTensorMap;
  if (const Setting* shape = table.find("shape")) map.shape = read_integers(*shape, scope);
  map.strides = table.find("strides") != nullptr ? read_integers(table.at("strides"), scope) : dense_strides(map.shape);
  for (const Setting* size : table.at("box").items())
    map.box.push_back(static_cast<int>(scope.fixed(*size, 1, 1 << 20)));
  const size_t rank = map.shape.size();
  table.expect(rank >= 1 && rank <= kMostAxes, "a tensor map has 1 to {} axes, not {}", kMostAxes, rank);
  table.expect(map.box.size() == rank && map.strides.size() == rank,
               "'box' and 'strides' need one entry for each of the map's {} axes", rank);
  table.expect(map.strides.back() == 1, "a tensor map's last stride must be 1");
  if (const Setting* swizzle = table.find("swizzle"))
    map.swizzle_bytes = static_cast<int>(scope.fixed(*swizzle, 0, 128));
  if (const Setting* fill = table.find("fill")) {
    fill->expect(fill->text() == "zero" || fill->text() == "nan", "'fill' must be \"zero\" or \"nan\"");
    map.fill_with_nan = fill->text() == "nan";
  }
  return map;
}

Operand read_struct(const Setting& fields, const Scope& scope) {
  fields.expect(fields.is_list() || fields.is_table(), "'struct' must be a list or a table of fields");
  Operand whole{.kind = Kind::kStruct, .setting = &fields, .fields_are_named = fields.is_table()};
  for (const Setting& field : fields.children) whole.fields.push_back(read_operand(field, scope));
  return whole;
}

}  // namespace

std::string Operand::description() const {
  const std::string type = dtype ? fmt::format("{}", *dtype) : (value.is_real() ? "float" : "integer");
  switch (kind) {
    case Kind::kBuffer: return fmt::format("'{}', a tensor of {}", name, type);
    case Kind::kNull: return "a null pointer";
    case Kind::kStruct: return fmt::format("a struct of {} fields", fields.size());
    case Kind::kTensorMap: return fmt::format("a tensor map of '{}', a tensor of {}", name, type);
    default: return fmt::format("'{}', a number of type {}", excerpt(name), type);
  }
}

Operand read_operand(const Setting& setting, const Scope& scope) {
  if (setting.is_list()) return read_struct(setting, scope);
  if (!setting.is_table()) return read_plain(setting, scope);
  if (setting.find("tensor_map") != nullptr) return read_tensor_map(setting, scope);
  if (setting.find("value") != nullptr) return read_typed(setting, scope);
  if (const Setting* fields = setting.find("struct")) {
    setting.allow_keys("struct");
    return read_struct(*fields, scope);
  }
  setting.allow_keys(setting.find("tensor") != nullptr ? "tensor offset access" : "tensor tensor_map struct value");
  return read_pointer(setting, setting.at("tensor"), scope);
}

}  // namespace ingot
