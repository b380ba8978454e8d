// The constraints that cuda.h lists, for maps without interleave or packed types.
#include <cstring>

#include "tests/support/stand_in_driver/state.h"

using namespace stand_in;

namespace {

struct Request {
  CUtensorMapDataType type;
  cuuint32_t rank;
  void* address;
  const cuuint64_t* sizes;
  const cuuint64_t* strides;
  const cuuint32_t* steps;
  CUtensorMapInterleave interleave;
  CUtensorMapSwizzle swizzle;
  CUtensorMapL2promotion promotion;
  CUtensorMapFloatOOBfill fill;
};

unsigned element_bytes(CUtensorMapDataType type) {
  switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_UINT8: return 1;
    case CU_TENSOR_MAP_DATA_TYPE_UINT16:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16: return 2;
    case CU_TENSOR_MAP_DATA_TYPE_UINT64:
    case CU_TENSOR_MAP_DATA_TYPE_INT64:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT64: return 8;
    default: return 4;
  }
}

EncodedMap encode(const Request& request, unsigned inner_box) {
  rule(current_context()->capability >= 90, CUDA_ERROR_NOT_SUPPORTED, "tensor maps need compute capability 9.0");
  valid(request.type <= CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ && request.swizzle <= CU_TENSOR_MAP_SWIZZLE_128B &&
            request.interleave == CU_TENSOR_MAP_INTERLEAVE_NONE &&
            request.promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
        "the stand-in does not know this type, swizzle, interleave or promotion");
  valid(request.rank >= 1 && request.rank <= 5, "the rank is not 1 to 5");
  EncodedMap map{kMapMark, 1 << 21, reinterpret_cast<CUdeviceptr>(request.address)};
  valid(map.address != 0 && map.address % 16 == 0, "the address is null or not aligned to 16 bytes");
  for (unsigned axis = 0; axis < request.rank; ++axis) {
    valid(request.sizes[axis] >= 1 && request.sizes[axis] <= 1ULL << 32, "a size is not 1 to 2^32");
    valid(request.steps[axis] >= 1 && request.steps[axis] <= 8, "an element stride is not 1 to 8");
    map.sizes[axis] = request.sizes[axis];
    map.steps[axis] = request.steps[axis];
    if (axis == 0) continue;
    const uint64_t stride = map.strides[axis - 1] = request.strides[axis - 1];
    valid(stride % 16 == 0 && stride < 1ULL << 40, "a stride is not a multiple of 16 below 2^40");
  }
  const unsigned row_bytes = inner_box * element_bytes(request.type);
  valid(inner_box >= 1 && inner_box <= 256 && row_bytes % 16 == 0, "the box's rows are not a multiple of 16 bytes");
  valid(request.swizzle == CU_TENSOR_MAP_SWIZZLE_NONE || row_bytes <= 16U << request.swizzle,
        "the box's rows are wider than the swizzle");
  valid(request.fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE || request.type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
        "only floating-point types can be filled with NaN");
  map.rank = request.rank;
  map.type = request.type;
  map.swizzle = request.swizzle;
  map.fill = request.fill;
  map.box[0] = inner_box;
  return map;
}

void store(const EncodedMap& map, CUtensorMap* place) {
  static_assert(sizeof map <= sizeof *place);
  valid(reinterpret_cast<uintptr_t>(place) % 64 == 0, "the map is not aligned to 64 bytes");
  std::memcpy(place, &map, sizeof map);
}

}  // namespace

CUresult cuTensorMapEncodeTiled(CUtensorMap* place, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  STAND_IN_CALL(kWork, {
    EncodedMap map = encode({type, rank, address, sizes, strides, steps, interleave, swizzle, promotion, fill}, box[0]);
    for (unsigned axis = 0; axis < rank; ++axis) {
      valid(box[axis] >= 1 && box[axis] <= 256, "the box is not 1 to 256");
      map.box[axis] = box[axis];
    }
    store(map, place);
  });
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* place, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                 const cuuint64_t* sizes, const cuuint64_t* strides, const int* lower, const int* upper,
                                 cuuint32_t channels, cuuint32_t pixels, const cuuint32_t* steps,
                                 CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                 CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  STAND_IN_CALL(kWork, {
    EncodedMap map =
        encode({type, rank, address, sizes, strides, steps, interleave, swizzle, promotion, fill}, channels);
    valid(rank >= 3 && pixels >= 1 && pixels <= 1024, "im2col needs rank 3 to 5, and 1 to 1024 pixels");
    const int bound = rank == 3 ? 32768 : (rank == 4 ? 128 : 16);
    for (unsigned axis = 0; axis + 2 < rank; ++axis) {
      valid(lower[axis] >= -bound && lower[axis] < bound && upper[axis] >= -bound && upper[axis] < bound,
            "a corner is out of range");
      valid(static_cast<int64_t>(sizes[axis + 1]) + upper[axis] - lower[axis] > 0, "the bounding box is empty");
    }
    map.pixels = pixels;
    store(map, place);
  });
}
