#include "codegen/user_kernels/plan_file/signature.h"

#include <algorithm>

#include "codegen/support/text.h"
#include "codegen/user_kernels/plan_file/plan_file.h"

namespace ingot {
namespace {

using Kind = Parameter::Kind;

struct NumberNames {
  DType dtype;
  bool is_unsigned;
  const char* names;
};

// The first name of a signed type is CUDA's.
constexpr NumberNames kNumbers[] = {
    {DType::kBool, true, "bool,i1,u1"},
    {DType::kU8, true, "unsigned char,uint8_t"},
    {DType::kI8, false, "signed char,char,int8_t"},
    {DType::kI16, false, "short,int16_t"},
    {DType::kI32, false, "int,int32_t"},
    {DType::kI64, false, "long long,long,int64_t,ptrdiff_t"},
    {DType::kI16, true, "u16,unsigned short,uint16_t"},
    {DType::kI32, true, "u32,unsigned,unsigned int,uint32_t"},
    {DType::kI64, true, "u64,unsigned long,unsigned long long,uint64_t,size_t"},
    {DType::kF16, false, "__half,half,fp16,_Float16,cutlass::half_t,c10::Half"},
    {DType::kBF16, false,
     "__nv_bfloat16,nv_bfloat16,__hip_bfloat16,hip_bfloat16,__bf16,cutlass::bfloat16_t,c10::BFloat16"},
    {DType::kF32, false, "float,fp32,cutlass::tfloat32_t"},
    {DType::kF64, false, "double,fp64"},
};

// CUDA's vectors of floats, by how many numbers they hold.
constexpr std::tuple<std::string_view, const char*, int> kVectors[] = {
    {"float2", "f32", 2},          {"float4", "f32", 4},          {"double2", "f64", 2}, {"__half2", "f16", 2},
    {"__nv_bfloat162", "bf16", 2}, {"int2", nullptr, 8},          {"uint2", nullptr, 8}, {"int4", nullptr, 16},
    {"uint4", nullptr, 16},        {"__hip_bfloat162", "bf16", 2}};

// In HIP's symbols, float4 is HIP_vector_type<float, 4u>.
std::string with_cudas_vectors(const std::string& type) {
  constexpr std::string_view kTemplate = "HIP_vector_type<";
  const size_t comma = type.find(", ");
  if (!type.starts_with(kTemplate) || comma == std::string::npos) return type;
  return replace_all(type.substr(kTemplate.size(), comma - kTemplate.size()), "unsigned ", "u") +
         type.substr(comma + 2, 1);
}

// Takes the qualifiers out of a type's words, and says whether const was among them.
bool remove_qualifiers(std::string& type) {
  std::vector<std::string> words = split(replace_all(type, "\t", " "), ' ');
  const bool is_const = std::erase(words, "const") > 0;
  for (const char* word : {"", "volatile", "restrict", "__restrict", "__restrict__", "__grid_constant__"})
    std::erase(words, word);
  type = join(words, " ");
  return is_const;
}

Parameter parse_pointer(std::string target, bool strict) {
  // In "const T**" and "T* const*", only what follows the inner star says whether the tensor is written.
  const size_t inner = target.rfind('*');
  if (inner != std::string::npos) target = "void " + target.substr(inner + 1);
  const bool is_const = remove_qualifiers(target);
  target = with_cudas_vectors(target);
  const auto* vector = std::ranges::find_if(kVectors, [&](const auto& row) { return std::get<0>(row) == target; });
  const bool is_vector = vector != std::end(kVectors);
  const std::optional<Parameter> element =
      number_named(is_vector && std::get<1>(*vector) != nullptr ? std::get<1>(*vector) : target);
  require(!strict || element || is_vector || target == "void",
          "'{}' is not a type that a signature knows; void* takes any tensor", target);
  Parameter pointer = pointer_to(element ? &*element : nullptr, is_const);
  if (is_vector) pointer.multiple_of *= std::get<2>(*vector);
  pointer.spelling = fmt::format("{}{}*", is_const ? "const " : "", target);
  return pointer;
}

int alignment_of(const Parameter& type) {
  int alignment = type.kind == Kind::kStruct ? 1 : type.bytes;
  for (const Parameter& field : type.fields) alignment = std::max(alignment, alignment_of(field));
  return alignment;
}

Parameter lay_out(Signature fields) {
  const auto round_up = [](int bytes, int multiple) { return (bytes + multiple - 1) / multiple * multiple; };
  Parameter whole{.kind = Kind::kStruct, .spelling = "{" + describe(fields) + "}", .fields = std::move(fields)};
  for (Parameter& field : whole.fields) {
    field.offset = round_up(whole.bytes, alignment_of(field));
    whole.bytes = field.offset + field.bytes;
  }
  whole.bytes = std::max(round_up(whole.bytes, alignment_of(whole)), 1);
  return whole;
}

std::optional<Parameter> plain_type(const std::string& type) {
  if (type == "tensor_map" || type == "CUtensorMap" || type == "CUtensorMap_st") return tensor_map_parameter();
  return number_named(type);
}

Signature parse_list(std::string_view text, bool strict, int depth);

Parameter parse_parameter(std::string text, bool strict, int depth) {
  const size_t end = text.find_last_of("*}>");
  std::string name = end == std::string::npos ? text : text.substr(end + 1);
  remove_qualifiers(name);
  Parameter parameter{.spelling = text};
  if (end != std::string::npos && text[end] == '*') {
    parameter = parse_pointer(text.substr(0, end), strict);
  } else if (end != std::string::npos && text[0] == '{' && text[end] == '}' && strict) {
    parameter = lay_out(parse_list(std::string_view(text).substr(1, end - 1), strict, depth + 1));
  } else if (const std::optional<Parameter> unnamed = plain_type(name); unnamed && end == std::string::npos) {
    parameter = *unnamed;
    name.clear();
  } else if (const std::optional<Parameter> named = plain_type(name.substr(0, name.rfind(' '))); named && strict) {
    parameter = *named;
    name = name.substr(name.rfind(' ') + 1);
  } else {
    require(!strict, "'{}' is not a type that a signature knows; write a struct as its fields, as in {{f32*, i32}}",
            text);
    name.clear();
  }
  require(name.empty() || is_identifier(name), "'{}' is not a parameter's name", name);
  parameter.name = name;
  return parameter;
}

Signature parse_list(std::string_view text, bool strict, int depth) {
  constexpr int kDeepestStruct = 8;
  constexpr size_t kLongestText = 1 << 16;
  require(depth <= kDeepestStruct, "structs may nest at most {} levels deep", kDeepestStruct);
  require(text.size() <= kLongestText, "a signature may have at most {} characters", kLongestText);
  Signature signature;
  for (const std::string& part : split_list(text, true)) signature.push_back(parse_parameter(part, strict, depth));
  return signature;
}

std::string without_spaces(std::string_view text) { return replace_all(std::string(text), " ", ""); }

}  // namespace

std::optional<Parameter> number_named(std::string_view name) {
  for (const auto& [dtype, is_unsigned, names] : kNumbers) {
    if (parse_dtype(name) != dtype && std::ranges::count(split(names, ','), name) == 0) continue;
    return Parameter{.kind = Kind::kNumber,
                     .spelling = std::string(name),
                     .bytes = byte_size(dtype),
                     .dtype = dtype,
                     .is_unsigned = is_unsigned};
  }
  return std::nullopt;
}

std::optional<DType> element_type_named(std::string_view name) {
  if (name.starts_with("torch.")) name.remove_prefix(6);
  const std::optional<Parameter> number = number_named(name);
  return number && (!number->is_unsigned || number->bytes == 1) ? number->dtype : std::nullopt;
}

std::string_view cxx_type_name(DType dtype) {
  const std::string_view names = std::ranges::find(kNumbers, dtype, &NumberNames::dtype)->names;
  return names.substr(0, names.find(','));
}

Parameter pointer_to(const Parameter* element, bool is_const) {
  // As in C, a pointer to bytes may look at anything.
  const bool is_raw = element == nullptr || element->dtype == DType::kU8 || element->spelling == "char";
  return {.kind = Kind::kPointer,
          .bytes = 8,
          .dtype = is_raw ? std::nullopt : element->dtype,
          .use = is_const ? Parameter::Use::kReads : Parameter::Use::kWrites,
          .multiple_of = is_raw ? 1 : element->bytes};
}

Parameter tensor_map_parameter() { return {.kind = Kind::kTensorMap, .spelling = "tensor_map", .bytes = 128}; }

Signature parse_signature(std::string_view text, bool strict) { return parse_list(text, strict, 0); }

std::string describe(const Signature& signature) {
  return join(signature, ", ",
              [](const Parameter& each) { return each.spelling + (each.name.empty() ? "" : " " + each.name); });
}

Declarator split_declarator(std::string_view text) {
  if (text.starts_with("void ")) text.remove_prefix(5);
  int depth = 0;
  for (size_t i = text.size(); text.ends_with(')') && i-- > 0;) {
    depth += text[i] == ')' ? 1 : (text[i] == '(' ? -1 : 0);
    if (depth == 0) return {std::string(text.substr(0, i)), std::string(text.substr(i + 1, text.size() - i - 2))};
  }
  return {std::string(text), ""};
}

bool names_function(std::string_view wanted, std::string_view function) {
  const std::string own =
      "::" +
      without_spaces(wanted.find('<') == std::string_view::npos ? function.substr(0, function.find('<')) : function);
  return own.ends_with((wanted.starts_with("::") ? "" : "::") + without_spaces(wanted));
}

}  // namespace ingot
