// The types of a kernel's parameters, from whichever source knows them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/support/dtype.h"

namespace ingot {

struct Parameter {
  // Of an opaque one, only the size is known.
  enum class Kind : uint8_t { kNumber, kPointer, kStruct, kTensorMap, kOpaque };
  // What a kernel may do through a pointer or a tensor map.
  enum class Use : uint8_t { kReads, kWrites, kUnknown };

  Kind kind = Kind::kOpaque;
  std::string name;
  std::string spelling;
  int bytes = 0;
  int offset = 0;  // Within its struct.
  // A number's type, or a pointer's elements'. A pointer without one takes any tensor.
  std::optional<DType> dtype;
  bool is_unsigned = false;
  Use use = Use::kUnknown;
  // What the kernel assumes that an address or an integer is a multiple of.
  int multiple_of = 1;
  bool has_32_bit_offsets = false;  // The kernel assumes that the tensor has less than 2 GiB.
  std::vector<Parameter> fields;
  bool is_accessor = false;  // PyTorch's struct of a pointer, sizes and strides, for which a tensor may stand.
};

using Signature = std::vector<Parameter>;

// Takes Ingot's names, PyTorch's, C's and Triton's: f32, float32, float, fp32.
std::optional<DType> element_type_named(std::string_view name);
// As CUDA C++ spells it.
std::string_view cxx_type_name(DType dtype);

// The number that a name such as "u32", "unsigned int" or "__half" stands for.
std::optional<Parameter> number_named(std::string_view name);
// A pointer to elements that are numbers, or to anything where `element` is null.
Parameter pointer_to(const Parameter* element, bool is_const);
Parameter tensor_map_parameter();

// Reads "i64 n, const f32* x, {f32*, i32} out", and the parameter list of a demangled name.
// A struct is laid out as C would. With `strict`, a type that is not known is an error rather than opaque.
Signature parse_signature(std::string_view text, bool strict);
std::string describe(const Signature& signature);

// A demangled function, such as "void ns::f<float>(float*)".
struct Declarator {
  std::string name;
  std::string parameters;
};
Declarator split_declarator(std::string_view text);
// Whether `wanted` names the function, perhaps without its namespaces or its template arguments.
bool names_function(std::string_view wanted, std::string_view function);

}  // namespace ingot
