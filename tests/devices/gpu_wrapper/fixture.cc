#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include "tests/devices/gpu_wrapper/fixture.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace {

std::atomic<size_t> allocations = 0;

void* counted(void* memory) {
  ++allocations;
  return memory != nullptr ? memory : throw std::bad_alloc();
}

}  // namespace

void* operator new(size_t size) { return counted(std::malloc(size)); }
void* operator new(size_t size, std::align_val_t alignment) {
  return counted(std::aligned_alloc(static_cast<size_t>(alignment), size));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }

namespace wrapper_test {

size_t allocation_count() { return allocations; }
size_t count_calls(const std::string& name) { return std::ranges::count(history().calls, name); }
size_t count_live(const std::string& kind) { return std::ranges::count(stand_in::live_objects(), kind); }

CUcontext current_context() {
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  return context;
}

Application::Application(int device) : ordinal(device) {
  cuDevicePrimaryCtxRetain(&context, device);
  in_context([&] { cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING); });
  constexpr DLDataType kFloat = {kDLFloat, 32, 1};
  x = {allocate(), {vendor().device_type, device}, 2, kFloat, x_shape};
  y = {allocate(), {vendor().device_type, device}, 2, kFloat, y_shape};
  inputs[1] = {&gain, {kDLCPU, 0}, 0, kFloat};
}

Application::~Application() {
  in_context([&] {
    for (const CUdeviceptr address : memory_) cuMemFree(address);
    cuStreamDestroy(stream);
  });
  cuDevicePrimaryCtxRelease(ordinal);
}

void Application::in_context(const std::function<void()>& action) const {
  cuCtxPushCurrent(context);
  action();
  cuCtxPopCurrent(nullptr);
}

void* Application::allocate() {
  in_context([&] { cuMemAlloc(&memory_.emplace_back(), kMostRows * 32); });
  return reinterpret_cast<void*>(memory_.back());
}

void Application::begin_capture() const {
  in_context([&] { cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL); });
}

CUgraphExec Application::end_capture() const {
  CUgraphExec executable = nullptr;
  in_context([&] {
    CUgraph graph = nullptr;
    CHECK(cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS);
    cuGraphInstantiateWithFlags(&executable, graph, 0);
    cuGraphDestroy(graph);
  });
  return executable;
}

void Application::replay_and_destroy(CUgraphExec graph) const {
  in_context([&] {
    CHECK(cuGraphLaunch(graph, stream) == CUDA_SUCCESS);
    cuGraphExecDestroy(graph);
  });
}

IngotStatus create_model(int device, const std::string& weights, IngotModel** model) {
  const IngotWeights source{nullptr, weights.data(), weights.size()};
  return api().model_create(device, &source, model);
}

IngotStatus swap_weights(IngotModel* model, const std::string& weights) {
  const IngotWeights source{nullptr, weights.data(), weights.size()};
  return api().model_swap_weights(model, &source);
}

Loaded::Loaded(int device, const IngotAllocator* allocator) : Application(device) {
  CHECK_OK(create_model(device, weights_file('a'), &model));
  CHECK_OK(api().runner_create(model, allocator, &runner));
}

Loaded::~Loaded() {
  api().model_destroy(model);
  api().runner_destroy(runner);
}

char Loaded::byte_at(const void* address) const {
  char byte = '?';
  CHECK_OK(api().copy_to_host(model, &byte, address, 1));
  return byte;
}

}  // namespace wrapper_test
