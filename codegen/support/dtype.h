#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace ingot {

// The order means nothing: what is known of a type is in its row of the table in dtype.cc.
enum class DType : uint8_t {
  kBool,
  kU8,
  kI8,
  kI16,
  kI32,
  kI64,
  kF16,
  kBF16,
  kF32,
  kF64,
  kU16,
  kU32,
  kU64,
  kF8E4M3,
  kF8E5M2
};

struct DTypeInfo {
  enum Kind : uint8_t { kBoolean, kUnsigned, kSigned, kFloat };

  DType type;
  std::string_view name;
  std::string_view long_name;
  std::string_view safetensors_name;
  std::string_view kernel_type;
  Kind kind;
  int bits;  // Of an element in memory.
  DType computed_as;
  double largest;  // The largest finite value, to a double's precision.
  int dlpack_code;
};

const DTypeInfo& info(DType type);

// Takes the short name, the long name or safetensors' name.
std::optional<DType> parse_dtype(std::string_view text);
std::optional<DType> dtype_from_dlpack(int code, int bits);

// Only for a type whose elements have addresses of their own; `byte_count` takes any.
int byte_size(DType type);
int64_t byte_count(DType type, int64_t elements);

inline std::string_view format_as(DType type) { return info(type).name; }
inline bool is_float(DType type) { return info(type).kind == DTypeInfo::kFloat; }
inline bool is_signed(DType type) { return is_float(type) || info(type).kind == DTypeInfo::kSigned; }
inline bool is_half(DType type) { return is_float(type) && info(type).bits == 16; }

// The type that arithmetic is done in: floats of 8 and 16 bits are only a storage format.
inline DType compute_type(DType type) { return info(type).computed_as; }

// A float before an integer, and then the one that reaches further.
DType wider(DType a, DType b);

}  // namespace ingot
