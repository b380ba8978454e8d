#include "tests/devices/gpu_wrapper/fixture.h"

namespace wrapper_test {
namespace {

using ingot_runtime::TensorMap;

void launch_with(TensorMap map, Index offset = 0) {
  Machine::record_instead([=](Recorder& run, Index) mutable {
    map.buffer = run.input(0) + offset;
    run.launch(kPaired, {2}, 0, {}, "before");
    run.launch(kMapped, {1}, 0, {ingot_runtime::int32(7), map}, "layer");
  });
}

stand_in::EncodedMap last_map() { return argument<stand_in::EncodedMap>(history().launches.back(), 1); }

TEST_CASE_FIXTURE(Machine, "tensor maps of ranks 1 to 5 keep their strides, box and swizzle, and follow the pointer") {
  for (int rank = 1; rank <= 5; ++rank) {
    CAPTURE(rank);
    const TensorMap map{{}, {kDLBfloat, 16, 1}, rank, {40, 3, 4, 5, 6}, {96, 320, 1280, 6400}, {32, 2, 3, 1, 4}, 64};
    launch_with(map, 32);
    Loaded app;
    for (int i = 0; i < 3; ++i) {
      app.x.data = app.allocate();
      CHECK_OK(app.run());
      CHECK(last_map().address == reinterpret_cast<CUdeviceptr>(app.x.data) + 32);
    }
    CHECK(history().launches.back().from_graph);
    CHECK(last_map().rank == rank);
    CHECK(last_map().type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16);
    CHECK(last_map().swizzle == CU_TENSOR_MAP_SWIZZLE_64B);
    for (int axis = 0; axis < rank; ++axis) {
      CHECK(last_map().sizes[axis] == map.sizes[axis]);
      CHECK(last_map().box[axis] == map.box[axis]);
      if (axis > 0) CHECK(last_map().strides[axis - 1] == map.strides[axis - 1]);
    }
  }
}

TEST_CASE_FIXTURE(Machine, "the map of a tensor under 128 KiB loses the bit that faulty drivers set") {
  for (const Index rows : {4095, 4096}) {
    launch_with({{}, {kDLFloat, 32, 1}, 2, {8, rows}, {32}, {8, 1}});
    Loaded app;
    CHECK_OK(app.run());
    CHECK(last_map().flags == (rows < 4096 && CUDA_VERSION <= 13010 ? 0 : 1 << 21));
  }
}

TEST_CASE_FIXTURE(Machine, "a new pointer changes its own tensor map, and no other") {
  record_instead([](Recorder& run, Index rows) {
    for (const int box : {1, 2}) {
      const TensorMap map{box == 1 ? run.input(0) : run.output(0), {kDLFloat, 32, 1}, 2, {8, rows}, {32}, {8, box}};
      run.launch(kMapped, {1}, 0, {ingot_runtime::int32(7), map}, "layer");
    }
  });
  Loaded app;
  for (int i = 0; i < 3; ++i) {
    app.y.data = app.allocate();
    CHECK_OK(app.run());
    CHECK(last_map().address == reinterpret_cast<CUdeviceptr>(app.y.data));
    CHECK(last_map().box[1] == 2);
  }
  CHECK(count_calls("cuTensorMapEncodeTiled") == 4);
}

TEST_CASE_FIXTURE(Machine, "tensor maps name each element type, swizzle, fill and window as the driver does") {
  const auto encoded = [](const TensorMap& map) {
    launch_with(map);
    CHECK_OK(Loaded().run());
    return last_map();
  };
  const auto type_of = [&](uint8_t code, uint8_t bits) {
    return encoded({{}, {code, bits, 1}, 1, {16}, {}, {16}}).type;
  };
  CHECK(type_of(kDLFloat, 16) == CU_TENSOR_MAP_DATA_TYPE_FLOAT16);
  CHECK(type_of(kDLFloat, 32) == CU_TENSOR_MAP_DATA_TYPE_FLOAT32);
  CHECK(type_of(kDLFloat, 64) == CU_TENSOR_MAP_DATA_TYPE_FLOAT64);
  CHECK(type_of(kDLBool, 8) == CU_TENSOR_MAP_DATA_TYPE_UINT8);
  CHECK(type_of(kDLInt, 16) == CU_TENSOR_MAP_DATA_TYPE_UINT16);
  CHECK(type_of(kDLInt, 32) == CU_TENSOR_MAP_DATA_TYPE_UINT32);
  CHECK(type_of(kDLInt, 64) == CU_TENSOR_MAP_DATA_TYPE_UINT64);
  constexpr DLDataType kHalf = {kDLFloat, 16, 1};
  CHECK(encoded({{}, kHalf, 1, {16}, {}, {8}, 32}).swizzle == CU_TENSOR_MAP_SWIZZLE_32B);
  CHECK(encoded({{}, kHalf, 1, {16}, {}, {8}, 128}).swizzle == CU_TENSOR_MAP_SWIZZLE_128B);
  CHECK(encoded({{}, kHalf, 1, {16}, {}, {8}, 0, true}).fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA);
  const auto windows =
      encoded({{}, kHalf, 4, {8, 6, 6, 2}, {16, 96, 576}, {8}, 0, false, {64, {-1, -1}, {-1, -1}, {2, 3}}});
  CHECK(windows.pixels == 64);
  CHECK(windows.steps[1] == 2);
  CHECK(windows.steps[2] == 3);
}

TEST_CASE_FIXTURE(Machine, "a tensor map that the driver would refuse is refused with the reason") {
  const auto refused = [](const std::function<void(TensorMap&)>& spoil, const char* words, Index offset = 0) {
    TensorMap map{{}, {kDLInt, 16, 1}, 2, {64, 4}, {128}, {32, 4}, 64};
    spoil(map);
    launch_with(map, offset);
    CHECK_FAILS(Loaded().run(), INGOT_INVALID_ARGUMENT, words);
  };
  refused([](TensorMap&) {}, "aligned to 16 bytes", 8);
  refused([](TensorMap& map) { map.rank = 0; }, "has rank 0");
  refused([](TensorMap& map) { map.rank = 6; }, "has rank 6");
  refused([](TensorMap& map) { map.sizes[1] = 0; }, "has size 0 on axis 1");
  refused([](TensorMap& map) { map.sizes[0] = (Index{1} << 32) + 1; }, "expected 1 to 2^32");
  refused([](TensorMap& map) { map.strides[0] = 136; }, "a stride of 136 bytes");
  refused([](TensorMap& map) { map.strides[0] = Index{1} << 40; }, "below 2^40");
  refused([](TensorMap& map) { map.box[1] = 257; }, "a box of 257");
  refused([](TensorMap& map) { map.box[0] = 12; }, "box rows of 24 bytes");
  refused([](TensorMap& map) { map.box[0] = 40; }, "wider than its swizzle");
  refused([](TensorMap& map) { map.swizzle_bytes = 96; }, "a swizzle of 96");
  refused([](TensorMap& map) { map.fill_with_nan = true; }, "cannot be padded with NaN");
  CHECK(history().launches.empty());
}

}  // namespace
}  // namespace wrapper_test
