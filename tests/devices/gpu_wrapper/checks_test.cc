// What each call checks of the caller's tensors, weights and allocator.
#include "tests/devices/gpu_wrapper/fixture.h"

namespace wrapper_test {
namespace {

void refused(const std::function<void(Application&)>& spoil, const std::string& words) {
  for (const int earlier_runs : {0, 2}) {
    Loaded good;
    for (int i = 0; i < earlier_runs; ++i) CHECK_OK(good.run());
    Application bad;
    spoil(bad);
    const size_t launches = history().launches.size();
    CHECK_FAILS(bad.run(good.runner), INGOT_INVALID_ARGUMENT, words);
    CHECK(history().launches.size() == launches);
    CHECK_OK(good.run());
  }
}

TEST_CASE_FIXTURE(Machine, "a tensor that does not fit is named, nothing runs, and the next call works") {
  using App = Application;
  const std::string& gpu = vendor().device_name;
  static Index transposed[] = {1, 4};
  refused([](App& app) { app.x.dtype = {kDLBfloat, 16, 1}; }, "input 'x' has type bf16, expected f32");
  refused([](App& app) { app.y.dtype.lanes = 4; }, "output 'y' has type f32x4, expected f32");
  refused([](App& app) { app.x.ndim = 1; }, "input 'x' has rank 1, expected 2");
  refused([](App& app) { app.x.shape = nullptr; }, "input 'x' has a null shape pointer");
  refused([](App& app) { app.set_rows(1001); }, "input 'x' has size 1001 on axis 0, expected 0 to 1000");
  refused([](App& app) { app.set_rows(-1); }, "input 'x' has the impossible shape [-1, 8]");
  refused([](App& app) { app.set_rows(INT64_MAX); }, "input 'x' has the impossible shape");
  refused([](App& app) { app.x_shape[1] = 9; }, "input 'x' has shape [4, 9], expected [4, 8]");
  refused([](App& app) { app.set_rows(13); }, "(x [13, 8], gain []): the export assumed that rows != 13");
  refused([](App& app) { app.y_shape[0] = 5; }, "output 'y' has shape [5, 8], expected [4, 8]");
  refused([](App& app) { app.x.strides = transposed; }, "input 'x' has strides [1, 4] for shape [4, 8]");
  refused([](App& app) { app.y.byte_offset = 4; }, "output 'y' is not aligned to 16 bytes");
  refused([](App& app) { app.x.device = {kDLCPU, 0}; }, "input 'x' is on cpu:0, expected " + gpu + ":0");
  refused([](App& app) { app.y.device.device_id = 1; }, "output 'y' is on " + gpu + ":1, expected " + gpu + ":0");
  refused([](App& app) { app.inputs[1].device = app.x.device; }, "input 'gain' is a number, and must be given in host");
  refused([](App& app) { app.x.data = nullptr; }, "input 'x' has a null data pointer");
  refused([](App& app) { app.y.data = static_cast<char*>(app.x.data) + 112; }, "output 'y' overlaps input 'x'");
}

TEST_CASE_FIXTURE(Machine, "strides that change no address, and tensors that only touch, are accepted") {
  Loaded app;
  Index strides[] = {999, 1};
  app.set_rows(1);
  app.x.strides = strides;
  app.y.data = static_cast<char*>(app.x.data) + 32;
  CHECK_OK(app.run());
}

TEST_CASE_FIXTURE(Machine, "null handles and wrong counts are refused") {
  Loaded app;
  CHECK_FAILS(app.Application::run(nullptr), INGOT_INVALID_ARGUMENT, "the runner is null");
  CHECK_FAILS(api().run(app.runner, app.inputs, 1, app.outputs, 1, nullptr), INGOT_INVALID_ARGUMENT,
              "got 1 inputs, expected 2");
  CHECK_FAILS(api().run(app.runner, app.inputs, 2, nullptr, 1, nullptr), INGOT_INVALID_ARGUMENT,
              "the array of outputs is null");
  CHECK_FAILS(api().output_shapes(app.inputs, 2, nullptr, 1), INGOT_INVALID_ARGUMENT, "the array of outputs is null");
  CHECK_FAILS(api().runner_create(app.model, nullptr, nullptr), INGOT_INVALID_ARGUMENT, "is null");
  CHECK_FAILS(create_model(0, weights_file('a'), nullptr), INGOT_INVALID_ARGUMENT, "is null");
  CHECK_FAILS(swap_weights(nullptr, weights_file('a')), INGOT_INVALID_ARGUMENT, "the model is null");
  api().runner_destroy(nullptr);
  api().model_destroy(nullptr);
}

TEST_CASE_FIXTURE(Machine, "a bad index is reported once, with its layer") {
  Loaded app;
  CHECK_OK(app.run());
  *argument<int*>(history().launches.at(kMiddle), 2) = 1;
  CHECK_FAILS(api().synchronize(app.runner, app.stream), INGOT_INDEX_OUT_OF_RANGE, "out of range in lookup");
  CHECK_OK(api().synchronize(app.runner, app.stream));
}

TEST_CASE_FIXTURE(Machine, "weights that are cut short, damaged or foreign are refused, and the old ones stay") {
  Loaded app;
  const std::string good = weights_file('b');
  for (size_t size = 0; size < good.size(); ++size) {
    CHECK_FAILS(swap_weights(app.model, good.substr(0, size)), INGOT_BAD_WEIGHTS,
                size < 9 ? "is not a safetensors file" : "is cut short");
  }
  const auto flipped = [&](size_t at) { return std::string(good).replace(at, 1, 1, static_cast<char>(good[at] ^ 1)); };
  for (size_t at = good.size() - 512; at < good.size(); ++at) {
    CHECK_FAILS(swap_weights(app.model, flipped(at)), INGOT_BAD_WEIGHTS, "its checksum does not match");
  }
  CHECK_FAILS(swap_weights(app.model, good + "x"), INGOT_BAD_WEIGHTS, "513 bytes of data, expected 512");
  CHECK_FAILS(swap_weights(app.model, flipped(good.find("toy-"))), INGOT_BAD_WEIGHTS, "belongs to another model");
  CHECK_FAILS(swap_weights(app.model, flipped(good.find("ingot_"))), INGOT_BAD_WEIGHTS, "was not written by");
  CHECK_FAILS(api().model_swap_weights(app.model, nullptr), INGOT_BAD_WEIGHTS, "toy needs its weights");
  const IngotWeights absent{"no such file", nullptr, 0};
  CHECK_FAILS(api().model_swap_weights(app.model, &absent), INGOT_BAD_WEIGHTS, "no such file: No such file");
  const IngotWeights folder{".", nullptr, 0};
  CHECK_FAILS(api().model_swap_weights(app.model, &folder), INGOT_BAD_WEIGHTS, "it is not a file");
  CHECK_OK(app.run());
  CHECK(app.byte_at(argument(history().launches.at(kFirst), 1)) == 'a');
}

TEST_CASE_FIXTURE(Machine, "the caller's allocator gives the workspace, and gets back all that it gave") {
  struct Pool {
    char* next = nullptr;
    int lent = 0;
  } pool;
  const auto lend = [](void* context, size_t) -> void* {
    Pool& own = *static_cast<Pool*>(context);
    own.lent += own.next != nullptr ? 1 : 0;
    return own.next;
  };
  const IngotAllocator allocator{lend, [](void* context, void*) { --static_cast<Pool*>(context)->lent; }, &pool};
  {
    Loaded app(0, &allocator);
    CHECK_FAILS(app.run(), INGOT_OUT_OF_MEMORY, "the caller's allocator gave no workspace of 4096 bytes");
    pool.next = static_cast<char*>(app.allocate()) + 16;
    CHECK_FAILS(app.run(), INGOT_INVALID_ARGUMENT, "not aligned to 256 bytes");
    pool.next -= 16;
    CHECK_OK(app.run());
    CHECK(argument(history().launches.at(kLast), 0) == pool.next);
  }
  CHECK(pool.lent == 0);
}

}  // namespace
}  // namespace wrapper_test
