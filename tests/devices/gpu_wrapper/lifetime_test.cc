// The caller's captures, generations of weights, and driver calls that fail.
#include <set>
#include <thread>

#include "tests/devices/gpu_wrapper/fixture.h"

namespace wrapper_test {
namespace {

void* weights_of_last_run() { return argument(history().launches.end()[-3], 1); }
char* state_of_last_run() { return argument<char*>(history().launches.end()[-2], 3); }

TEST_CASE_FIXTURE(Machine, "a run joins the caller's capture, whether or not the shape is warm") {
  for (const int earlier_runs : {0, 1, 3}) {
    Loaded app;
    for (int i = 0; i < earlier_runs; ++i) CHECK_OK(app.run());
    const size_t before = history().launches.size();
    app.begin_capture();
    CHECK_OK(app.run());
    CHECK_FAILS(api().synchronize(app.runner, app.stream), INGOT_INVALID_ARGUMENT, "while it is being captured");
    CHECK_OK(app.run());
    CUgraphExec graph = app.end_capture();
    CHECK(history().launches.size() == before);
    app.replay_and_destroy(graph);
    CHECK(history().launches.size() == before + 6);
  }
}

TEST_CASE_FIXTURE(Machine, "the caller's capture keeps its weights and workspace until released") {
  Loaded app;
  app.begin_capture();
  CHECK_OK(app.run());
  CUgraphExec graph = app.end_capture();
  CHECK_OK(swap_weights(app.model, weights_file('b')));
  app.set_rows(500);
  CHECK_OK(app.run());
  CHECK_OK(api().synchronize(app.runner, app.stream));
  app.replay_and_destroy(graph);
  CHECK(app.byte_at(weights_of_last_run()) == 'a');
  const size_t pinned = count_live("device memory");
  CHECK_OK(api().runner_release_captures(app.runner));
  CHECK(count_live("device memory") == pinned - 2);
}

TEST_CASE_FIXTURE(Machine, "another thread's capture survives loading, running, swapping and unloading") {
  SUBCASE("without state") {}
  SUBCASE("with state") { give_model_state(); }
  const Application other;
  Application app;
  IngotRunner* runner = nullptr;
  other.begin_capture();
  std::thread([&] {
    IngotModel* model = nullptr;
    CHECK_OK(create_model(0, weights_file('a'), &model));
    api().model_destroy(model);
    CHECK_OK(create_model(0, weights_file('a'), &model));
    CHECK_OK(api().runner_create(model, nullptr, &runner));
    for (const Index rows : {4, 4, 400, 400}) {
      app.set_rows(rows);
      CHECK_OK(swap_weights(model, weights_file('b')));
      CHECK_OK(app.run(runner));
    }
    CHECK_OK(api().synchronize(runner, app.stream));
    api().model_destroy(model);
  }).join();
  other.replay_and_destroy(other.end_capture());
  api().runner_destroy(runner);
}

TEST_CASE_FIXTURE(Machine, "old weights stay until the runs that use them have ended") {
  Loaded app;
  for (int i = 0; i < 2; ++i) CHECK_OK(app.run());
  const void* old = weights_of_last_run();
  const size_t usual = count_live("device memory");
  CHECK_OK(swap_weights(app.model, weights_file('b')));
  for (int i = 0; i < 2; ++i) CHECK_OK(app.run());
  CHECK(app.byte_at(weights_of_last_run()) == 'b');
  CHECK(app.byte_at(old) == 'a');
  CHECK_OK(api().synchronize(app.runner, app.stream));
  CHECK(count_live("device memory") == usual);
}

TEST_CASE_FIXTURE(Machine, "a runner with state moves to new weights at its reset") {
  give_model_state();
  Loaded app;
  CHECK_OK(swap_weights(app.model, weights_file('b')));
  for (const char expected : {'a', 'b'}) {
    CHECK_OK(app.run());
    CHECK(app.byte_at(weights_of_last_run()) == expected);
    CHECK(app.byte_at(state_of_last_run() + 15) == expected);
    CHECK(app.byte_at(state_of_last_run() + 16) == 0);
    CHECK_OK(api().runner_reset(app.runner, app.stream));
  }
}

// Loads, runs, swaps and destroys. `step` is given each call that has a status, and says whether to go on.
void whole_life(Application& app, const std::function<bool(const std::function<IngotStatus()>&)>& step) {
  IngotModel* model = nullptr;
  IngotRunner* runner = nullptr;
  const auto run = [&](Index rows, size_t offset) {
    app.set_rows(rows);
    app.x.byte_offset = offset;
    return step([&] { return app.run(runner); });
  };
  if (step([&] { return create_model(app.ordinal, weights_file('a'), &model); }) &&
      step([&] { return api().runner_create(model, nullptr, &runner); }) && run(4, 0) && run(4, 0) && run(4, 16) &&
      step([&] { return swap_weights(model, weights_file('b')); }) &&
      step([&] { return api().runner_reset(runner, app.stream); }) && run(4, 16) && run(900, 0)) {
    step([&] { return api().synchronize(runner, app.stream); });
  }
  api().runner_destroy(runner);
  api().model_destroy(model);
}

bool must_succeed(const std::function<IngotStatus()>& call) {
  CHECK_OK(call());
  return true;
}

void record_with_tensor_map(Recorder& run, Index rows) {
  const ingot_runtime::TensorMap map{run.input(0), {kDLFloat, 32, 1}, 2, {8, rows}, {32}, {8, 1}};
  run.launch(kMapped, {1}, rows * 100, {ingot_runtime::int32(rows), map}, "encoder");
  run.launch(kLast, {1}, 0, {run.reserve({rows * 1024}), ingot_runtime::weight_at(0)}, "head");
}

bool has_nobody_to_tell(const std::string& call) {
  for (const char* part : {"Destroy", "Free", "Unload", "Release", "CaptureMode"}) {
    if (call.find(part) != std::string::npos) return true;
  }
  return vendor().guard_calls.contains(call);
}

TEST_CASE("each driver call fails in turn: there is a status, no leak, and the same call then works") {
  for (const bool with_state : {false, true}) {
    std::set<std::string> reported;
    for (size_t position = 0;; ++position) {
      const Machine machine;
      if (with_state) Machine::give_model_state();
      if (!with_state && vendor().has_hopper_features) Machine::record_instead(record_with_tensor_map);
      Application app(1);
      stand_in::reset_history();
      stand_in::plan_failure(position, CUDA_ERROR_UNKNOWN);
      std::string message;
      whole_life(app, [&](const std::function<IngotStatus()>& call) {
        const IngotStatus status = call();
        if (status == INGOT_OK) return true;
        CHECK(status == INGOT_DEVICE_ERROR);
        message = api().last_error();
        return must_succeed(call);
      });
      if (position >= history().calls.size()) {
        stand_in::reset_history();
        break;
      }
      const std::string failed = history().calls[position];
      INFO("call ", position, " is ", failed, "; the message is '", message, "'");
      CHECK(stand_in::live_objects().size() == 4);
      CHECK(history().violations.empty());
      if (message.empty() && has_nobody_to_tell(failed)) continue;
      CHECK(message.starts_with(failed.substr(0, failed.find("_v"))));
      CHECK(message.ends_with("failed with " + vendor().unknown_error));
      reported.insert(failed);
    }
    CHECK(reported.size() >= 24);
  }
}

TEST_CASE("a context that is lost at any call is reported as such, and all is still released") {
  for (size_t position = 0;; ++position) {
    const Machine machine;
    Application app(1);
    stand_in::reset_history();
    stand_in::plan_failure(position, CUDA_ERROR_ILLEGAL_ADDRESS, true);
    whole_life(app, [&](const std::function<IngotStatus()>& call) {
      const IngotStatus status = call();
      if (status != INGOT_OK) CHECK_FAILS(status, INGOT_CONTEXT_LOST, "unusable until the process restarts");
      return status == INGOT_OK;
    });
    if (position < history().calls.size()) continue;
    stand_in::reset_history();
    break;
  }
}

TEST_CASE_FIXTURE(Machine, "a failure names its kernel, and a lack of memory has its own status") {
  Loaded app;
  CHECK_OK(app.run());
  app.set_rows(3);
  app.in_context([&] {
    stand_in::plan_failure(4, CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_FAILS(app.run(), INGOT_OUT_OF_MEMORY,
                vendor().launch_call + " of middle failed with " + vendor().memory_error);
  });
}

TEST_CASE_FIXTURE(Machine, "1,000 cycles of load, run and destroy leave nothing behind") {
  Application app;
  for (int cycle = 0; cycle < 1000; ++cycle) {
    whole_life(app, must_succeed);
    REQUIRE(history().violations.empty());
    stand_in::reset_history();
  }
}

}  // namespace
}  // namespace wrapper_test
