// What a generated NAME.cpp would hold.
#include "tests/devices/gpu_wrapper/fixture.h"
#include "weights_format.h"

namespace ingot_runtime {
namespace {

using namespace wrapper_test;

constexpr Index kWeightsBytes = 512;
const char kNewerImage[] = "newer";
const char kOlderImage[] = "older";

const Kernel kNewerKernels[] = {
    {"first", kNewerImage, nullptr, {128}},
    {"middle", kNewerImage, nullptr, {32, 4, 2}, {}, vendor().has_hopper_features},
    {"last", kNewerImage, nullptr, {256}, {}, false, vendor().has_hopper_features},
    {"mapped", kNewerImage, nullptr, {128}},
    {"bare", kNewerImage, nullptr, {128}, {2}},
    {"bare", kNewerImage, nullptr, {128}, {4, 4}},
    {"bare", kNewerImage, nullptr, {128}, {}, false, true},
};
const Kernel kOlderKernels[] = {
    {"first", kOlderImage, nullptr, {64}},
    {"middle", kOlderImage, nullptr, {64}},
    {"last", kOlderImage, nullptr, {64}},
};

std::function<void(Recorder&, Index)> own_launches;

void record(Recorder& run, const Index* sizes) {
  const Index rows = sizes[0];
  if (own_launches) return own_launches(run, rows);
  const Buffer temporary = run.reserve({rows * 1024});
  run.launch(kFirst, {rows}, 0, {run.input(0), weight_at(256), temporary, int32(rows)}, "encoder");
  run.launch(kMiddle, {rows, 2}, rows * shared_bytes_per_row(),
             {temporary, host_input(1, 4), run.fault_flag(0), state_at(0)}, "lookup");
  run.launch(kLast, {rows}, 0, {temporary, run.output(0)}, "head");
}

void resolve_shapes(ShapeResolver& shapes) {
  const Index rows = shapes.size(0, 0, 0, kMostRows);
  shapes.expect_input(0, {rows, 8});
  shapes.require(rows != 13, "the export assumed that rows != 13");
  shapes.add_output({rows, 8});
}

const Index kShape[] = {-1, 8};
const IngotTensorInfo kInputs[] = {{"x", {kDLFloat, 32, 1}, 2, kShape, 16, 0},
                                   {"gain", {kDLFloat, 32, 1}, 0, nullptr, 1, 1}};
const IngotTensorInfo kOutputs[] = {{"y", {kDLFloat, 32, 1}, 2, kShape, 16, 0}};
const char* const kFaultMessages[] = {"an index was out of range in lookup"};
const Record kRecords[] = {record};
const Entry kEntries[] = {{"forward", kInputs, kOutputs, resolve_shapes}};
const Variant kVariants[] = {{vendor().older.name, kOlderKernels, kRecords, kFaultMessages},
                             {vendor().newer.name, kNewerKernels, kRecords, kFaultMessages}};
const Transfer kWeightsFromFile[] = {{0, 0, kWeightsBytes}};
const Transfer kStateFromWeights[] = {{0, 0, 16}};

const Program kStateless = {"toy",        vendor().device_type, kEntries,        kVariants,
                            "toy-layout", kWeightsBytes,        kWeightsFromFile};
Program description = kStateless;

}  // namespace

}  // namespace ingot_runtime

namespace wrapper_test {

using namespace ingot_runtime;

const IngotApi& api() { return *ingot_runtime::api<description>(); }

std::string weights_file(char fill) {
  const std::string data(kWeightsBytes, fill);
  const std::string header = R"({"__metadata__":{"ingot_layout":"toy-layout","ingot_checksum":")" +
                             std::to_string(weights_checksum(data.data(), data.size())) + R"("}})";
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header + data;
}

Machine::Machine() {
  const std::map<std::string, stand_in::KernelFacts> kernels = {{"first", {{8, 8, 8, 4}}},
                                                                {"middle", {{8, 4, 8, 8}, kMiddleStaticShared}},
                                                                {"last", {{8, 8}}},
                                                                {"mapped", {{4, 128}}},
                                                                {"bare", {}}};
  stand_in::define_image(kNewerImage, {vendor().newer.image, kernels});
  stand_in::define_image(kOlderImage, {vendor().older.image, kernels});
  for (const int device : {0, 1}) stand_in::set_capability(device, vendor().newer.gpu);
  stand_in::reset_history();
  cuInit(0);
  first_context_ = current_context();
  description = kStateless;
  own_launches = nullptr;
}

Machine::~Machine() {
  for (const std::string& violation : history().violations) FAIL_CHECK(violation);
  for (const std::string& kind : stand_in::live_objects()) FAIL_CHECK("leaked: ", kind);
  CHECK(current_context() == first_context_);
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  cuThreadExchangeStreamCaptureMode(&mode);
  CHECK(mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
}

void Machine::give_model_state() {
  description.state_bytes = 256;
  description.state_from_weights = kStateFromWeights;
}

void Machine::record_instead(std::function<void(Recorder&, Index)> record) { own_launches = std::move(record); }

void Machine::launch_only(KernelName kernel, Dim3 grid) {
  record_instead([=](Recorder& run, Index) { run.launch(kernel, grid, 0, {}, "layer"); });
}

}  // namespace wrapper_test
