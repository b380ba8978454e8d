#include "codegen/support/dtype.h"

#include <algorithm>
#include <cfloat>
#include <utility>

#include "codegen/support/error.h"

namespace ingot {
namespace {

using enum DType;
using enum DTypeInfo::Kind;

constexpr DTypeInfo kTypes[] = {
    {kBool, "bool", "bool", "BOOL", "bool", kBoolean, 8, kBool, 1, 6},
    {kU8, "u8", "uint8", "U8", "u8", kUnsigned, 8, kU8, UINT8_MAX, 1},
    {kI8, "i8", "int8", "I8", "i8", kSigned, 8, kI8, INT8_MAX, 0},
    {kI16, "i16", "int16", "I16", "i16", kSigned, 16, kI16, INT16_MAX, 0},
    {kI32, "i32", "int32", "I32", "i32", kSigned, 32, kI32, INT32_MAX, 0},
    {kI64, "i64", "int64", "I64", "i64", kSigned, 64, kI64, 0x1p63, 0},
    {kF16, "f16", "float16", "F16", "f16", kFloat, 16, kF32, 65504, 2},
    {kBF16, "bf16", "bfloat16", "BF16", "bf16", kFloat, 16, kF32, 0x1.fep127, 4},
    {kF32, "f32", "float32", "F32", "float", kFloat, 32, kF32, FLT_MAX, 2},
    {kF64, "f64", "float64", "F64", "double", kFloat, 64, kF64, DBL_MAX, 2},
    {kU16, "u16", "uint16", "U16", "uint16_t", kUnsigned, 16, kU16, UINT16_MAX, 1},
    {kU32, "u32", "uint32", "U32", "uint32_t", kUnsigned, 32, kU32, UINT32_MAX, 1},
    {kU64, "u64", "uint64", "U64", "uint64_t", kUnsigned, 64, kU64, 0x1p64, 1},
    {kF8E4M3, "f8e4m3", "float8_e4m3fn", "F8_E4M3", "f8e4m3", kFloat, 8, kF32, 448, 10},
    {kF8E5M2, "f8e5m2", "float8_e5m2", "F8_E5M2", "f8e5m2", kFloat, 8, kF32, 57344, 12},
};

template <class Predicate>
std::optional<DType> find_type(Predicate matches) {
  const DTypeInfo* row = std::ranges::find_if(kTypes, matches);
  return row == std::end(kTypes) ? std::nullopt : std::optional(row->type);
}

}  // namespace

const DTypeInfo& info(DType type) {
  for (const DTypeInfo& row : kTypes) {
    if (row.type == type) return row;
  }
  bug("type {} has no row in the table", static_cast<int>(type));
}

std::optional<DType> parse_dtype(std::string_view text) {
  return find_type(
      [&](const DTypeInfo& row) { return text == row.name || text == row.long_name || text == row.safetensors_name; });
}

std::optional<DType> dtype_from_dlpack(int code, int bits) {
  return find_type([&](const DTypeInfo& row) { return row.dlpack_code == code && row.bits == bits; });
}

int byte_size(DType type) {
  const int bits = info(type).bits;
  ensure(bits % 8 == 0, "an element of {} is less than a byte", type);
  return bits / 8;
}

int64_t byte_count(DType type, int64_t elements) { return (elements * info(type).bits + 7) / 8; }

DType wider(DType a, DType b) {
  return std::ranges::max(a, b, {}, [](DType type) { return std::pair(is_float(type), info(type).largest); });
}

}  // namespace ingot
