// Launches, graphs and devices.
#include <thread>

#include "tests/devices/gpu_wrapper/fixture.h"

namespace wrapper_test {
namespace {

using ingot_runtime::Dim3;
using stand_in::Triple;

TEST_CASE_FIXTURE(Machine, "a launch carries its geometry, attributes and arguments, plainly and in a graph") {
  Loaded app;
  for (const bool from_graph : {false, true, true}) {
    CHECK_OK(app.run());
    CHECK(last_run(kFirst).from_graph == from_graph);
    CHECK(argument(last_run(kFirst), 0) == app.x.data);
    CHECK(app.byte_at(argument(last_run(kFirst), 1)) == 'a');
    CHECK(argument<int>(last_run(kFirst), 3) == 4);
    CHECK(!last_run(kFirst).overlaps);
    CHECK(last_run(kMiddle).grid == Triple{4, 2, 1});
    CHECK(last_run(kMiddle).block == Triple{32, 4, 2});
    CHECK(last_run(kMiddle).shared_bytes == 4 * shared_bytes_per_row());
    CHECK(last_run(kMiddle).overlaps == vendor().has_hopper_features);
    CHECK(argument<float>(last_run(kMiddle), 1) == 2);
    CHECK(last_run(kLast).cooperative == vendor().has_hopper_features);
    CHECK(argument(last_run(kLast), 1) == app.y.data);
  }
  CHECK(count_calls(vendor().instantiate_call) == 1);
}

TEST_CASE_FIXTURE(Machine, "a new pointer or number patches only the node that uses it") {
  Loaded app;
  for (int i = 0; i < 2; ++i) CHECK_OK(app.run());
  app.y.data = app.allocate();
  CHECK_OK(app.run());
  CHECK(count_calls(vendor().patch_call) == 1);
  CHECK(argument(last_run(kLast), 1) == app.y.data);
  app.x.byte_offset = 64;
  app.gain = 5;
  CHECK_OK(app.run());
  CHECK(count_calls(vendor().patch_call) == 3);
  CHECK(argument<char*>(last_run(kFirst), 0) == static_cast<char*>(app.x.data) + 64);
  CHECK(argument<float>(last_run(kMiddle), 1) == 5);
  CHECK(count_calls(vendor().instantiate_call) == 1);
}

TEST_CASE_FIXTURE(Machine, "a warm run allocates nothing and launches one graph") {
  Loaded app;
  void* const outputs[] = {app.y.data, app.allocate()};
  for (const Index rows : {9, 9, 4, 4}) {
    app.set_rows(rows);
    CHECK_OK(app.run());
  }
  const size_t before = allocation_count();
  bool succeeded = true;
  for (int i = 0; i < 8; ++i) {
    app.set_rows(i % 2 == 0 ? 9 : 4);
    app.y.data = outputs[i / 2 % 2];
    succeeded = succeeded && app.run() == INGOT_OK;
  }
  const size_t after = allocation_count();
  CHECK(after == before);
  CHECK(succeeded);

  app.in_context([&] {
    const auto start = std::ssize(history().calls);
    CHECK_OK(app.run());
    CHECK(std::vector(history().calls.begin() + start, history().calls.end()) == vendor().warm_run);
  });
}

TEST_CASE_FIXTURE(Machine, "graphs follow a workspace that grows, and their number is bounded") {
  Loaded app;
  for (Index rows = 20; rows < 100; ++rows) {
    for (const Index now : {rows, rows, Index{2}}) {
      app.set_rows(now);
      CHECK_OK(app.run());
    }
    CHECK_OK(api().synchronize(app.runner, app.stream));
  }
  CHECK(count_live("executable graph") <= 32);
  CHECK(count_live("device memory") == 4);
}

TEST_CASE_FIXTURE(Machine, "a shape that takes over a forgotten one's memory keeps nothing of it") {
  Loaded app;
  for (Index turn = 0; turn < 100; ++turn) {
    const Index rows = 900 - turn % 40;
    app.set_rows(13);
    CHECK(app.run() == INGOT_INVALID_ARGUMENT);
    app.set_rows(rows);
    for (const bool from_graph : {false, true}) {
      CHECK_OK(app.run());
      CHECK(last_run(kFirst).from_graph == from_graph);
      CHECK(last_run(kFirst).grid[0] == rows);
      CHECK(argument(last_run(kFirst), 0) == app.x.data);
      CHECK(argument<int>(last_run(kFirst), 3) == rows);
    }
  }
  CHECK(history().launches.size() == 600);
}

TEST_CASE_FIXTURE(Machine, "an empty grid is skipped") {
  Loaded app;
  app.set_rows(0);
  app.x.data = app.y.data = nullptr;
  for (int i = 0; i < 3; ++i) CHECK_OK(app.run());
  CHECK(history().launches.empty());
}

TEST_CASE_FIXTURE(Machine, "a launch past a limit is refused before it reaches the driver") {
  Loaded app;
  for (const Dim3 grid : {Dim3{Index{1} << 31}, Dim3{(Index{1} << 32) + 2}, Dim3{2, 65536}, Dim3{2, 1, 65536}}) {
    launch_only(kPaired, grid);
    CHECK_FAILS(app.run(), INGOT_INVALID_ARGUMENT, "the grid limit is");
  }
  const Index most = vendor().most_shared_bytes - kMiddleStaticShared;
  record_instead([=](Recorder& run, Index) { run.launch(kMiddle, {1}, most + 1, {}, ""); });
  CHECK_FAILS(app.run(), INGOT_INVALID_ARGUMENT, "this GPU allows it " + std::to_string(most) + " bytes");
  record_instead([](Recorder& run, Index) { run.launch(kFirst, {1}, 0, {ingot_runtime::int32(Index{1} << 31)}, ""); });
  CHECK_FAILS(app.run(), INGOT_INVALID_ARGUMENT, "does not fit a 32-bit kernel parameter");
  CHECK(history().launches.empty());

  record_instead(
      [](Recorder& run, Index) { run.launch(kPaired, {2, 65535, 65535}, vendor().most_shared_bytes, {}, ""); });
  CHECK_OK(app.run());
}

TEST_CASE_FIXTURE(Machine, "two devices alternate in one thread, and the caller's context stays") {
  stand_in::set_capability(1, vendor().older.gpu);
  Loaded newer(0);
  Loaded older(1);
  const auto alternate = [&] {
    CUcontext before = current_context();
    for (Loaded* app : {&newer, &older, &newer, &older}) {
      CHECK_OK(app->run());
      CHECK(last_run(kFirst).device == app->ordinal);
      CHECK(last_run(kFirst).block[0] == (app == &newer ? 128 : 64));
      CHECK(current_context() == before);
    }
  };
  alternate();
  newer.in_context(alternate);
  older.in_context(alternate);
  CHECK_FAILS(api().run(newer.runner, newer.inputs, 2, newer.outputs, 1, older.stream), INGOT_INVALID_ARGUMENT,
              vendor().foreign_stream);
}

TEST_CASE_FIXTURE(Machine, "a GPU that is absent or has no variant is named") {
  IngotModel* model = nullptr;
  CHECK_FAILS(create_model(2, weights_file('a'), &model), INGOT_NO_DEVICE, "there is no GPU 2; the driver finds 2");
  for (const auto& [capability, name] : vendor().unserved) {
    stand_in::set_capability(0, capability);
    CHECK_FAILS(
        create_model(0, weights_file('a'), &model), INGOT_NO_DEVICE,
        std::string("built for ") + vendor().older.name + ", " + vendor().newer.name + ", but this GPU is " + name);
  }
}

TEST_CASE_FIXTURE(Machine, "a new thread runs on the default streams") {
  Loaded app(1);
  std::thread([&] {
    CUcontext before = current_context();
    for (CUstream stream : {CUstream{}, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
      CHECK_OK(api().run(app.runner, app.inputs, 2, app.outputs, 1, stream));
      CHECK_OK(api().synchronize(app.runner, stream));
    }
    CHECK(current_context() == before);
  }).join();
  CHECK(history().launches.size() == 9);
}

}  // namespace
}  // namespace wrapper_test
