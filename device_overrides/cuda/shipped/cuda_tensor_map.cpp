#include "cuda_tensor_map.h"

#include "cuda_driver.h"
#include "failure.h"

namespace ingot_runtime::cuda {
namespace {

template <class... Parts>
void require_of_map(bool condition, const Parts&... parts) {
  if (!condition) reject("a tensor map ", parts...);
}

// CUtensorMapDataType. An integer's sign does not matter to a copy.
int map_data_type(DLDataType type) {
  if (type.code == kDLBfloat) return 9;
  if (type.code == kDLFloat && type.bits >= 16) return type.bits == 16 ? 6 : (type.bits == 32 ? 7 : 8);
  return type.bits == 8 ? 0 : (type.bits == 16 ? 1 : (type.bits == 32 ? 2 : 4));
}

// Drivers up to CUDA 13.1 set a bit that lets copies from a tensor under 128 KiB fault past its end.
void repair_small_map(const TensorMap& map, void* encoded) {
  constexpr int kLastFaultyDriver = 13010;
  constexpr double kSmallBytes = 128 * 1024;
  auto span = static_cast<double>(map.sizes[0] * map.dtype.bits) / 8;
  for (int axis = 1; axis < map.rank; ++axis)
    span += static_cast<double>(map.sizes[axis] - 1) * static_cast<double>(map.strides[axis - 1]);
  if (driver().version <= kLastFaultyDriver && span < kSmallBytes)
    static_cast<uint64_t*>(encoded)[1] &= ~(uint64_t{1} << 21);
}

void check_tensor_map(const TensorMap& map, const void* address) {
  const bool windowed = map.windows.pixels > 0;
  require_of_map(map.rank >= (windowed ? 3 : 1) && map.rank <= TensorMap::kMaxRank, "has rank ", map.rank,
                 ", expected 1 to 5");
  require_of_map(reinterpret_cast<uintptr_t>(address) % 16 == 0, "needs its tensor aligned to 16 bytes");
  for (int axis = 0; axis < map.rank; ++axis) {
    require_of_map(map.sizes[axis] >= 1 && map.sizes[axis] <= Index{1} << 32, "has size ", map.sizes[axis], " on axis ",
                   axis, ", expected 1 to 2^32");
    require_of_map((windowed && axis > 0) || (map.box[axis] >= 1 && map.box[axis] <= 256), "has a box of ",
                   map.box[axis], " on axis ", axis, ", expected 1 to 256");
    const Index stride = axis > 0 ? map.strides[axis - 1] : 0;
    require_of_map(stride >= 0 && stride % 16 == 0 && stride < Index{1} << 40, "has a stride of ", stride,
                   " bytes on axis ", axis, ", expected a multiple of 16 below 2^40");
  }
  const int row_bytes = map.box[0] * map.dtype.bits / 8;
  const int swizzle = map.swizzle_bytes;
  require_of_map(row_bytes % 16 == 0, "has box rows of ", row_bytes, " bytes, expected a multiple of 16");
  require_of_map(swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128, "has a swizzle of ", swizzle,
                 " bytes, expected 0, 32, 64 or 128");
  require_of_map(swizzle == 0 || row_bytes <= swizzle, "has box rows of ", row_bytes,
                 " bytes, wider than its swizzle of ", swizzle);
  require_of_map(!map.fill_with_nan || map_data_type(map.dtype) >= 6, "of integers cannot be padded with NaN");
}

}  // namespace

void encode_tensor_map(const TensorMap& map, void* address, void* encoded) {
  constexpr int kNoInterleave = 0;
  constexpr int kPromote128Bytes = 2;
  constexpr int kTf32 = 11;
  check_tensor_map(map, address);
  uint64_t sizes[TensorMap::kMaxRank] = {};
  uint64_t strides[TensorMap::kMaxRank] = {};
  uint32_t box[TensorMap::kMaxRank] = {};
  uint32_t steps[TensorMap::kMaxRank] = {1, 1, 1, 1, 1};
  for (int axis = 0; axis < map.rank; ++axis) {
    sizes[axis] = static_cast<uint64_t>(map.sizes[axis]);
    box[axis] = static_cast<uint32_t>(map.box[axis]);
    if (axis > 0) strides[axis - 1] = static_cast<uint64_t>(map.strides[axis - 1]);
  }
  const int type = map.rounds_to_tf32 ? kTf32 : map_data_type(map.dtype);
  const auto rank = static_cast<uint32_t>(map.rank);
  const int swizzle = map.swizzle_bytes == 128 ? 3 : map.swizzle_bytes / 32;
  const int fill = map.fill_with_nan ? 1 : 0;
  if (map.windows.pixels == 0) {
    INGOT_CUDA(cuTensorMapEncodeTiled, encoded, type, rank, address, sizes, strides, box, steps, kNoInterleave, swizzle,
               kPromote128Bytes, fill);
    return repair_small_map(map, encoded);
  }
  for (int axis = 1; axis + 1 < map.rank; ++axis) steps[axis] = static_cast<uint32_t>(map.windows.stride[axis - 1]);
  INGOT_CUDA(cuTensorMapEncodeIm2col, encoded, type, rank, address, sizes, strides, map.windows.lower,
             map.windows.upper, box[0], static_cast<uint32_t>(map.windows.pixels), steps, kNoInterleave, swizzle,
             kPromote128Bytes, fill);
  repair_small_map(map, encoded);
}

}  // namespace ingot_runtime::cuda
